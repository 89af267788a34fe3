"""One pass over a reply's text, which finds its reasoning and its calls in every known syntax."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from crossfix.actions.calls import ParsedCall, command_call, named_call, read_json
from crossfix.actions.file_tools import FILE_TOOLS

_HEREDOC = (
    r"""<<(?P<dash>-?)[ \t]*+(?P<word>(?>(?:'[^'\n]*+'|"[^"\n]*+"|\\.|[^\s;&|<>()'"\\`])+))"""
)
_CODE = rf"""\\.|\$'(?>(?:\\.|[^'\\])*)'?|'[^']*+'?|<<<|{_HEREDOC}|\(\(|["()\n]|(?<![^\s;&|(])\#"""
_IN_DOUBLE_QUOTES = re.compile(r'\\.|"|\$\(\(?', re.DOTALL)
_WORD_QUOTING = re.compile(r"""['"\\]""")


@dataclass(frozen=True)
class Ending:
    cause: Literal["closed", "interrupted", "heredoc", "text_ended"]
    """`interrupted`: by a marker that is no bash. `heredoc`: one has no last line."""
    start: int
    end: int
    delimiters: tuple[str, ...] = ()
    """Of the heredocs that have begun and never end."""


@cache
def _patterns(closer: str, interrupter: str) -> tuple[re.Pattern[str], ...]:
    marker = f"(?P<closed>{closer})|(?P<interrupted>{interrupter})"
    sources = (f"{marker}|{_CODE}", f"(?P<closed>{closer})|(?=\n)", rf"\r?\n|\Z|(?={closer})")
    return tuple(re.compile(source, re.DOTALL) for source in sources)


class _Lexer:
    def __init__(self, text: str, position: int, closer: str, interrupter: str, indent: str):
        self.text, self.position, self.indent = text, position, indent
        self.code, self.comment, self.line_end = _patterns(closer, interrupter)
        self.open: list[str] = []
        self.arithmetic = 0
        self.heredocs: list[tuple[str, bool]] = []

    def run(self) -> Ending:
        while token := self._next_token():
            if token.lastgroup == "closed":
                return Ending("heredoc" if self.heredocs else "closed", *token.span())
            if token.lastgroup == "interrupted":
                return Ending("interrupted", *token.span())
            self.position = token.end()
            if token.lastgroup == "word":
                if not self.arithmetic:
                    self.heredocs.append((_WORD_QUOTING.sub("", token["word"]), token["dash"] > ""))
            elif token[0] != "\n":
                self._nest(token[0])
            elif not self._skip_heredocs():
                break
        words, end = tuple(word for word, _ in self.heredocs), len(self.text)
        return Ending("heredoc" if words else "text_ended", end, end, words)

    def _next_token(self) -> re.Match[str] | None:
        quoted = self.open[-1:] == ['"']
        token = (_IN_DOUBLE_QUOTES if quoted else self.code).search(self.text, self.position)
        if token and token[0] == "#":
            return self.comment.search(self.text, token.end())
        return token

    def _nest(self, token: str) -> None:
        inner = self.open[-1] if self.open else ""
        if token == inner == '"' or (token == ")" and inner):
            self.arithmetic -= self.open.pop() == "(("
        elif token in ("((", "$(("):
            self.open += ["(", "(("]
            self.arithmetic += 1
        elif token in ('"', "(", "$("):
            self.open.append(token)

    def _skip_heredocs(self) -> bool:
        if not all(self._skip_heredoc(word, tabs) for word, tabs in self.heredocs):
            return False
        self.heredocs.clear()
        return True

    def _skip_heredoc(self, word: str, tabs: bool) -> bool:
        while True:
            newline = self.text.find("\n", self.position)
            end = len(self.text) if newline < 0 else newline
            line = self.text[self.position : end].removeprefix(self.indent)
            line = line.lstrip("\t") if tabs else line
            last = line.startswith(word) and self.line_end.match(
                self.text, end - len(line) + len(word)
            )
            if last:
                self.position = last.end()
                return True
            if newline < 0:
                return False
            self.position = newline + 1


def find_ending(text: str, start: int, closer: str, interrupter: str, indent: str = "") -> Ending:
    """The first match of either pattern that bash would not take as data."""
    return _Lexer(text, start, closer, interrupter, indent).run()


_THINKING = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "[THINK]": "[/THINK]",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel|>analysis<|message|>": "<|end|>",
    "<|channel>thought": "<channel|>",
}
_THOUGHT_BEGINS = "|".join(map(re.escape, _THINKING))
# A template may open the reasoning in the prompt, so that only its end is seen.
_THOUGHT_ENDS = r"</think>|\[/THINK\]|<\|END_THINKING\|>"
_NAME = r"([\w.-]{1,64}+)"
_DSML = "\uff5cDSML\uff5c"
_SHELL_LABELS = {"bash", "sh", "shell", "mswea_bash_command"}
# A block with any other label is source code, which is no draft of a command.
_PLAIN_LABELS = {"", "console", "terminal", "shell-session", "zsh", "text", "plaintext", "json"}
_MOST_CALLS = 64
_FILE_TOOL = rf"((?:functions\.)?(?i:{'|'.join(FILE_TOOLS)}))"
_GEMMA_QUOTE = r'<\|"\|>'

