"""What a tool call asks for, whichever syntax carried it."""

import json
import re
import shlex
from dataclasses import dataclass
from typing import Any

from crossfix.actions.file_tools import FILE_TOOLS, BadArguments, as_command

SHELL_TOOLS = {"bash", "sh", "shell", "execute_bash", "run_shell_command", "terminal", "exec"}
_DECODER = json.JSONDecoder(strict=False)
_CLOSED_JSON = re.compile(r'"\s*\}[\s}]*(</tool_call>)?\s*\Z')
_BAD_JSON = "The call's JSON is not valid: escape quotes, backslashes and newlines in the command."


@dataclass(frozen=True)
class ParsedCall:
    """One attempt at an action. It has a command or a problem."""

    command: str = ""
    problem: str = ""
    mendable: bool = False
    """All of it arrived, so a formatter need invent nothing."""
    fenced: bool = False


def _bare(tool: str) -> str:
    return tool.rpartition(".")[2].lower()


def command_call(command: str, tool: str = "bash", *, fenced: bool = False) -> ParsedCall:
    if _bare(tool) not in SHELL_TOOLS:
        problem = f"There is no tool {tool[:40]!r}. The only tool is bash; run commands with it."
        return ParsedCall(problem=problem, mendable=True)
    if not command.strip():
        return ParsedCall(problem="The command is empty.", fenced=fenced)
    if "\0" in command or command.encode(errors="replace").decode() != command:
        problem = "The command holds a NUL or half a character; write such bytes with printf."
        return ParsedCall(problem=problem, fenced=fenced)
    return ParsedCall(command, fenced=fenced)


def read_json(text: str, start: int, tool: str | None) -> tuple[ParsedCall, int]:
    """The call whose JSON begins at `start`, and its end. Without `tool`, the JSON names it."""
    try:
        value, end = _DECODER.raw_decode(text, start)
        return _json_call(value, tool), end
    except (ValueError, RecursionError):
        whole = bool(_CLOSED_JSON.search(text[-100:]))
        return ParsedCall(problem=_BAD_JSON, mendable=whole), start


def read_arguments(tool: str, arguments: str) -> ParsedCall:
    """A call that the server parsed. What is replayed must be strict JSON."""
    try:
        return _json_call(json.loads(arguments), tool)
    except (ValueError, RecursionError):
        return ParsedCall(problem=_BAD_JSON)


def _json_call(value: Any, tool: str | None) -> ParsedCall:
    if isinstance(value, list):
        if len(value) != 1:
            return ParsedCall(problem=f"The reply holds {len(value)} calls; send exactly one.")
        value = value[0]
    if tool is None and isinstance(value, dict):
        tool = str(value.get("name") or value.get("tool_name") or "bash")
        value = value.get("arguments", value.get("parameters", value))
        value = _DECODER.decode(value) if isinstance(value, str) else value
    return named_call(tool or "bash", value)


def named_call(tool: str, value: Any) -> ParsedCall:
    """A call of the shell or of a file tool, whose arguments are `value`."""
    if _bare(tool) in FILE_TOOLS:
        try:
            return command_call(as_command(_bare(tool), value if isinstance(value, dict) else {}))
        except BadArguments as error:
            return ParsedCall(problem=f"The call of {tool} cannot run: {error}.")
    command = value.get("command", value.get("cmd", "")) if isinstance(value, dict) else None
    if isinstance(command, list) and command[:1] in (["bash"], ["sh"], ["apply_patch"]):
        command = shlex.join(map(str, command))
    call = command_call(command if isinstance(command, str) else "", tool)
    if call.command or call.mendable or (isinstance(command, str) and command):
        return call
    problem = 'The arguments must be an object with a non-empty string, "command".'
    return ParsedCall(problem=problem, mendable=bool(value) and value != {"command": ""})
