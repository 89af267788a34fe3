"""The candidate whose patch is delivered, and what is known about it."""

from dataclasses import dataclass

from crossfix.core.errors import InputError
from crossfix.core.task import Task
from crossfix.repair.report import evidence_of
from crossfix.runs.folder import CandidateSummary, RunFolder


@dataclass(frozen=True)
class EvidenceRow:
    test: str
    before: str
    passed: bool


@dataclass(frozen=True)
class Chosen:
    run: RunFolder
    task: Task
    name: str
    diffs: list[bytes]
    """The fix, then the changes to test files."""
    summary: CandidateSummary
    doubt: str | None
    """Why it is not verified."""
    tests: list[EvidenceRow]
    """The valid tests that were run on it."""
    evidence: list[str]


def choose(run: RunFolder, candidate: str | None = None) -> Chosen:
    """By default the winner."""
    record = run.read()
    names = [folder.name for folder in run.candidates() if folder.patch.exists()]
    name = next((one for one in names if candidate in (one, one.lstrip("0"))), candidate)
    name = name or record.winner
    if name is None:
        unfinished = record.status in ("running", "interrupted")
        hint = " yet: let it end (`crossfix resume` if it stopped), or name a --candidate"
        raise InputError(f"the run {run.path} has no winning patch{hint if unfinished else ''}")
    if name != record.winner and name not in names:
        raise InputError(f"the run has no patch by {name}; it has {', '.join(names) or 'none'}")
    won = name == record.winner
    source = run if won else run.candidate(name)
    diffs = [path.read_bytes() for path in (source.patch, source.tests_diff) if path.exists()]
    if not any(diffs):
        raise InputError(f"candidate {name} changed nothing")
    doubt, tests = _standing(run, name)
    if won:
        doubt = None if record.status == "verified" else doubt or record.reason
    evidence = evidence_of(run, record) if won else []
    summary = record.candidates.get(name, CandidateSummary())
    # `select` may have had no issue, and it is the issue that tells one pull request from another.
    issue = record.task.issue or f"the patch chosen in {run.path.name}\n{record.started}"
    return Chosen(
        run,
        record.task.model_copy(update={"issue": issue}),
        name,
        diffs,
        summary,
        doubt,
        tests,
        evidence,
    )


def _standing(run: RunFolder, name: str) -> tuple[str | None, list[EvidenceRow]]:
    if not (matrix := run.read_matrix()):
        return "it was not cross-tested", []
    patch = next((patch for patch in matrix.patches() if name in patch.names), None)
    if patch is None:
        excluded = (one.excluded for one in matrix.candidates if one.name == name and one.excluded)
        return next(excluded, "it was not cross-tested"), []
    results = [
        EvidenceRow(test.label, str(test.before), test.passed_by(patch))
        for test in matrix.tests
        if test.valid and patch.tested_as(test)
    ]
    return "; ".join(matrix.doubts(name, patch)) or None, results
