"""One record for each language, and the questions that are asked of all of them."""

from pathlib import PurePosixPath

from crossfix.languages import c, go, javascript, jvm, others, python, rust
from crossfix.languages.base import CaseOutcome, LanguageRecord, Runner, SourceTree

RECORDS: tuple[LanguageRecord, ...] = tuple(
    record for module in (python, javascript, go, rust, jvm, c, others) for record in module.RECORDS
)
_BY_SUFFIX = {suffix: record for record in RECORDS for suffix in record.suffixes}
CASE_REPORTING = ""
"""Bash that comes before every test script, so that a runner which it calls names its cases."""


def language_of(path: str) -> LanguageRecord | None:
    return _BY_SUFFIX.get(PurePosixPath(path).suffix.lower())


def find_runners(tree: SourceTree) -> list[Runner]:
    """The main language's first. No two run the same file."""
    return []


def find_build(tree: SourceTree) -> str | None:
    """What must run before a test for it to see the source, where its runner does not do that."""
    return None


def read_cases(output: str) -> dict[str, CaseOutcome]:
    """The cases that any known runner reported in what a test printed."""
    return {}


def missing_names(output: str) -> set[str]:
    """The names that a failing test did not find, if it shows no other kind of failure."""
    return set()
