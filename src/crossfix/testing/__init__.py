"""Candidates' tests, and running them on patches."""

from crossfix.testing.candidate import Candidate, load_candidate
from crossfix.testing.examiner import Examiner
from crossfix.testing.judge import Execution, Judge
from crossfix.testing.suite import USER, Suite, Test, build_suite, make_test, user_suite
from crossfix.testing.verdicts import Baseline, Verdict, baseline, check

__all__ = [
    "USER",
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
    "check",
    "load_candidate",
    "make_test",
    "user_suite",
]
