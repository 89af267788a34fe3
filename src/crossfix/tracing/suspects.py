"""Suspect functions, from what failing and passing tests ran: for `suspects`, and for a prompt.

They are ranked by Ochiai, then by what else points at them.
One failing test gives hundreds of functions the same Ochiai score, so four signs multiply it:
the report names the function, shares words with it, the failure came through it, or the test
calls it almost directly.
"""

import asyncio
import math
import re
import shlex
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePosixPath

from crossfix.core.errors import CrossfixError
from crossfix.core.text import counted
from crossfix.testing.judge import throwaway_folders
from crossfix.testing.suite import Suite, Test
from crossfix.tracing import provision, wording
from crossfix.tracing.languages import Language
from crossfix.tracing.probing import Query, SourceFiles, languages_of, record, survey
from crossfix.tracing.records import Coverage, Recording
from crossfix.workspace import Session, Workspace
from crossfix.workspace.session import Call

Function = tuple[str, str]
"""File and name."""
NAMED, SHARED_WORDS, IN_FAILURE, NEAR_TEST = 1.0, 1.5, 1.0, 0.4
TEST_UTILITY = 0.25
_TEST_UTILITY = re.compile(r"(^|/)(test|_?testing)(/|\.py)|[ .]_?assert")
"""A library's own assertions run in the failing test alone, and are seldom at fault."""
SHOWN_RANGES = 4
HEADING = "A guess, often wrong, from comparing what failing and passing tests ran:"
WEAK_HEADING = "Functions that your failing test ran. Their order is a weak guess:"
SHOWN, NEARBY_FILES = 5, 3
SHORTEST_RUN, GRACE = 0.5, 3.0
TIMED_OUT = (124, 137)


@dataclass
class Case:
    name: str
    failed: bool
    lines: dict[Function, set[int]] = field(default_factory=dict)
    depths: dict[Function, int] = field(default_factory=dict)
    failure: list[Function] = field(default_factory=list)
    """Innermost first."""


@dataclass(frozen=True)
class Suspect:
    file: str
    function: str
    lines: list[int]
    """Those with its highest Ochiai score."""
    ochiai: float
    score: float
    failing: int
    passing: int
    """How many tests ran those lines."""
    signs: list[str]


def cases_of(recording: Recording, project: SourceFiles) -> list[Case]:
    """Where no test case accounts for the exit code, the whole command is one."""

    @cache
    def source(path: str) -> str | None:
        file = project.locate(path)
        return file if file and not project.is_test(file) else None

    records = [coverage for found in recording.each(Coverage) for coverage in found]
    outcomes = {coverage.case: coverage.outcome for coverage in records if coverage.outcome}
    if recording.exit_code and "fail" not in outcomes.values():
        outcomes[""] = "fail"
    elif not outcomes:
        outcomes[""] = "pass"
    cases = {name: Case(name, end == "fail") for name, end in outcomes.items() if end != "skip"}
    for coverage in records:
        if not (case := cases.get(coverage.case)):
            continue
        for path, functions in coverage.lines.items():
            for name, lines in functions.items():
                if (file := source(path)) and lines and not name.startswith("<"):
                    case.lines.setdefault((file, name), set()).update(lines)
                    case.depths[file, name] = coverage.depths.get(path, {}).get(name, 99)
        for path, line, name in coverage.failure:
            if file := source(path):
                case.failure.append((file, name))
                case.lines.setdefault((file, name), set()).add(line)
    return [case for case in cases.values() if case.lines]


def _words(text: str) -> set[str]:
    parts = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", text)
    return {re.sub(r"(ing|ed|es|s|e)$", "", part.lower()) for part in parts if len(part) > 2}


def _overlaps(functions: Iterable[Function], text: str) -> dict[Function, float]:
    """From 0 to 1. A word counts for more, the fewer of the functions have it."""
    words = {each: _words(f"{PurePosixPath(each[0]).stem} {each[1]}") for each in functions}
    spread = Counter(word for found in words.values() for word in found)
    said = _words(text)
    weights = {
        function: sum(math.log(len(words) / spread[word]) for word in found & said)
        / math.sqrt(len(found) or 1)
        for function, found in words.items()
    }
    most = max(weights.values(), default=0) or 1
    return {function: weight / most for function, weight in weights.items()}


