"""Running one test on one patch, at most once."""

import asyncio
import os
import shlex
from collections import defaultdict
from pathlib import Path
from typing import Literal
from uuid import uuid4
from weakref import WeakKeyDictionary

from pydantic import BaseModel

from crossfix.core.files import remove, write_atomically
from crossfix.core.text import printable
from crossfix.testing.junit import CaseOutcome, read_cases
from crossfix.testing.suite import Test
from crossfix.workspace import Workspace
from crossfix.workspace.changes import Changes, digest
from crossfix.workspace.share import write_share
from crossfix.workspace.split import combine

_SLOTS: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()
"""Shared by all runs in a process: an overloaded machine would time tests out."""


def parallel_tests() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(2, cores or 2)


class Execution(BaseModel):
    outcome: Literal["pass", "fail", "timeout"]
    """By the exit code alone."""
    exit_code: int | None = None
    cases: dict[str, CaseOutcome] = {}
    seconds: float
    log: str
    """Relative to the run's folder."""


class Judge:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self._run, self._config = workspace, workspace.run, workspace.config
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._slots = _SLOTS.setdefault(
            asyncio.get_running_loop(), asyncio.Semaphore(parallel_tests())
        )

    def known(self, test: Test, fix: Changes, attempt: int = 0) -> Execution | None:
        """The stored result, if there is one."""
        stored = self._stem(test, fix, attempt).with_suffix(".json")
        return Execution.model_validate_json(stored.read_bytes()) if stored.exists() else None

    async def run(self, test: Test, fix: Changes, attempt: int = 0) -> Execution:
        """An empty `fix` is the starting tree. Another `attempt` runs the test again."""
        stem = self._stem(test, fix, attempt)
        async with self._locks[stem.name]:
            if known := self.known(test, fix, attempt):
                return known
            async with self._slots:
                execution = await self._execute(test, fix, stem.with_suffix(".log"))
            write_atomically(stem.with_suffix(".json"), execution.model_dump_json())
            return execution

    def output(self, execution: Execution) -> str:
        return printable((self._run.path / execution.log).read_bytes().decode(errors="replace"))

    def _stem(self, test: Test, fix: Changes, attempt: int) -> Path:
        return self._run.test_runs / f"{test.key}-{digest(fix) if fix else 'start'}-{attempt}"

    async def _execute(self, test: Test, fix: Changes, log: Path) -> Execution:
        await self.workspace.ready()
        scratch = self._run.work / "throwaway" / uuid4().hex
        folders = {"SHARE": scratch / "share", "JUNIT_DIR": scratch / "junit"}
        await asyncio.to_thread(write_share, test.share, folders["SHARE"])
        folders["JUNIT_DIR"].mkdir()
        changes = combine(fix, test.test_changes)
        async with self.workspace.throwaway(changes, writable=folders) as session:
            command = f'bash "$SHARE"/{shlex.quote(test.path)}'
            result = await session.run(command, self._config.sandbox.command_timeout)
        cases = await asyncio.to_thread(read_cases, folders["JUNIT_DIR"])
        await asyncio.to_thread(remove, scratch)
        log.parent.mkdir(exist_ok=True)
        write_atomically(log, result.output)
        timed_out, passed = result.exit_code is None, result.exit_code == 0
        return Execution(
            outcome="timeout" if timed_out else "pass" if passed else "fail",
            exit_code=result.exit_code,
            cases=cases,
            seconds=result.seconds,
            log=str(log.relative_to(self._run.path)),
        )
