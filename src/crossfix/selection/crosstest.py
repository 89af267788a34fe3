"""Fills the matrix by running what the planner asks for, and repeats what the result rests on."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from hashlib import sha256
from textwrap import shorten

from crossfix.config.selection import SelectionConfig
from crossfix.core.concurrency import gather
from crossfix.core.text import printable
from crossfix.runs.matrix import BEFORE, USER, Matrix, MatrixCandidate, MatrixTest, Outcome, Patch
from crossfix.selection.planner import Cell, deciding, plan
from crossfix.selection.ranking import ties
from crossfix.selection.votes import Votes
from crossfix.testing import Baseline, Candidate, Execution, Judge, Test, baseline
from crossfix.testing.judge import parallel_tests
from crossfix.workspace.changes import Changes

COMMAND_CHARS = 120


def _entry(candidate: Candidate) -> MatrixCandidate:
    excluded = None
    if candidate.fix is None:
        excluded = f"its patch {candidate.problem or 'does not apply'}"
    elif not candidate.fix:
        only_tests = candidate.suite.test_changes
        excluded = "its patch changes only tests" if only_tests else "its patch is empty"
    return MatrixCandidate(
        name=candidate.name,
        patch_hash=candidate.digest,
        patch_bytes=len(candidate.patch),
        excluded=excluded,
    )


def _name(test: Test) -> str:
    if test.author != USER:
        return test.name
    return shorten(printable(test.script.decode(errors="replace")), COMMAND_CHARS)


class CrossTest:
    """Every result is kept by the judge, so a second wave or a resumed run repeats nothing."""

    def __init__(
        self, judge: Judge, config: SelectionConfig, candidates: Sequence[Candidate]
    ) -> None:
        self._judge, self._config = judge, config
        self._fixes = {candidate.name: candidate.fix or {} for candidate in candidates}
        self._tests: list[Test] = []
        self._identical: dict[str, list[int]] = defaultdict(list)
        self._before: dict[int, Baseline] = {}
        self._after: dict[int, dict[Patch, Execution]] = defaultdict(dict)
        self.matrix = Matrix(candidates=[_entry(candidate) for candidate in candidates])
        self._patches = self.matrix.patches()

    @property
    def votes(self) -> Votes:
        return Votes(self.matrix, self._config)

    async def add(self, tests: Sequence[Test]) -> range:
        """Returns their indexes in the matrix."""
        first = len(self._tests)
        tests = [self._keyed(test) for test in tests]
        await gather(baseline(self._judge, test) for test in tests if not test.kind)
        for index, test in enumerate(tests, first):
            kind = test.kind or (await baseline(self._judge, test)).kind
            self._tests.append(test)
            self._identical[test.key].append(index)
            self.matrix.tests.append(
                MatrixTest(author=test.author, kind=kind, name=_name(test), key=test.key)
            )
            for patch in (None, *self._patches):
                if known := self._judge.known(test, self._fix(patch)):
                    self._record(Cell(index, patch), known)
        return range(first, len(self._tests))

    async def settle(self, *, whole_tie: bool = False) -> None:
        """Until the winner is sure, and its status. An unstable test reopens both."""
        while self._patches:
            await self._fill(whole_tie)
            votes = self.votes
            winner = ties(votes)[0][0].row.patch
            telling = deciding(votes) if self._config.validate_tests else []
            await gather([self._confirm(telling), self._verify_a_twin(winner)])
            if self.votes.ignored == votes.ignored:
                return

    async def verify(self, name: str, patch: Patch) -> bool:
        """Run and repeat a candidate's own tests and the user's."""
        required = self.matrix.required(name)
        await gather(self._run(Cell(index, None)) for index in required)
        valid = [index for index, test in required.items() if test.valid]
        await self._confirm(Cell(index, tree) for index in valid for tree in (None, patch))
        return self.matrix.doubt(name, patch) is None

    async def _verify_a_twin(self, patch: Patch) -> None:
        for name in patch.names:
            if await self.verify(name, patch):
                return

    async def _fill(self, whole_tie: bool) -> None:
        """Keeps the cores busy, and plans anew as soon as a failure may change what is needed."""
        running: dict[tuple[str, Patch | None], asyncio.Task[bool]] = {}
        waiting: deque[Cell] = deque()
        try:
            while True:
                waiting = waiting or deque(plan(self.votes, whole_tie=whole_tie))
                while waiting and len(running) < parallel_tests():
                    cell = waiting.popleft()
                    if (work := (self._tests[cell.test].key, cell.patch)) not in running:
                        running[work] = asyncio.create_task(self._run(cell))
                if not running:
                    return
                await asyncio.wait(running.values(), return_when=asyncio.FIRST_COMPLETED)
                for work in [work for work, task in running.items() if task.done()]:
                    if running.pop(work).result() and self._config.lazy:
                        waiting.clear()
        finally:
            for task in running.values():
                task.cancel()
            await asyncio.gather(*running.values(), return_exceptions=True)

    async def _run(self, cell: Cell) -> bool:
        """Returns whether a patch failed."""
        test = self._tests[cell.test]
        execution = await self._judge.run(test, self._fix(cell.patch))
        for index in self._identical[test.key]:
            self._record(Cell(index, cell.patch), execution)
        return bool(cell.patch and not self.matrix.tests[cell.test].passed_by(cell.patch))

    async def _confirm(self, cells: Iterable[Cell]) -> None:
        async def confirm(cell: Cell) -> None:
            await self._run(cell)
            test, entry = self._tests[cell.test], self.matrix.tests[cell.test]
            timed_out = cell.patch and entry.after[cell.patch.name] == "timeout"
            for attempt in range(0 if timed_out else self._config.repeats):
                await self._judge.run(test, self._fix(cell.patch), attempt + 1)
            await self._run(cell)

        await gather(confirm(cell) for cell in cells)

    def _keyed(self, test: Test) -> Test:
        if self._config.run_identical_once:
            return test
        owner = sha256(ascii((test.author, test.path)).encode()).hexdigest()[:8]
        return replace(test, key=f"{test.key}_{owner}")

    def _fix(self, patch: Patch | None) -> Changes:
        return self._fixes[patch.name] if patch else {}

    def _record(self, cell: Cell, execution: Execution) -> None:
        index, patch = cell
        if patch:
            self._after[index][patch] = execution
            self._record_after(index, patch)
            return
        entry = self.matrix.tests[index]
        before = self._before[index] = Baseline(entry.kind, execution)
        entry.before, entry.cases = self._outcome_before(before), before.cases
        entry.logs[BEFORE] = execution.log
        entry.unstable |= any(
            Baseline(entry.kind, again).valid != before.valid for again in self._repeats(cell)
        )
        for tested in self._after[index]:
            self._record_after(index, tested)

    def _outcome_before(self, before: Baseline) -> Outcome:
        if not self._config.count_cases or before.before.outcome == "timeout":
            return before.before.outcome
        return "pass" if before.valid == (before.kind == "regression") else "fail"

    def _record_after(self, index: int, patch: Patch) -> None:
        entry, after = self.matrix.tests[index], self._after[index][patch]
        outcome, missed = after.outcome, []
        if before := self._before.get(index):
            met = before.met_by(after)
            repeats = self._repeats(Cell(index, patch))
            entry.unstable |= any(before.met_by(again) != met for again in repeats)
            if not met and outcome != "timeout":
                not_passed = [case for case, result in after.cases.items() if result != "pass"]
                missed = before.missed(after) or not_passed
            if self._config.count_cases and outcome != "timeout":
                outcome = "pass" if met else "fail"
        for name in patch.names:
            entry.after[name], entry.logs[name] = outcome, after.log
            if missed:
                entry.missed[name] = missed

    def _repeats(self, cell: Cell) -> list[Execution]:
        """Those that have been run, here or by a candidate's gates."""
        test, fix = self._tests[cell.test], self._fix(cell.patch)
        attempts = range(1, self._config.repeats + 1)
        return [again for n in attempts if (again := self._judge.known(test, fix, n))]
