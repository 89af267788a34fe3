"""The project's own tests, as the starting tree has them, run on a patch within a time budget."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil

from crossfix.core.concurrency import gather
from crossfix.languages import find_runners, language_of
from crossfix.languages.base import Runner
from crossfix.runs.matrix import OWN_TESTS, PROJECT, ProjectRun
from crossfix.testing.changed import changed_files
from crossfix.testing.judge import Judge
from crossfix.testing.relevance import by_relevance
from crossfix.testing.suite import Test, command_test
from crossfix.testing.verdicts import Baseline, SetAside, Verdict, baseline, verdict
from crossfix.workspace.changes import Changes, digest

SMALL_SUITE_BYTES = 40_000
"""Of test code. Less is run in one go."""
BATCH_BYTES = (1, 100_000, 400_000, 5_000_000)
"""In each run of a larger suite. The likeliest file goes alone, for an early failure."""
COMPILED_BATCH_BYTES = (400_000, 5_000_000)
"""Each run may compile the project again, so there are fewer."""
MODEST_SUITE_BYTES, MODEST_BUDGETS = 600_000, 6
"""A suite that may well run whole is given longer, so that a busy machine does not cut it short."""
MOST_BATCH_FILES = 500
FIRST_BUDGETS = 4
"""For a runner's first batch, unless it has to compile: the likeliest tests are worth the wait."""
SHORTEST_RUN = 2
"""Seconds. With less left, no batch is begun."""
SLOWER = 3
"""A patch may make tests take this many times their limit before that counts as a hang."""


@dataclass(frozen=True)
class Batch:
    runner: Runner
    files: Sequence[str]

    def test(self, seconds: float, test_changes: Changes = {}) -> Test:
        test = command_test(PROJECT, "regression", self.runner.command(self.files), test_changes)
        return replace(test, name=OWN_TESTS, seconds=ceil(seconds))


@dataclass
class ProjectResult:
    """The project's tests on one patch. It ends at the first batch that the patch fails."""

    batches: list[tuple[Batch, Verdict]] = field(default_factory=list)
    """Those that show anything, most relevant first."""
    left: int = 0
    broken: int = 0

    @property
    def verdicts(self) -> list[Verdict]:
        return [found for _, found in self.batches]

    @property
    def failure(self) -> Verdict | None:
        return next((found for found in self.verdicts if found.failed), None)

    @property
    def coverage(self) -> ProjectRun:
        cut = [
            b
            for b, v in self.batches
            if "timeout" in (v.baseline.before.outcome, v.runs[0].outcome)
        ]
        return ProjectRun(
            commands=list(dict.fromkeys(batch.runner.usage for batch, _ in self.batches)),
            cases=len(
                {
                    case
                    for v in self.verdicts
                    for case in v.baseline.cases
                    if case in v.runs[0].cases
                }
            ),
            files=sum(bool(language_of(path)) for batch, _ in self.batches for path in batch.files),
            cut_short=sum(len(batch.files) for batch in cut),
            left=self.left,
            broken=self.broken,
        )