def _used_as_code(issue: str) -> set[str]:
    """Names that are quoted, called, dotted or compound: `build` in a sentence is only a word."""
    return set(re.findall(r"(?<=[`.])\w+|\b\w+(?=[`(])|\b(?=\w*(?:_|[a-z][A-Z]))\w+", issue))


def _is_named(function: str, identifiers: set[str]) -> bool:
    """A constructor or an operator goes by its class's name."""
    *owners, name = function.split(".")
    return (owners[-1] if owners and name.startswith("__") else name) in identifiers


def rank(cases: Sequence[Case], issue: str = "") -> list[Suspect]:
    failing = [case for case in cases if case.failed]
    failed: dict[Function, Counter[int]] = defaultdict(Counter)
    passed: dict[Function, Counter[int]] = defaultdict(Counter)
    for case in cases:
        for function, lines in case.lines.items():
            (failed if case.failed else passed)[function].update(lines)
    overlaps = _overlaps(failed, " ".join([issue, *(case.name for case in failing)]))
    identifiers = _used_as_code(issue)
    suspects = []
    for function, runs in failed.items():
        others = passed[function]
        ochiai = {
            line: count / math.sqrt(len(failing) * (count + others[line]))
            for line, count in runs.items()
        }
        best = max(ochiai.values())
        worst = sorted(line for line, score in ochiai.items() if score == best)
        signs = []
        weight = 1 + SHARED_WORDS * overlaps[function]
        weight += NEAR_TEST / (1 + min(case.depths.get(function, 99) for case in failing))
        if places := [case.failure.index(function) for case in failing if function in case.failure]:
            weight += IN_FAILURE / math.sqrt(1 + min(places))
            signs.append("in the traceback")
        if _is_named(function[1], identifiers):
            weight += NAMED
            signs.append("named in the issue")
        elif _TEST_UTILITY.search(" ".join(function)):
            weight *= TEST_UTILITY
        counts = runs[worst[0]], others[worst[0]]
        # The root softens Ochiai: a faulty line often runs in passing tests too.
        suspects.append(Suspect(*function, worst, best, math.sqrt(best) * weight, *counts, signs))
    return sorted(suspects, key=lambda suspect: (-suspect.score, suspect.file, suspect.function))


def _ranges(lines: Sequence[int]) -> str:
    ranges: list[list[int]] = []
    for line in lines:
        if ranges and line <= ranges[-1][1] + 2:
            ranges[-1][1] = line
        else:
            ranges.append([line, line])
    texts = [str(first) if first == last else f"{first}-{last}" for first, last in ranges]
    return ",".join(texts[:SHOWN_RANGES]) + ",..." * (len(texts) > SHOWN_RANGES)


def describe(suspects: Sequence[Suspect]) -> list[str]:
    rows: list[str] = []
    for number, suspect in enumerate(suspects, 1):
        place = f"{wording.short(suspect.file, 160)}:{_ranges(suspect.lines)}"
        tests = f"{suspect.failing:,} failing, {counted(suspect.passing, 'passing test')}"
        reasons = "; ".join([tests, *suspect.signs])
        row = f"{number}. {place} {wording.short(suspect.function, 80)} ({reasons})"
        if not wording.fits([*rows, row]):
            return [*rows, f"... left out: {counted(len(suspects) - len(rows), 'function')}"]
        rows.append(row)
    return rows


@dataclass
class _Spectrum:
    """Gathers the test cases of several scripts, until a deadline."""

    deadline: float
    languages: Sequence[Language]
    cases: dict[str, Case] = field(default_factory=dict)
    _latest: list[Case] = field(default_factory=list)

    async def tool(self, call: Call) -> int:
        project = await survey(call, self.languages)
        recording = await record(call, Query("coverage"), self.languages, call.args)
        cases = await asyncio.to_thread(cases_of, recording, project)
        cut_off = recording.exit_code in TIMED_OUT
        self._latest = [case for case in cases if case.name or not cut_off]
        return 0

    async def add(self, session: Session, script: str, *, failures: bool) -> None:
        """Only a bug test's failures say anything about the bug."""
        if (left := self.deadline - time.monotonic()) < SHORTEST_RUN:
            return
        self._latest = []
        run = f"timeout -k 1 {left:.1f} bash {script}"
        await session.run(f"host_tool cover {run} &>/dev/null", left + GRACE)
        for case in self._latest:
            if failures or not case.failed:
                self.cases.setdefault(case.name or script, case)


