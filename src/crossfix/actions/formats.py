"""The five formats. Each teaches one syntax, and all understand every syntax."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from crossfix.actions.base import Action, ActionFormat, FormatError
from crossfix.actions.calls import ParsedCall, read_arguments
from crossfix.actions.scan import Scan, scan
from crossfix.core.messages import Message, Reply, ToolCall
from crossfix.core.text import elide, fenced

# Small models copy it, so it names nothing and is of use in any repository.
_EXAMPLE = "ls"
_UNFINISHED = {
    "truncated": "The reply was cut off, as too long or for repeating itself, so nothing ran. "
    "Think more briefly, and write a long file in several parts.",
    "rejected": "The server could not read the reply, so nothing ran. Try a simpler command.",
}
_KEPT_OF_UNFINISHED = 2000
_ONLY_REASONING = "The reply ended inside its reasoning, and a command drafted there never runs."
_ONLY_CODE = (
    "Showing code changes no file. To put it in place, run "
    "text_edit FILE --expect 'the old text' --with 'the new text'. "
    "To write a whole file, run cat > FILE <<'EOF', with its text and a last line EOF."
)
_NO_ANSWER = {"content": "(no answer)"}
_ONLY_TAGS = re.compile(r"(?>(?:\s|<[^<>\s]*+>)*)")


@dataclass
class _Format:
    name: str
    how: str
    """Completes "End each reply with exactly one ..."."""
    write: Callable[[str], str] | None
    """Puts a command in this syntax; None where the server does."""
    constraint: Mapping[str, str] = field(default_factory=dict)
    tools: tuple[dict[str, Any], ...] = ()
    fenced: bool = False
    instructions: str = field(init=False)

    def __post_init__(self) -> None:
        example = f", like this:\n\n{self.write(_EXAMPLE)}" if self.write else "."
        self.instructions = f"End each reply with exactly one {self.how}{example}"

    def render(self, rationale: str, command: str) -> Message:
        if self.write:
            return Message(
                role="assistant", content=f"{rationale}\n\n{self.write(command)}".lstrip()
            )
        # Mistral's templates take only ids of nine letters and digits.
        digest = hashlib.sha256(f"{rationale}\0{command}".encode()).hexdigest()[:9]
        call = ToolCall(id=digest, name="bash", arguments=_json({"command": command}))
        return Message(role="assistant", content=rationale, tool_calls=(call,))

    def parse(self, reply: Reply) -> Action | FormatError:
        message = reply.message
        found = scan(message.content)
        if reply.finish != "complete":
            # A runaway reply would fill the window, and lead the next one to repeat it.
            text = elide((_as_text(message) or message).content, _KEPT_OF_UNFINISHED)
            kept = Message(role="assistant", content=text)
            return FormatError(_UNFINISHED[reply.finish], rewritten=kept)
        calls = self._calls(message, found)
        if not calls and (action := self._ending_the_thought(message, found)):
            return action
        if len(calls) == 1 and calls[0].command:
            end = found.end if message.tool_calls else found.first_call
            rationale = message.content[found.start : end].strip()
            command, rewritten = calls[0].command, None
            if message.tool_calls and not self.tools:
                rewritten = with_command(self, message, command)
            elif len(message.tool_calls) > 1:
                # Each call that stays in the conversation needs an answer.
                rewritten = message.model_copy(update={"tool_calls": message.tool_calls[:1]})
            return Action(command, rationale, rewritten)
        problem, mendable = _diagnose(message, found, calls)
        rewritten = _as_text(message)
        draft = (rewritten or message).content[found.start :].strip() if mendable else ""
        return FormatError(f"{problem} Nothing ran. {self.instructions}", draft, rewritten)

    def _calls(self, message: Message, found: Scan) -> list[ParsedCall]:
        if found.still_thinking:
            return []
        parsed = [read_arguments(call.name, call.arguments) for call in message.tool_calls]
        explicit = parsed + [call for call in found.calls if not call.fenced]
        # Beside a real call, a bash block only illustrates, unless blocks are how to act.
        calls = explicit if explicit and not self.fenced else parsed + found.calls
        return list({call.command or number: call for number, call in enumerate(calls)}.values())

    def _ending_the_thought(self, message: Message, found: Scan) -> Action | None:
        """The one call with which the reasoning, and the whole reply, ends."""
        if found.still_thinking or message.content[found.start :].strip():
            return None
        inline = message.content[slice(*found.thought)]
        thought = inline or message.reasoning
        inner = scan(thought)
        calls = [call for call in self._calls(message, inner) if self.fenced or not call.fenced]
        if len(calls) != 1 or not calls[0].command:
            return None
        if inner.calls[-1] != calls[0] or not _ONLY_TAGS.fullmatch(thought, inner.after_calls):
            return None
        command = calls[0].command
        return Action(command, "", None if inline else with_command(self, message, command))


def with_command(action_format: ActionFormat, message: Message, command: str) -> Message:
    """All that the model said, and then the command as the format writes it."""
    thoughts = {"reasoning": message.reasoning, "echo": message.echo}
    return action_format.render(message.content.strip(), command).model_copy(update=thoughts)


def is_stated(command: str, draft: str) -> bool:
    """Whether the draft holds this very command, and not just a longer one that has it inside."""
    whole = re.compile(
        r"""(?:^|(?<=[`"'>])|(?<=[^\s&|;\\][ \t]))[ \t]*+"""
        + re.escape(command.strip())
        + r"""(?=[ \t]*+(?:$|`|</)|["'][\s,.}\])]|["']$|\.(?:\s|$))""",
        re.MULTILINE,
    )
    draft = draft.replace("\r\n", "\n")
    escapes = {"n": "\n", "t": "\t"}
    unescaped = re.sub(r'\\([nt"\\/])', lambda found: escapes.get(found[1], found[1]), draft)
    return bool(whole.search(draft) or whole.search(unescaped))


def _diagnose(message: Message, found: Scan, calls: list[ParsedCall]) -> tuple[str, bool]:
    """What is wrong, and whether a formatter may mend it."""
    if len(calls) > 1:
        return f"The reply holds {len(calls)} actions; send one, joining commands with &&.", False
    if calls:
        return calls[0].problem, calls[0].mendable
    if found.has_code:
        return _ONLY_CODE, False
    if message.content[found.start : found.end].strip() and not found.still_thinking:
        return "The reply holds no action.", True
    if message.reasoning or message.content.strip():
        return f"{_ONLY_REASONING} Finish thinking, then answer.", False
    return "The reply is empty.", False


def _as_text(message: Message) -> Message | None:
    """A reply whose calls did not run, in a form that every server takes back."""
    if not message.tool_calls:
        return None if message.content.strip() else message.model_copy(update=_NO_ANSWER)
    calls = [f"(call of {call.name}, not run: {call.arguments})" for call in message.tool_calls]
    content = "\n".join([message.content, *calls])
    return message.model_copy(update={"content": content, "tool_calls": ()})


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _fenced(command: str) -> str:
    return fenced(command, "bash")


def _between(opener: str, closer: str, body: Mapping[str, str]) -> dict[str, str]:
    before, after = (re.sub(r"[{}]", r"\\\g<0>", edge) for edge in (opener, closer))
    return {
        "regex": f"(NONE|{before}{body['regex']}{after})".replace("\n", r"\n"),
        "gbnf": f'root ::= "NONE" | {_json(opener)} {body["gbnf"]} {_json(closer)}',
    }


# Any text: a command that the grammar cannot spell would be changed without a word.
_ANY_LINES = {"regex": r"[^\x00]+\n", "gbnf": r'[^\x00]+ "\n"'}
_JSON_STRING = {
    "regex": r'([^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})+',
    "gbnf": r'([^"\\\x00-\x1f] | "\\" ["\\/bfnrt] | "\\u" [0-9a-fA-F]{4})+',
}
_JSON_OPEN, _JSON_CLOSE = (
    '<tool_call>\n{"name": "bash", "arguments": {"command": ',
    "}}\n</tool_call>",
)
_XML_OPEN = "<tool_call>\n<function=bash>\n<parameter=command>\n"
_XML_CLOSE = "</parameter>\n</function>\n</tool_call>"
_BASH_TOOL = {
    "type": "function",
    "function": {
        "name": "bash",
        "description": "Run a bash command from the repository root.",
        "parameters": {
            "type": "object",
            "properties": {"command": {"type": "string", "description": "The command."}},
            "required": ["command"],
        },
    },
}

FORMATS: Mapping[str, ActionFormat] = {
    each.name: each
    for each in (
        _Format(
            "markdown_bash",
            "bash code block, holding the command to run",
            _fenced,
            _between("```bash\n", "```", _ANY_LINES),
            fenced=True,
        ),
        _Format(
            "tool_call",
            "call of the bash tool, as JSON in tool_call tags",
            lambda command: f"{_JSON_OPEN}{_json(command)}{_JSON_CLOSE}",
            _between(f'{_JSON_OPEN}"', f'"{_JSON_CLOSE}', _JSON_STRING),
        ),
        _Format(
            "toolcall",
            "call of the bash function, with the command unescaped",
            lambda command: f"{_XML_OPEN}{command}\n{_XML_CLOSE}",
            _between(_XML_OPEN, _XML_CLOSE, _ANY_LINES),
        ),
        _Format(
            "tool_bash",
            "bash command, unescaped, in tool_bash tags",
            lambda command: f"<tool_bash>\n{command}\n</tool_bash>",
            _between("<tool_bash>\n", "</tool_bash>", _ANY_LINES),
        ),
        _Format("native", "call of the `bash` tool", None, tools=(_BASH_TOOL,)),
    )
}
