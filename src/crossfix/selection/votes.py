"""The matrix as bit sets: one bit for each test that has a vote, and one for each of its cases."""

from collections import defaultdict
from dataclasses import dataclass
from functools import reduce
from operator import or_
from statistics import fmean

from crossfix.config.selection import SelectionConfig
from crossfix.core.task import TestKind
from crossfix.runs.matrix import PROJECT, REFEREE_AUTHOR, USER, Matrix, MatrixTest, Patch
from crossfix.selection.similarity import similarity


def ignored(matrix: Matrix, config: SelectionConfig) -> dict[int, str]:
    """The tests without a vote, by index, each with the reason."""
    kinds = defaultdict(set)
    for test in matrix.tests:
        kinds[test.author].add(test.kind)
    reasons = {}
    for index, test in enumerate(matrix.tests):
        from_candidate = test.author not in (USER, PROJECT, REFEREE_AUTHOR)
        if test.problem and (config.validate_tests or not from_candidate):
            reasons[index] = test.problem
        elif config.require_both_kinds and from_candidate and len(kinds[test.author]) < 2:
            reasons[index] = "its suite has only one kind of test"
    return reasons


def _as_bits(flags: list[bool]) -> int:
    return int("".join(["1" if flag else "0" for flag in reversed(flags)]), 2)


@dataclass(frozen=True)
class Row:
    """What is known of one patch. A bit in neither set has not been run."""

    patch: Patch
    passed: int
    failed: int


class Votes:
    """Which tests vote under some settings, and what is known of each distinct patch."""

    def __init__(self, matrix: Matrix, config: SelectionConfig) -> None:
        self.matrix = matrix
        self.config = config
        self.ignored = ignored(matrix, config)
        self.bits: dict[int, int] = {}
        """Of each voting test, by its index. The lowest is the script's own verdict."""
        self.suites: dict[TestKind, dict[str, int]] = {"bug": {}, "regression": {}}
        """The bits of each kind, by author."""
        width = 0
        for index, test in enumerate(matrix.tests):
            # The paper's rules rank without the project's tests.
            if index not in self.ignored and (test.author != PROJECT or config.rule == "agreement"):
                width = self._admit(index, test, width)
        self.user = self.written_by(USER)
        self.referee = self.written_by(REFEREE_AUTHOR)
        self.project = self.written_by(PROJECT)
        for suites in self.suites.values():
            suites.pop(REFEREE_AUTHOR, None)
            suites.pop(PROJECT, None)
        self._bug = reduce(or_, self.suites["bug"].values(), 0)
        self.all = ((1 << width) - 1) & ~self.referee
        """The referee only orders ties, so its tests are not among these."""
        self.rows = [self._row(patch) for patch in matrix.patches()]
        """In the order that settles a tie."""
        agreeing = config.rule == "agreement"
        self.similarity = similarity(matrix.candidates) if agreeing and config.similarity else {}
        # A case that another fix keeps passing does not assert the bug.
        self._sets_aside = {each.name: each.sets_aside * agreeing for each in matrix.candidates}
        self.rows.sort(key=self.tie_breaks)
        self.attained = reduce(or_, (row.passed for row in self.rows), 0) & self.all
        """Passed by some patch. A test that no patch passes cannot tell them apart."""

    def _cases(self, test: MatrixTest) -> dict[str, TestKind]:
        return test.cases if self.config.count_cases else {}

    def _admit(self, index: int, test: MatrixTest, start: int) -> int:
        kinds = [test.kind, *self._cases(test).values()]
        self.bits[index] = ((1 << len(kinds)) - 1) << start
        for kind, suites in self.suites.items():
            if bits := _as_bits([each == kind for each in kinds]) << start:
                suites[test.author] = suites.get(test.author, 0) | bits
        return start + len(kinds)

    def _row(self, patch: Patch) -> Row:
        known = failed = 0
        for index, bits in self.bits.items():
            if (name := patch.tested_as(self.matrix.tests[index])) is not None:
                known |= bits
                failed |= self._failed(index, name)
        return Row(patch, known & ~failed, failed)

    def _failed(self, index: int, name: str) -> int:
        test, bits = self.matrix.tests[index], self.bits[index]
        cases = self._cases(test)
        if missed := cases.keys() & test.missed.get(name, ()):
            lowest = bits & -bits
            return _as_bits([True, *(case in missed for case in cases)]) * lowest
        return 0 if test.after[name] == "pass" else bits

    def written_by(self, author: str) -> int:
        return self.suites["bug"].get(author, 0) | self.suites["regression"].get(author, 0)

    def tie_breaks(self, row: Row) -> tuple[int, float, int]:
        """Lower is better."""
        sets_aside = max(self._sets_aside[name] for name in row.patch.names)
        return sets_aside, -self.similarity.get(row.patch.name, 0), row.patch.size

    def tier(self, passed: int) -> tuple[int, ...]:
        """What counts before any score: the user's tests, fixing anything, the project's tests."""
        user = (passed & self.user).bit_count()
        if self.config.rule != "agreement":
            return (user,)
        return user, bool(passed & self._bug), (passed & self.project).bit_count()

    def rates(self, kind: TestKind, passed: int) -> dict[str, float]:
        """The share of each author's tests of a kind, so that every author weighs the same."""
        return {
            author: (passed & bits).bit_count() / bits.bit_count()
            for author, bits in self.suites[kind].items()
        }

    def merit(self, passed: int) -> float:
        """How much is fixed, times how much is kept. Fixing nothing is worth nothing.

        One imagined suite that every patch passes keeps a lone wrong regression test from
        taking all of a patch's merit.
        """
        fixed, kept = self.rates("bug", passed), self.rates("regression", passed)
        return fmean(fixed.values() or [1]) * fmean([1, *kept.values()])
