"""The suspects that the harness puts into a prompt, found with no model call."""

import asyncio
import re
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from uuid import uuid4

from crossfix.core.errors import CrossfixError
from crossfix.core.files import remove
from crossfix.testing.suite import Suite, Test
from crossfix.tracing import provision
from crossfix.tracing.languages import Language
from crossfix.tracing.probing import Query, languages_of, record
from crossfix.tracing.project import survey
from crossfix.tracing.ranking import Case, Suspect, cases_of, describe, rank
from crossfix.workspace import Session, Workspace
from crossfix.workspace.session import Call
from crossfix.workspace.share import write_share

HEADING = "A guess, often wrong, from comparing what failing and passing tests ran:"
WEAK_HEADING = "Functions that your failing test ran. Their order is a weak guess:"
SHOWN, NEARBY_FILES = 5, 3
SHORTEST_RUN, GRACE = 0.5, 3.0
TIMED_OUT = (124, 137)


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

    scratch = ws.run.work / "throwaway" / uuid4().hex
    folders = {"SHARE": scratch / "share", "JUNIT_DIR": scratch / "junit"}
    readonly = provision()
    try:
        await asyncio.to_thread(write_share, suite.share, folders["SHARE"])
        folders["JUNIT_DIR"].mkdir()
        async with ws.throwaway(
            suite.test_changes, writable=folders, readonly=readonly, tools={"cover": spectrum.tool}
        ) as session:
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
    finally:
        await asyncio.to_thread(remove, scratch)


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