def widen(script: str, failing: Sequence[str]) -> str:
    """The script, made to run the whole files or classes of the cases that it names."""
    script = re.sub(r"""(?<=\.py)::[\w:]+(\[[^\]\n]*\])?""", "", script)
    script = re.sub(r"(?<=\w)#[\w+*]+", "", script) if "-Dtest=" in script else script
    if re.search("pytest|unittest|runtests|manage.py", script):
        script = re.sub(r""" (-k[ =]*("[^"\n]*"|'[^'\n]*'|\w+)|-x|--failfast)(?!\S)""", "", script)
    for name in failing:
        if match := re.fullmatch(r"(?:\w+\.)*(\w+)\.(\w+)\.(\w+)", name):
            script = re.sub(rf"\b{match[1]}\.{match[2]}(\.{match[3]})?(?![\w.])", match[1], script)
    return script


def nearby_tests(suspects: Sequence[Suspect], paths: Sequence[str]) -> str:
    """A command for the existing tests that are named after the top suspects' files."""
    stems = dict.fromkeys(PurePosixPath(suspect.file).stem.strip("_") for suspect in suspects)
    by_name = {PurePosixPath(path).name: path for path in paths}
    names = (f"test_{stem}.py {stem}_test.py {stem}Test.java".split() for stem in stems)
    found = [by_name[name] for some in names for name in some if name in by_name][:NEARBY_FILES]
    if python := [path for path in found if path.endswith(".py")]:
        return f'cd "$CROSSFIX_TRACE_ROOT"; python3 -m pytest -q {shlex.join(python)}'
    if found and "pom.xml" in paths:
        classes = shlex.quote(",".join(PurePosixPath(path).stem for path in found))
        return f"mvn -o -q test -Dsurefire.failIfNoSpecifiedTests=false -Dtest={classes}"
    return ""


async def _gather(ws: Workspace, suite: Suite, spectrum: _Spectrum) -> None:
    def stored(test: Test) -> str:
        return f'"$SHARE"/{shlex.quote(test.path)}'

    readonly = provision()
    async with (
        throwaway_folders(ws, suite.share) as folders,
        ws.throwaway(
            suite.test_changes, writable=folders, readonly=readonly, tools={"cover": spectrum.tool}
        ) as session,
    ):
        for test in suite.of_kind("bug"):
            await spectrum.add(session, stored(test), failures=True)
        if not (failing := [case.name for case in spectrum.cases.values() if case.failed]):
            return
        others = [stored(test) for test in suite.of_kind("regression")]
        for test in suite.of_kind("bug"):
            script = test.script.decode(errors="replace")
            if (wider := widen(script, failing)) != script:
                others.append(f"-c {shlex.quote(wider)} {stored(test)}")
        for other in others:
            await spectrum.add(session, other, failures=False)
        if len(spectrum.cases) == len(failing):
            top = rank(list(spectrum.cases.values()), ws.task.issue)[: 2 * SHOWN]
            if command := nearby_tests(top, ws.start.paths):
                await spectrum.add(session, f"-c {shlex.quote(command)}", failures=False)


async def run_cases(ws: Workspace, suite: Suite, seconds: float) -> list[Case]:
    """The bug tests' cases, then as many passing ones as there is time for."""
    languages = [each for each in languages_of(ws.start.paths) if each.covers]
    if not languages or not suite.of_kind("bug"):
        return []
    spectrum = _Spectrum(time.monotonic() + seconds, languages)
    with suppress(CrossfixError, OSError):  # A hint is not worth a run; TimeoutError is among them.
        async with asyncio.timeout(seconds + GRACE):
            await _gather(ws, suite, spectrum)
    return list(spectrum.cases.values())


async def brief(ws: Workspace, suite: Suite, seconds: float) -> str:
    cases = await run_cases(ws, suite, seconds)
    rows = describe((await asyncio.to_thread(rank, cases, ws.task.issue))[:SHOWN])
    heading = WEAK_HEADING if all(case.failed for case in cases) else HEADING
    return "\n".join([heading, *rows]) if rows else ""
