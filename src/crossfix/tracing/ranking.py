"""`suspects`: ranks functions by Ochiai, then by what else points at them.

One failing test gives hundreds of functions the same Ochiai score, so four signs multiply it:
the report names the function, shares words with it, the failure came through it, or the test
calls it almost directly.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePosixPath

from crossfix.core.text import counted
from crossfix.tracing import wording
from crossfix.tracing.project import SourceFiles
from crossfix.tracing.records import Coverage, Recording

Function = tuple[str, str]
"""File and name."""
NAMED, SHARED_WORDS, IN_FAILURE, NEAR_TEST = 1.0, 1.5, 1.0, 0.4
TEST_UTILITY = 0.25
_TEST_UTILITY = re.compile(r"(^|/)(test|_?testing)(/|\.py)|[ .]_?assert")
"""A library's own assertions run in the failing test alone, and are seldom at fault."""
SHOWN_RANGES = 4


@dataclass
class Case:
    name: str
    failed: bool
    lines: dict[Function, set[int]] = field(default_factory=dict)
    depths: dict[Function, int] = field(default_factory=dict)
    failure: list[Function] = field(default_factory=list)
    """Innermost first."""


@dataclass(frozen=True)
class Suspect:
    file: str
    function: str
    lines: list[int]
    """Those with its highest Ochiai score."""
    ochiai: float
    score: float
    failing: int
    passing: int
    """How many tests ran those lines."""
    signs: list[str]


def cases_of(recording: Recording, project: SourceFiles) -> list[Case]:
    """Where no test case accounts for the exit code, the whole command is one."""

    @cache
    def source(path: str) -> str | None:
        file = project.locate(path)
        return file if file and not project.is_test(file) else None

    records = [record for found in recording.each(Coverage) for record in found]
    outcomes = {record.case: record.outcome for record in records if record.outcome}
    if recording.exit_code and "fail" not in outcomes.values():
        outcomes[""] = "fail"
    elif not outcomes:
        outcomes[""] = "pass"
    cases = {name: Case(name, end == "fail") for name, end in outcomes.items() if end != "skip"}
    for record in records:
        if not (case := cases.get(record.case)):
            continue
        for path, functions in record.lines.items():
            for name, lines in functions.items():
                if (file := source(path)) and lines and not name.startswith("<"):
                    case.lines.setdefault((file, name), set()).update(lines)
                    case.depths[file, name] = record.depths.get(path, {}).get(name, 99)
        for path, line, name in record.failure:
            if file := source(path):
                case.failure.append((file, name))
                case.lines.setdefault((file, name), set()).add(line)
    return [case for case in cases.values() if case.lines]


def _words(text: str) -> set[str]:
    parts = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", text)
    return {re.sub(r"(ing|ed|es|s|e)$", "", part.lower()) for part in parts if len(part) > 2}


def _overlaps(functions: Iterable[Function], text: str) -> dict[Function, float]:
    """From 0 to 1. A word counts for more, the fewer of the functions have it."""
    words = {each: _words(f"{PurePosixPath(each[0]).stem} {each[1]}") for each in functions}
    spread = Counter(word for found in words.values() for word in found)
    said = _words(text)
    weights = {
        function: sum(math.log(len(words) / spread[word]) for word in found & said)
        / math.sqrt(len(found) or 1)
        for function, found in words.items()
    }
    most = max(weights.values(), default=0) or 1
    return {function: weight / most for function, weight in weights.items()}


def _used_as_code(issue: str) -> set[str]:
    """Names that are quoted, called, dotted or compound: `build` in a sentence is only a word."""
    return set(re.findall(r"(?<=[`.])\w+|\b\w+(?=[`(])|\b(?=\w*(?:_|[a-z][A-Z]))\w+", issue))


def _is_named(function: str, identifiers: set[str]) -> bool:
    """A constructor or an operator goes by its class's name."""
    *owners, name = function.split(".")
    return (owners[-1] if owners and name.startswith("__") else name) in identifiers


def rank(cases: Sequence[Case], issue: str = "") -> list[Suspect]:
    failing = [case for case in cases if case.failed]
    failed: dict[Function, Counter[int]] = defaultdict(Counter)
    passed: dict[Function, Counter[int]] = defaultdict(Counter)
    for case in cases:
        for function, lines in case.lines.items():
            (failed if case.failed else passed)[function].update(lines)
    overlaps = _overlaps(failed, " ".join([issue, *(case.name for case in failing)]))
    identifiers = _used_as_code(issue)
    suspects = []
    for function, runs in failed.items():
        others = passed[function]
        ochiai = {
            line: count / math.sqrt(len(failing) * (count + others[line]))
            for line, count in runs.items()
        }
        best = max(ochiai.values())
        worst = sorted(line for line, score in ochiai.items() if score == best)
        signs = []
        weight = 1 + SHARED_WORDS * overlaps[function]
        weight += NEAR_TEST / (1 + min(case.depths.get(function, 99) for case in failing))
        if places := [case.failure.index(function) for case in failing if function in case.failure]:
            weight += IN_FAILURE / math.sqrt(1 + min(places))
            signs.append("in the traceback")
        if _is_named(function[1], identifiers):
            weight += NAMED
            signs.append("named in the issue")
        elif _TEST_UTILITY.search(" ".join(function)):
            weight *= TEST_UTILITY
        counts = runs[worst[0]], others[worst[0]]
        # The root softens Ochiai: a faulty line often runs in passing tests too.
        suspects.append(Suspect(*function, worst, best, math.sqrt(best) * weight, *counts, signs))
    return sorted(suspects, key=lambda suspect: (-suspect.score, suspect.file, suspect.function))


def _ranges(lines: Sequence[int]) -> str:
    ranges: list[list[int]] = []
    for line in lines:
        if ranges and line <= ranges[-1][1] + 2:
            ranges[-1][1] = line
        else:
            ranges.append([line, line])
    texts = [str(first) if first == last else f"{first}-{last}" for first, last in ranges]
    return ",".join(texts[:SHOWN_RANGES]) + ",..." * (len(texts) > SHOWN_RANGES)


def describe(suspects: Sequence[Suspect]) -> list[str]:
    rows: list[str] = []
    for number, suspect in enumerate(suspects, 1):
        place = f"{wording.short(suspect.file, 160)}:{_ranges(suspect.lines)}"
        tests = f"{suspect.failing:,} failing, {counted(suspect.passing, 'passing test')}"
        reasons = "; ".join([tests, *suspect.signs])
        row = f"{number}. {place} {wording.short(suspect.function, 80)} ({reasons})"
        if not wording.fits([*rows, row]):
            return [*rows, f"... left out: {counted(len(suspects) - len(rows), 'function')}"]
        rows.append(row)
    return rows