class ProjectTests:
    """A neutral author. Cases that fail or flake on the starting tree have no vote."""

    def __init__(self, judge: Judge) -> None:
        self._judge, self._workspace = judge, judge.workspace
        self._budget = judge.workspace.config.project.test_seconds
        self._orders: dict[str, list[str]] = {}

    @cached_property
    def runners(self) -> list[Runner]:
        """Known once the workspace is ready."""
        return [runner for runner in find_runners(self._workspace.source) if runner.files]

    @cached_property
    def _stated(self) -> list[Batch]:
        """`project.test`, whole: for when no runner is found, or none works as it is found."""
        command = self._workspace.config.project.test
        if not command:
            return []
        return [Batch(Runner(command, command, (), lambda _: command, lambda _: False), ())]

    @cached_property
    def _texts(self) -> Mapping[str, bytes]:
        paths = (path for runner in self.runners for path in runner.files)
        return {path: self._workspace.source.read(path) for path in paths}

    def first_limit(self, batch: Batch) -> float:
        if _compiles(batch.runner):
            return self._workspace.config.sandbox.command_timeout
        return self._budget * FIRST_BUDGETS

    async def exist(self) -> bool:
        await self._workspace.ready()
        return bool(self._stated or await asyncio.to_thread(lambda: self.runners))

    async def sample(self) -> list[Baseline]:
        """Some that the issue points to, on the starting tree, until one of those is valid."""
        tried: list[Baseline] = []
        plans = await self._plans({})
        for batch in [*(batch for plan in plans for batch in plan[:2]), *self._stated]:
            tried.append(await baseline(self._judge, batch.test(self.first_limit(batch))))
            if tried[-1].valid:
                break
        return tried

    async def run(self, fix: Changes, set_aside: SetAside = {}) -> ProjectResult:
        result, plans = ProjectResult(), await self._plans(fix)
        modest = sum(map(len, self._texts.values())) <= MODEST_SUITE_BYTES
        seconds_left = self._budget * (MODEST_BUDGETS if modest else 1)
        for plan in plans:
            compiling = 0.0
            for number, batch in enumerate(plan):
                if result.failure or (seconds_left < SHORTEST_RUN and result.batches):
                    result.left += len(batch.files)
                    continue
                limit = (
                    compiling + (seconds_left if result.batches else self._budget)
                    if number
                    else self.first_limit(batch)
                )
                found = await self._try(batch, limit, fix, set_aside)
                seconds = found.baseline.before.seconds
                if not number and _compiles(batch.runner):
                    compiling = seconds
                seconds_left -= max(seconds - compiling, 0)
                if found.valid:
                    result.batches.append((batch, found))
                elif found.baseline.outcome == "timeout":
                    result.left += len(batch.files)
                else:
                    result.broken += len(batch.files)
        for batch in [] if result.batches else self._stated:
            found = await self._try(batch, self.first_limit(batch), fix, set_aside)
            result.batches += [(batch, found)] * found.valid
        if not result.failure:
            planned = sum(len(batch.files) for plan in plans for batch in plan)
            result.left += len(self._texts) - planned
        return result

    def batches_of(self, paths: Sequence[str]) -> list[Batch]:
        """For those of the paths, new or not, that a runner can be given."""
        batches, waiting = [], list(paths)
        for runner in self.runners:
            if files := list(filter(runner.takes, waiting))[:MOST_BATCH_FILES]:
                batches.append(Batch(runner, files))
                waiting = [path for path in waiting if path not in files]
        return batches

    async def _try(self, batch: Batch, limit: float, fix: Changes, set_aside: SetAside) -> Verdict:
        test = batch.test(limit)
        before, after = await gather(self._judge.run(test, tree) for tree in ({}, fix))
        if after.outcome == "timeout" and before.outcome != "timeout":
            test = batch.test(limit * SLOWER if before.seconds * SLOWER > limit else limit)
        return await verdict(self._judge, test, fix, set_aside)

    async def _plans(self, fix: Changes) -> list[list[Batch]]:
        """Each runner's batches; first the runner with the most relevant file."""
        if not await self.exist():
            return []
        if (key := digest(fix)) not in self._orders:
            changed, issue = changed_files(self._workspace.source, fix), self._workspace.task.issue
            ranked = await asyncio.to_thread(lambda: by_relevance(self._texts, changed, issue))
            self._orders[key] = ranked
        place = {path: number for number, path in enumerate(self._orders[key])}
        runners = sorted(self.runners, key=lambda runner: min(map(place.__getitem__, runner.files)))
        return [
            list(self._cut(runner, sorted(runner.files, key=place.__getitem__)))
            for runner in runners
        ]

    def _cut(self, runner: Runner, files: list[str]) -> Iterator[Batch]:
        small = sum(len(self._texts[path]) for path in files) <= SMALL_SUITE_BYTES
        sizes = COMPILED_BATCH_BYTES if small or _compiles(runner) else BATCH_BYTES
        for most_bytes in sizes:
            size, taken = 0, 0
            while taken < min(len(files), MOST_BATCH_FILES) and size < most_bytes:
                size += len(self._texts[files[taken]])
                taken += 1
            if taken:
                # The first runs whole, and one order lets patches share the starting tree's result.
                batch = files[:taken]
                yield Batch(runner, sorted(batch) if most_bytes == sizes[0] else batch)
            files = files[taken:]


def _compiles(runner: Runner) -> bool:
    language = language_of(runner.files[0]) if runner.files else None
    return not (language and language.grammar and language.grammar.runs_on_load)
