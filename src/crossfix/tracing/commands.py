"""`line_trace`, `caller_trace` and `suspects`, as a model or a person calls them."""

import asyncio
import re
from argparse import REMAINDER, ArgumentTypeError, Namespace
from collections.abc import Sequence

from crossfix.core.text import counted
from crossfix.tracing import wording
from crossfix.tracing.caller_report import caller_report
from crossfix.tracing.languages import Language, known
from crossfix.tracing.line_report import Filter, line_report
from crossfix.tracing.probing import Query, languages_of, mentioning, record, survey
from crossfix.tracing.records import Event, Recording
from crossfix.tracing.suspects import cases_of, describe, rank
from crossfix.workspace.session import Call, ToolArguments, ToolError

UNSEEN = "Either the code did not run, or the tracer could not attach to it."


def _languages_for(file: str) -> list[Language]:
    if not (languages := languages_of([file])):
        suffixes = " ".join(suffix for language in known() for suffix in language.suffixes)
        raise ToolError(f"{file}: only these files can be traced: {suffixes}")
    return languages


def _finish(
    call: Call, heading: str, rows: list[str], recording: Recording, languages: Sequence[Language]
) -> int:
    # A probe cannot know of a process that it is not in, so silence never shows that nothing ran.
    hints = [] if rows else [language.hint for language in languages]
    notes = recording.notes or [UNSEEN] * bool(hints) + hints
    heading = f"{call.tool}: {heading}; exit code {recording.exit_code}"
    call.say(wording.report(heading, rows, notes))
    return recording.exit_code


async def line_trace(call: Call) -> int:
    options = parse(call.tool, call.args)
    languages = _languages_for(options.file)
    text = (await call.fetch(options.file)).decode("utf-8-sig", "replace")
    query = Query("lines", options.file, options.function or "", options.call, *options.lines)
    recording = await record(call, query, languages, options.command)
    wanted = Filter(query, [name for names in options.var for name in names.split(",")])
    source = re.split(r"\r\n?|\n", text)
    calls, rows = await asyncio.to_thread(line_report, recording, source, wanted)
    if any(event.partial for events in recording.each(Event) for event in events):
        recording.notes.append(
            "After 10,000 events mostly scalars were followed: narrow the trace."
        )
    found = counted(calls, "call") if rows else "no such line was seen"
    if calls and not rows:
        found += f" in {counted(calls, 'call')}"
    subject = f"{options.function} in {options.file}" if options.function else options.file
    return _finish(call, f"{subject}: {found}", rows, recording, () if calls else languages)


async def caller_trace(call: Call) -> int:
    options = parse(call.tool, call.args)
    project = await survey(call, known())
    name = options.function.rpartition(".")[2]
    if options.file:
        languages = _languages_for(options.file)
        await call.fetch(options.file)
    elif not (languages := languages_of(await mentioning(call, name))):
        raise ToolError(f"no source file in the repository mentions {name}: give --file")
    query = Query("callers", options.file, options.function)
    recording = await record(call, query, languages, options.command)
    calls, rows = await asyncio.to_thread(caller_report, recording, project)
    found = counted(calls, "call") if calls else "no call was seen"
    return _finish(call, f"{options.function}: {found}", rows, recording, languages)


async def suspects(call: Call) -> int:
    options = parse(call.tool, call.args)
    issue = (await call.fetch(options.issue)).decode(errors="replace") if options.issue else ""
    covering = [language for language in known() if language.covers]
    project = await survey(call, covering)
    if not (languages := languages_of(project.files)):
        raise ToolError(f"it needs a repository in {' or '.join(each.name for each in covering)}")
    recording = await record(call, Query("coverage"), languages, options.command)
    cases = await asyncio.to_thread(cases_of, recording, project)
    failed = sum(case.failed for case in cases)
    rows = describe((await asyncio.to_thread(rank, cases, issue))[: max(options.top, 1)])
    tally = f"{failed:,} failing and {counted(len(cases) - failed, 'passing test')}"
    heading = tally if cases else "no test was seen"
    if cases and not failed:
        recording.notes.append("Nothing failed, so nothing is suspect: run a test that fails.")
    return _finish(call, heading, rows, recording, languages)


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


def _line_trace_parser() -> ToolArguments:
    parser = ToolArguments("line_trace", description="Show the lines that ran, with their values.")
    add = parser.add_argument
    add("--file", required=True, help="the source file to watch")
    add("--function", type=_function, metavar="NAME", help="such as Cart.total")
    add("--lines", type=_range, default=(), metavar="A-B", help="show only these")
    add("--var", action="append", default=[], metavar="NAME", help="only lines that change it")
    add("--call", type=_call_number, default=0, metavar="N", help="only the Nth; -1 is the last")
    return parser


def _caller_trace_parser() -> ToolArguments:
    parser = ToolArguments("caller_trace", description="Show the paths that reached a function.")
    add = parser.add_argument
    add("--function", type=_function, required=True, metavar="NAME", help="such as Cart.total")
    add("--file", default="", help="where it is defined; by default, anywhere in the repository")
    return parser


def _suspects_parser() -> ToolArguments:
    parser = ToolArguments(
        "suspects", description="Rank what failing tests ran and others did not."
    )
    parser.add_argument("--top", type=int, default=10, metavar="N", help="how many to show")
    parser.add_argument("--issue", metavar="FILE", help="a bug report, whose words count too")
    return parser


_PARSERS = {
    "line_trace": _line_trace_parser,
    "caller_trace": _caller_trace_parser,
    "suspects": _suspects_parser,
}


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
