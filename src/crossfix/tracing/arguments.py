"""The three tools' command lines."""

import re
from argparse import REMAINDER, ArgumentTypeError, Namespace
from collections.abc import Sequence

from crossfix.workspace.session import ToolArguments, ToolError


def _function(text: str) -> str:
    name = re.sub(r"::|#(?<=\w#)", ".", text.strip().removesuffix("()"))
    if not re.fullmatch(r"[^\s.]+(\.[^\s.]+)*", name):
        raise ArgumentTypeError("expected a name such as total or Cart.total")
    return name


def _range(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"(\d{1,9})(?:[-:,](\d{1,9}))?", text):
        first, last = int(match[1]), int(match[2] or match[1])
        if first <= last:
            return first, last
    raise ArgumentTypeError("expected lines such as 40-60")


def _call_number(text: str) -> int:
    if not re.fullmatch(r"-1|[1-9]\d{0,8}", text):
        raise ArgumentTypeError("expected a number from 1, or -1 for the last call")
    return int(text)


def _line_trace() -> ToolArguments:
    parser = ToolArguments("line_trace", description="Show the lines that ran, with their values.")
    add = parser.add_argument
    add("--file", required=True, help="the source file to watch")
    add("--function", type=_function, metavar="NAME", help="such as Cart.total")
    add("--lines", type=_range, default=(), metavar="A-B", help="show only these")
    add("--var", action="append", default=[], metavar="NAME", help="only lines that change it")
    add("--call", type=_call_number, default=0, metavar="N", help="only the Nth; -1 is the last")
    return parser


def _caller_trace() -> ToolArguments:
    parser = ToolArguments("caller_trace", description="Show the paths that reached a function.")
    add = parser.add_argument
    add("--function", type=_function, required=True, metavar="NAME", help="such as Cart.total")
    add("--file", default="", help="where it is defined; by default, anywhere in the repository")
    return parser


def _suspects() -> ToolArguments:
    parser = ToolArguments(
        "suspects", description="Rank what failing tests ran and others did not."
    )
    parser.add_argument("--top", type=int, default=10, metavar="N", help="how many to show")
    parser.add_argument("--issue", metavar="FILE", help="a bug report, whose words count too")
    return parser


_PARSERS = {"line_trace": _line_trace, "caller_trace": _caller_trace, "suspects": _suspects}


def parse(tool: str, arguments: Sequence[str]) -> Namespace:
    """Raises `ToolError`, also with the text that `--help` asks for."""
    if tool not in _PARSERS:
        raise ToolError(f"there is no {tool}: choose from {', '.join(_PARSERS)}")
    parser = _PARSERS[tool]()
    parser.add_argument("command", nargs=REMAINDER, metavar="-- COMMAND", help="what to run")
    options = parser.parse_args(arguments)
    if options.command[:1] == ["--"]:
        del options.command[0]
    if not options.command:
        parser.error("give the command to run after --")
    if getattr(options, "call", 0) and not options.function:
        parser.error("--call needs --function")
    return options
