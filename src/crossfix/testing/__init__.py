"""The tests that count, and running one on a tree. `Examiner` is the way in."""

from crossfix.testing.candidate import Candidate, load_candidate
from crossfix.testing.examiner import Examiner
from crossfix.testing.judge import Execution, Judge
from crossfix.testing.suite import Suite, Test, build_suite, make_test
from crossfix.testing.verdicts import Baseline, Verdict, baseline, verdict

__all__ = [
    "Baseline",
    "Candidate",
    "Examiner",
    "Execution",
    "Judge",
    "Suite",
    "Test",
    "Verdict",
    "baseline",
    "build_suite",
    "load_candidate",
    "make_test",
    "verdict",
]