# Calls whose arguments are all data: the opener, one argument, and what follows the last.
_WITH_ARGUMENTS = (
    (
        rf"(?:<tool_call>\s*+)?<function={_FILE_TOOL}>(?=\s*+<parameter=)",
        r"\s*+<parameter=(\w++)>\n?+(.*?)\n?</parameter>"
        r"(?=\s*+(?:</function>|<parameter=|</tool_call>|\Z))",
        r"\s*+</(?:function|tool_call)>",
    ),
    (
        rf"<tool_call>\s*+{_FILE_TOOL}(?=\s*+<arg_key>)",
        r"\s*+<arg_key>(\w++)</arg_key>\s*+<arg_value>(.*?)</arg_value>"
        r"(?=\s*+(?:<arg_key>|</tool_call>))",
        r"\s*+</tool_call>",
    ),
    (
        rf'<(?:{_DSML})?invoke name="{_FILE_TOOL}">',
        rf'\s*+<(?:{_DSML})?parameter name="(\w++)"(?: string="\w++")?>(.*?)'
        rf"</(?:{_DSML})?parameter>(?=\s*+<(?:/(?:{_DSML})?invoke|(?:{_DSML})?parameter))",
        rf"\s*+</(?:{_DSML})?invoke>",
    ),
    (
        rf"<\|tool_call>call:{_NAME}\{{",
        rf"[,\s]*+(\w++):(?:{_GEMMA_QUOTE}(.*?){_GEMMA_QUOTE}|(\[[^\]]*+\]|[\w.-]++))",
        r"\s*+\}",
    ),
)

# Each opener captures the tool's name. A closer of None means that JSON follows.
_SYNTAXES: tuple[tuple[str, str | None], ...] = (
    (r"<tool_(bash)>", "</tool_bash>"),
    (r"<mswea_(bash)_command>", "</mswea_bash_command>"),
    (
        rf"(?:<tool_call>\s*+)?<function={_NAME}>\s*+"
        r"(?>(?:<parameter=(?!command>|cmd>)\w++>[^<]*+</parameter>\s*+)*)"
        r"<parameter=(?:command|cmd)>",
        r"</parameter>(?=\s*+(?:</function>|<parameter=|</tool_call>|\Z))",
    ),
    (rf"<tool_call>\s*+{_NAME}\s*+<arg_key>command</arg_key>\s*+<arg_value>", "</arg_value>"),
    (
        rf'<(?:{_DSML})?invoke name="{_NAME}">\s*+'
        rf'<(?:{_DSML})?parameter name="command"(?: string="true")?>',
        f"</(?:{_DSML})?parameter>",
    ),
    (r"(?:<tool_call>|<TOOLCALL>|<\|START_ACTION\|>|\[TOOL_CALLS\])()\s*+(?=[{\[])", None),
    (rf"\[TOOL_CALLS\]{_NAME}(?:\[CALL_ID\]\w++)?\[ARGS\]\s*+", None),
    (rf"to={_NAME}(?>(?:<\|channel\|>|<\|constrain\|>|[ \w]){{0,40}})<\|message\|>\s*+", None),
    (rf"<\uff5ctool\u2581call\u2581begin\uff5c>{_NAME}<\uff5ctool\u2581sep\uff5c>\s*+", None),
    (rf"<\|tool_call_begin\|>\s*+{_NAME}:\d++\s*+<\|tool_call_argument_begin\|>\s*+", None),
    (rf"(?:<tool_call>\s*+)?<function={_NAME}>\s*+(?=\{{)", None),
    (rf'\A()\s*+(?=\{{\s*+"name"\s*+:\s*+"(?:bash|{"|".join(FILE_TOOLS)})")', None),
)
_MARKER = re.compile(
    # Trying every syntax at every character takes ten times as long.
    r"(?=[<\[`]|to=|\A)(?:"
    + "|".join(
        [
            *(f"(?P<a{number}>{opener})" for number, (opener, *_) in enumerate(_WITH_ARGUMENTS)),
            *(f"(?P<s{number}>{opener})" for number, (opener, _) in enumerate(_SYNTAXES)),
            r"(?P<mention>(?<!`)`</?[\w=]{1,20}>`(?!`))",
            r"(?P<fence>(?<!`)(?P<ticks>`{3,}+)[ \t]*+(?P<label>[\w+#.-]*+)[ \t]*+(?:\r?\n|\Z))",
            f"(?P<thought>{_THOUGHT_BEGINS})",
            f"(?P<thought_end>{_THOUGHT_ENDS})",
            rf"(?P<garbled>(?:<tool_call>\s*+)?<function={_NAME}>|<tool_call>)",
            r"(?P<stray></tool_bash>)",
        ]
    )
    + ")"
)
_INTERRUPTER = rf"{_THOUGHT_ENDS}|<tool_bash>|<tool_call>|<function=|(?<!`)`{{3,}}+\w"
_BLOCK_EDGE = re.compile(rf"(?<!`)(`{{3,}}+)([\w+#.-]*+)[ \t\r]*+$|{_THOUGHT_ENDS}", re.MULTILINE)
_UNCLOSED = "The action is never closed."
_OPEN_HEREDOC = "A heredoc in the command never ends: put its delimiter alone on a line."
_GARBLED = "The call is not in the expected form."


