"""Puts the ranking into words: the reason for the winner, and the evidence behind it."""

from collections.abc import Iterator

from crossfix.core.text import counted, some
from crossfix.runs.matrix import REFEREE_AUTHOR, USER, MatrixTest
from crossfix.runs.selection import Ruling, Selection, Standing, Strength
from crossfix.selection.ranking import Place, support, ties, twins_in_order
from crossfix.selection.votes import Row, Votes

NAMED = 3
"""Tests named in one line of evidence; the rest are counted."""
STRENGTHS = {
    "strong": "strong: it passes every test, among them a bug test that its author did not write",
    "moderate": "moderate: it is verified, and no other patch passes a test that it fails",
    "weak": "weak: it passes a bug test, but is not verified or fails a test that may be right",
    "none": "absent: no test shows that it fixes anything",
}
RULINGS = {
    "separated": "wrote a test that separates them",
    "alike": "found them alike",
    "all_fail": "wrote a test that they all fail",
    "undecided": "did not decide",
}


def explain(votes: Votes, executions: int, ruling: Ruling | None = None) -> Selection:
    groups = ties(votes)
    tests = votes.matrix.tests
    selection = Selection(
        winner=None,
        reason="No candidate has a fix that applies.",
        rule=votes.config.rule,
        executions=executions,
        candidates=list(_standings(votes, groups)),
        ignored_tests={tests[index].label: why for index, why in votes.ignored.items()},
        referee=ruling,
    )
    if groups:
        winner = _Winner(votes, groups)
        selection.winner = winner.name
        selection.verified = winner.doubt is None
        selection.reason = f"Candidate {winner.name} {winner.reason()}."
        selection.strength = winner.strength()
        selection.evidence = [
            f"The evidence is {STRENGTHS[selection.strength]}.",
            *winner.evidence(),
        ]
    selection.evidence += _notes(selection)
    return selection


def _standings(votes: Votes, groups: list[list[Place]]) -> Iterator[Standing]:
    ranked = [
        (name, place)
        for group in groups
        for place in group
        for name in twins_in_order(votes.matrix, place.row)
    ]
    first_twin: dict[Row, str] = {}
    voting = [bits for bits in votes.bits.values() if bits & votes.all]
    for position, (name, place) in enumerate(ranked, 1):
        row = place.row
        failed = sum(bool(bits & row.failed) for bits in voting)
        not_run = sum(not bits & (row.passed | row.failed) for bits in voting)
        yield Standing(
            name=name,
            rank=position,
            score=round(place.score, 6),
            duplicate_of=first_twin.get(row),
            patch_bytes=row.patch.size,
            passed=len(voting) - failed - not_run,
            failed=failed,
            not_run=not_run,
        )
        first_twin.setdefault(row, name)
    for candidate in votes.matrix.candidates:
        if not candidate.eligible:
            yield Standing(name=candidate.name, excluded=candidate.excluded or "it has no fix")


def _notes(selection: Selection) -> Iterator[str]:
    if ruling := selection.referee:
        yield f"The referee compared {', '.join(ruling.patches)} and {RULINGS[ruling.verdict]}."
    if ignored := [f"{label} ({why})" for label, why in selection.ignored_tests.items()]:
        yield f"No vote for {some(ignored, NAMED)}."
    for standing in selection.candidates:
        if standing.excluded:
            yield f"Candidate {standing.name} is excluded: {standing.excluded.rstrip('.')}."


class _Winner:
    def __init__(self, votes: Votes, groups: list[list[Place]]) -> None:
        self.votes = votes
        self.place, *self.tied = groups[0]
        self.row = self.place.row
        self.name = twins_in_order(votes.matrix, self.row)[0]
        self.doubt = votes.matrix.doubt(self.name, self.row.patch)
        self.passed: list[MatrixTest] = []
        self.failed: list[MatrixTest] = []
        for index, bits in votes.bits.items():
            test = votes.matrix.tests[index]
            if test.author != REFEREE_AUTHOR:
                (self.failed if bits & ~self.row.passed else self.passed).append(test)
        self.unbeaten = not votes.attained & ~self.row.passed

    def reason(self) -> str:
        rule = self.votes.config.rule
        if len(self.votes.rows) == 1:
            return f"has the only distinct patch, and {self._record()}"
        if rule in ("order", "shortest"):
            return "came first" if rule == "order" else "has the shortest patch"
        if rule == "agreement" and not self.votes.all:
            return f"{self._tie_break()} of all; no valid test tells the patches apart"
        if rule == "agreement" and self.unbeaten:
            return f"{self._record()}, and {self._tie_break()} of those that do"
        score = f"has the best score{self._among()}, {self.place.score:.3f}"
        tie = f", and {self._tie_break()} of {len(self.tied) + 1} that tie" if self.tied else ""
        if rule != "agreement":
            return score + tie
        alike = support(self.votes)[self.row.passed & self.votes.all] - 1
        company = f", like {counted(alike, 'other candidate')}" if alike else ""
        return f"{score}{tie}: it {self._record()}{company}, and no patch passes them all"

    def _among(self) -> str:
        return " of those that do best on your tests" if self.votes.user else ""

    def _record(self) -> str:
        total = len(self.passed) + len(self.failed)
        noun = "valid test" if self.votes.config.validate_tests else "admitted test"
        if not total:
            return f"there is no {noun}"
        if not self.failed:
            few = {1: f"passes the one {noun}", 2: f"passes both {noun}s"}
            return few.get(total, f"passes all {total} {noun}s")
        if self.unbeaten and len(self.votes.rows) > 1 and self.passed:
            return f"passes every {noun} that any patch passes ({len(self.passed)} of {total})"
        return f"passes {len(self.passed)} of {counted(total, noun)}"

    def _tie_break(self) -> str:
        if any(self.row.passed & ~place.row.passed & self.votes.referee for place in self.tied):
            return "does best on the referee's tests"
        return "has the shortest patch"

    def strength(self) -> Strength:
        tests = self.votes.matrix.tests
        bug_tests = [test for test in tests if test.kind == "bug" and test.valid]
        witnesses = {test.author for test in bug_tests if test.passed_by(self.row.patch)}
        if not witnesses:
            return "none"
        if self.doubt or not self.unbeaten or self.row.failed & self.votes.referee:
            return "weak"
        independent = witnesses - {self.name}
        return "strong" if independent and not self.failed else "moderate"

    def evidence(self) -> Iterator[str]:
        if self.passed:
            bug = sum(test.kind == "bug" for test in self.passed)
            regression = len(self.passed) - bug
            authors = {test.author for test in self.passed}
            by = [counted(len(authors - {USER}), "candidate")] if authors - {USER} else []
            yield (
                f"It passes {counted(bug, 'bug test')} and {counted(regression, 'regression test')}"
                f", written by {' and '.join(by + ['you'] * (USER in authors))}."
            )
        if self.failed:
            yield f"It fails {some([test.label for test in self.failed], NAMED)}."
        if twins := [name for name in self.row.patch.names if name != self.name]:
            yield f"The same patch came from {some(twins)}."
        if self.doubt:
            yield f"It is not verified: {self.doubt}."
