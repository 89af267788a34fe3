"""`line_trace`, `caller_trace` and `suspects`, as a model or a person calls them."""

import asyncio
import re
from collections.abc import Sequence

from crossfix.core.text import counted
from crossfix.tracing import wording
from crossfix.tracing.arguments import parse
from crossfix.tracing.caller_report import caller_report
from crossfix.tracing.languages import Language, known
from crossfix.tracing.line_report import Filter, line_report
from crossfix.tracing.probing import Query, languages_of, record
from crossfix.tracing.project import mentioning, survey
from crossfix.tracing.ranking import cases_of, describe, rank
from crossfix.tracing.records import Event, Recording
from crossfix.workspace.session import Call, ToolError


def _languages_for(file: str) -> list[Language]:
    if not (languages := languages_of([file])):
        suffixes = " ".join(suffix for language in known() for suffix in language.suffixes)
        raise ToolError(f"{file}: only these files can be traced: {suffixes}")
    return languages


def _finish(
    call: Call, heading: str, rows: list[str], recording: Recording, languages: Sequence[Language]
) -> int:
    notes = recording.notes or ([] if rows else [language.hint for language in languages])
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
    found = counted(calls, "call") if rows else "no such line ran"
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
    found = counted(calls, "call") if calls else "never called"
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
    heading = f"{failed:,} failing and {counted(len(cases) - failed, 'passing test')}"
    if cases and not failed:
        recording.notes.append("Nothing failed, so nothing is suspect: run a test that fails.")
    return _finish(call, heading, rows, recording, languages)
