"""Grading a local record: its own `test_command` runs in our sandbox, and its log is read."""

import asyncio
import json
import re
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from crossfix.config import Config
from crossfix.core.errors import InputError
from crossfix.core.files import read_beneath, remove
from crossfix.research.benchmarks import environments
from crossfix.research.benchmarks.environments import checked_out
from crossfix.research.benchmarks.folder import Grade
from crossfix.research.benchmarks.graders import (
    TEST_OUTPUT,
    GradingJob,
    Ungraded,
    tally,
    verdict_from,
)
from crossfix.research.benchmarks.predictions import as_bytes
from crossfix.research.benchmarks.records import TaskRecord
from crossfix.runs.folder import RunFolder
from crossfix.testing.cases import reported_cases
from crossfix.workspace import Workspace, open_workspace
from crossfix.workspace.changes import Changes, PatchError

WHOLE_COMMAND = "test_command"
"""The one test that the format `exit_code` knows."""
MAX_LOG_BYTES = 256 * 2**20
_SANDBOX_LIMITS = {"include", "hide", "engine_options", "memory_mb", "processes", "file_mb"}
_Verdicts = Iterator[tuple[str, bool]]
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PYTEST_SUMMARY = re.compile(r"(PASSED|FAILED|ERROR) (.+)")
_PYTEST_VERBOSE = re.compile(r"(\S+::.+) (PASSED|FAILED|ERROR)(?: +\[ *\d+%\])?")
_UNITTEST_NAME = re.compile(r"\w+ \([\w.]+\)")
_GO_RESULT = re.compile(r"\s*--- (PASS|FAIL): (\S+) \(.*")
_CARGO_RESULT = re.compile(r"test (.+) \.\.\. (ok|FAILED)")
_TAP_RESULT = re.compile(r"\s*(ok|not ok) \d+ (?:- )?(.+)")


@dataclass(frozen=True)
class Trial:
    passed: set[str]
    log: bytes
    timed_out: bool


def check(record: TaskRecord) -> None:
    for field in ("test_command", "log_format", "FAIL_TO_PASS"):
        if not getattr(record, field):
            raise InputError(f"{record.instance_id} has no `{field}`, so it cannot be graded")


def surroundings(config: Config) -> str:
    """The settings on which a verdict depends."""
    sandbox = config.sandbox.model_dump(mode="json", include={"image", "env", "mounts", "activate"})
    values = [sandbox, config.sandbox.network, config.project.setup]
    # Only where they are set, so that a new setting outdates no verdict.
    others = {"sandbox": _SANDBOX_LIMITS, "project": {"build", "services"}}
    chosen = config.model_dump(mode="json", include=others, exclude_defaults=True)
    return json.dumps([*values, *filter(None, chosen.values())], sort_keys=True)


@asynccontextmanager
async def open_record(
    record: TaskRecord, config: Config, scratch: Path
) -> AsyncIterator[Workspace]:
    environments.check(record, config, ())
    config = environments.config_for(record, config, ())
    await asyncio.to_thread(remove, scratch)
    try:
        async with (
            checked_out(record, config, scratch / "checkout") as task,
            open_workspace(task, config, RunFolder(scratch / "run"), lambda _: None) as workspace,
        ):
            yield workspace
    finally:
        await asyncio.to_thread(remove, scratch)


@asynccontextmanager
async def open_grader(
    record: TaskRecord, config: Config, scratch: Path
) -> AsyncIterator[Callable[[GradingJob], Awaitable[Grade]]]:
    async with open_record(record, config, scratch) as workspace:
        yield partial(_grade, workspace)


async def run_tests(
    workspace: Workspace, record: TaskRecord, changes: Changes, limit: float
) -> Trial:
    folder = workspace.run.path / "results"
    remove(folder)
    (junit := folder / "junit").mkdir(parents=True)
    (logs := folder / "logs").mkdir()
    # To a file, since what a sandbox prints is cut to its head and tail.
    script = f'exec >"$LOG_DIR/log" 2>&1\nexport PYTHONHASHSEED=0\n{_command(record)}'
    writable = {"JUNIT_DIR": junit, "LOG_DIR": logs}
    async with workspace.throwaway(changes, writable=writable) as session:
        result = await session.run(script, limit)
    log = read_beneath(logs, "log", MAX_LOG_BYTES) or b""
    if record.log_format == "junit":
        passed = {name for name, outcome in reported_cases(junit, "").items() if outcome == "pass"}
    elif record.log_format == "exit_code":
        passed = {WHOLE_COMMAND} if result.exit_code == 0 else set()
    else:
        passed = passed_tests(str(record.log_format), log.decode(errors="replace"))
    return Trial(passed, log, timed_out=result.exit_code is None)