@dataclass
class Scan:
    """What a reply's text holds."""

    start: int
    end: int
    """`text[start:end]` is what is not reasoning."""
    calls: list[ParsedCall] = field(default_factory=list)
    first_call: int | None = None
    after_calls: int = 0
    still_thinking: bool = False
    thought: tuple[int, int] = (0, 0)
    """Where the last reasoning lies, without its tags."""
    has_code: bool = False
    """A block of source code, which is not an action."""


class _Scanner:
    def __init__(self, text: str) -> None:
        self.text = text
        self.found = Scan(0, len(text))
        self.attempts = 0

    def run(self) -> Scan:
        position = 0
        while marker := _MARKER.search(self.text, position):
            attempts, position = self.attempts, self._read(marker)
            if self.attempts > attempts:
                self.found.after_calls = position
            # A failed attempt may have read to the end; so many would take quadratic time.
            if self.attempts > _MOST_CALLS:
                self.attempts = 0
                position = max(position, self.text.rfind("</think>"))
                if not self.text.startswith("</think>", position):
                    self._add(ParsedCall(problem="The reply holds too many actions."), marker)
                    break
        return self.found

    def _read(self, marker: re.Match[str]) -> int:
        match marker.lastgroup:
            case "mention":
                pass
            case "thought":
                return self._skip_thought(marker)
            case "thought_end":
                thought = (self.found.start, marker.start())
                self.found = Scan(marker.end(), len(self.text), thought=thought)
            case "fence":
                return self._read_fence(marker)
            case "garbled":
                whole = self.text.rstrip().endswith(("</function>", "</tool_call>"))
                self._add(ParsedCall(problem=_GARBLED, mendable=whole), marker)
            case "stray":
                self._add(ParsedCall(problem=_GARBLED), marker)
            case str(group) if group.startswith("a"):
                return self._read_arguments(marker, *_WITH_ARGUMENTS[int(group[1:])][1:])
            case _:
                return self._read_call(marker)
        return marker.end()

    def _add(self, call: ParsedCall, marker: re.Match[str]) -> None:
        self.attempts += 1
        self.found.calls.append(call)
        if self.found.first_call is None:
            self.found.first_call = marker.start()

    def _skip_thought(self, marker: re.Match[str]) -> int:
        closer = _THINKING[marker[0]]
        end = self.text.find(closer, marker.end())
        if end < 0:
            self.found = Scan(self.found.start, marker.start(), still_thinking=True)
            return len(self.text)
        self.found = Scan(end + len(closer), len(self.text), thought=(marker.end(), end))
        return self.found.start

    def _read_call(self, marker: re.Match[str]) -> int:
        assert marker.lastgroup and marker.lastindex
        closer, tool = _SYNTAXES[int(marker.lastgroup[1:])][1], marker[marker.lastindex + 1]
        if closer is None:
            call, end = read_json(self.text, marker.end(), tool or None)
            self._add(call, marker)
            return end if end > marker.end() else self._next_thought_end(end)
        body, problem, end = self._read_body(marker.end(), closer)
        command = body.removeprefix("\n").removesuffix("\n")
        self._add(ParsedCall(problem=problem) if problem else command_call(command, tool), marker)
        return end

    def _read_arguments(self, marker: re.Match[str], argument: str, closer: str) -> int:
        assert marker.lastindex
        arguments, position = {}, marker.end()
        while found := re.compile(argument, re.DOTALL).match(self.text, position):
            arguments[found[1]], position = found[found.lastindex or 2], found.end()
        if closed := re.compile(closer).match(self.text, position):
            self._add(named_call(marker[marker.lastindex + 1], arguments), marker)
            return closed.end()
        self._add(ParsedCall(problem=_UNCLOSED), marker)
        return self._next_thought_end(position)

    def _next_thought_end(self, position: int) -> int:
        """Where to go on after a call of unknown extent, whose inside must not count as calls."""
        end = self.text.find("</think>", position)
        return len(self.text) if end < 0 else end

    def _read_fence(self, marker: re.Match[str]) -> int:
        if marker["label"].lower() not in _SHELL_LABELS:
            self.found.has_code |= marker["label"].lower() not in _PLAIN_LABELS
            return self._skip_illustration(marker)
        lead = self.text[max(0, marker.start() - 16) : marker.start()].rpartition("\n")[2]
        indent = "" if lead.strip() else lead
        closer = rf"(?<!`)`{{{len(marker['ticks'])},}}+(?=[ \t\r]*+(?:\n|\Z|<))"
        body, problem, end = self._read_body(marker.end(), closer, indent)
        newline = "\r\n" if marker[0].endswith("\r\n") else "\n"
        lines = body.rstrip(" \t").removesuffix(newline).split(newline)
        if all(line.startswith(indent) or not line.strip() for line in lines):
            lines = [line.removeprefix(indent) for line in lines]
        call = command_call("\n".join(lines), fenced=True)
        self._add(ParsedCall(problem=problem, fenced=True) if problem else call, marker)
        return end

    def _read_body(self, start: int, closer: str, indent: str = "") -> tuple[str, str, int]:
        """A command written as it is, the problem with it if any, and where to go on."""
        ending = find_ending(self.text, start, closer, _INTERRUPTER, indent)
        if ending.cause == "closed":
            return self.text[start : ending.start], "", ending.end
        if ending.cause == "interrupted":
            return "", _UNCLOSED, ending.start
        if ending.cause == "heredoc":
            if ending.delimiters and (end := self._only_end(start, closer)):
                body = self.text[start : end.start()]
                if _ends_in_heredoc(body, ending.delimiters):
                    return body, "", end.end()
            return "", _OPEN_HEREDOC, ending.end
        # A quote is left open. If only one end is possible, bash can say what is wrong.
        edges = list(re.compile(f"({closer})|{_INTERRUPTER}").finditer(self.text, start))
        if len(edges) == 1 and edges[0][1]:
            return self.text[start : edges[0].start()], "", edges[0].end()
        return "", _UNCLOSED, self._next_thought_end(start)

    def _only_end(self, start: int, closer: str) -> re.Match[str] | None:
        """The one closer, at the start of a line, that ends no later block of code."""
        edges = rf"(?:^[ \t]*+({closer}))|({_THOUGHT_ENDS})|^[ \t]*+`{{3,}}+\w"
        fence, depth, ends = "`" in closer, 0, []
        for edge in re.compile(edges, re.MULTILINE).finditer(self.text, start):
            if edge[2]:
                return None
            if not edge[1]:
                depth += fence
            elif depth:
                depth -= 1
            else:
                ends.append(edge)
        return ends[0] if len(ends) == 1 else None

    def _skip_illustration(self, marker: re.Match[str]) -> int:
        depth = 1
        for edge in _BLOCK_EDGE.finditer(self.text, marker.end()):
            if not edge[1]:
                return edge.start()
            if len(edge[1]) >= len(marker["ticks"]):
                depth += 1 if edge[2] else -1
            if not depth:
                return edge.end()
        if not marker["label"] and self.found.calls and self.found.calls[-1].fenced:
            # This fence may be the action's true end, and the one before it part of the command.
            problem = "The code fences do not pair up. Put the command in four backticks."
            self.found.calls[-1] = ParsedCall(problem=problem, fenced=True)
        return len(self.text)


def _ends_in_heredoc(command: str, delimiters: tuple[str, ...]) -> bool:
    """Not if it is empty, or its delimiter is only misplaced: bash would write a wrong file."""
    lines = [line.strip() for line in command.strip().split("\n")]
    misplaced = rf"""['"]?(?:{"|".join(map(re.escape, delimiters))})\b"""
    empty = re.search(_HEREDOC, lines[-1]) and any(word in lines[-1] for word in delimiters)
    return not (empty or any(re.match(misplaced, line) for line in lines))


def scan(text: str) -> Scan:
    return _Scanner(text).run()