def _command(record: TaskRecord) -> str:
    python = shlex.quote(str(record.venv / "bin/python")) if record.venv else "python3"
    command = str(record.test_command).replace("{python}", python)
    return command.replace("{tests}", shlex.join(record.tests))


async def _grade(workspace: Workspace, job: GradingJob) -> Grade:
    record = job.record
    if (tests := await _read(workspace, record.test_patch)) is None:
        raise Ungraded(f"its `test_patch` does not apply to {record.repo_path}")
    (job.folder / "patch.diff").write_bytes(as_bytes(job.patch))
    gold = partial(_read, workspace, record.patch)
    try:
        fix = await workspace.read_patch(as_bytes(job.patch))
    except PatchError as error:
        if await gold() is None:
            raise Ungraded(f"its own `patch` does not apply either to {record.repo_path}") from None
        return Grade(outcome="PATCH_DID_NOT_APPLY", detail=str(error))
    trial = await run_tests(workspace, record, {**fix, **tests}, job.timeout)
    (job.folder / TEST_OUTPUT).write_bytes(trial.log)
    # With nothing passing, the fault may be the machine's. The right fix tells.
    if not trial.passed and (right := await gold()):
        control = await run_tests(workspace, record, {**right, **tests}, job.timeout)
        if not control.passed:
            raise Ungraded(f"no test passes, even with its own `patch`: {job.folder / TEST_OUTPUT}")
    return verdict_from(
        tally(record.FAIL_TO_PASS, trial.passed),
        tally(record.PASS_TO_PASS, trial.passed),
        f"the tests ran past {job.timeout:g} s" if trial.timed_out else "",
    )


async def _read(workspace: Workspace, patch: str) -> Changes | None:
    try:
        return await workspace.read_patch(as_bytes(patch))
    except PatchError:
        return None


def _pytest(lines: Iterable[str]) -> _Verdicts:
    for line in lines:
        if found := _PYTEST_SUMMARY.fullmatch(line):
            if found[1] == "PASSED":
                yield found[2], True
            else:
                # A message follows " - ", which a parameter in the name may hold too.
                ends = [dash.start() for dash in re.finditer(" - ", found[2][:1000])]
                yield from ((found[2][:end], False) for end in [*ends, None])
        elif len(line) < 1000 and (found := _PYTEST_VERBOSE.fullmatch(line)):
            yield found[1], found[2] == "PASSED"


def _unittest(lines: Iterable[str]) -> _Verdicts:
    # A docstring, or whatever the test prints, comes between its name and its result.
    running = None
    for line in lines:
        if found := _UNITTEST_NAME.match(line):
            running = found[0]
        result = line.rpartition("... ")[2]
        if running and result in ("ok", "FAIL", "ERROR"):
            yield running, result == "ok"
            running = None


def _go(lines: Iterable[str]) -> _Verdicts:
    return ((found[2], found[1] == "PASS") for found in map(_GO_RESULT.fullmatch, lines) if found)


def _cargo(lines: Iterable[str]) -> _Verdicts:
    for found in filter(None, map(_CARGO_RESULT.fullmatch, lines)):
        # A doctest's name has its line number, which any patch may move.
        yield re.sub(r" \(line \d+\)", "", found[1]), found[2] == "ok"


def _tap(lines: Iterable[str]) -> _Verdicts:
    for found in filter(None, map(_TAP_RESULT.fullmatch, lines)):
        name, _, directive = found[2].partition(" # ")
        if not directive.upper().startswith(("SKIP", "TODO")):
            yield name, found[1] == "ok"


PARSERS: Mapping[str, Callable[[Iterable[str]], _Verdicts]] = {
    "pytest": _pytest,
    "unittest": _unittest,
    "go": _go,
    "cargo": _cargo,
    "tap": _tap,
}


def passed_tests(log_format: str, log: str) -> set[str]:
    """A test that also failed, say in its teardown, has not passed. Nor has a skipped one."""
    lines = (line.rstrip("\r") for line in _COLOUR.sub("", log).split("\n"))
    results = set(PARSERS[log_format](lines))
    return {name for name, passed in results if passed and (name, False) not in results}
