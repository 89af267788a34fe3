"""The names of the tests that passed, read from what a test runner printed."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping

Results = Iterator[tuple[str, bool]]
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PYTEST_SUMMARY = re.compile(r"(PASSED|FAILED|ERROR) (.+)")
_PYTEST_VERBOSE = re.compile(r"(\S+::.+) (PASSED|FAILED|ERROR)(?: +\[ *\d+%\])?")
_UNITTEST_NAME = re.compile(r"\w+ \([\w.]+\)")
_GO_RESULT = re.compile(r"\s*--- (PASS|FAIL): (\S+) \(.*")
_CARGO_RESULT = re.compile(r"test (.+) \.\.\. (ok|FAILED)")
_TAP_RESULT = re.compile(r"\s*(ok|not ok) \d+ (?:- )?(.+)")


def _pytest(lines: Iterable[str]) -> Results:
    for line in lines:
        if found := _PYTEST_SUMMARY.fullmatch(line):
            if found[1] == "PASSED":
                yield found[2], True
            else:
                # A message follows " - ", which a parameter in the name may hold too.
                ends = [dash.start() for dash in re.finditer(" - ", found[2][:1000])]
                yield from ((found[2][:end], False) for end in [*ends, None])
        elif len(line) < 1000 and (found := _PYTEST_VERBOSE.fullmatch(line)):
            yield found[1], found[2] == "PASSED"


def _unittest(lines: Iterable[str]) -> Results:
    # A docstring, or whatever the test prints, comes between its name and its result.
    running = None
    for line in lines:
        if found := _UNITTEST_NAME.match(line):
            running = found[0]
        result = line.rpartition("... ")[2]
        if running and result in ("ok", "FAIL", "ERROR"):
            yield running, result == "ok"
            running = None


def _go(lines: Iterable[str]) -> Results:
    return ((found[2], found[1] == "PASS") for found in map(_GO_RESULT.fullmatch, lines) if found)


def _cargo(lines: Iterable[str]) -> Results:
    for found in filter(None, map(_CARGO_RESULT.fullmatch, lines)):
        # A doctest's name has its line number, which any patch may move.
        yield re.sub(r" \(line \d+\)", "", found[1]), found[2] == "ok"


def _tap(lines: Iterable[str]) -> Results:
    for found in filter(None, map(_TAP_RESULT.fullmatch, lines)):
        name, _, directive = found[2].partition(" # ")
        if not directive.upper().startswith(("SKIP", "TODO")):
            yield name, found[1] == "ok"


PARSERS: Mapping[str, Callable[[Iterable[str]], Results]] = {
    "pytest": _pytest,
    "unittest": _unittest,
    "go": _go,
    "cargo": _cargo,
    "tap": _tap,
}


def passed_tests(log_format: str, log: str) -> set[str]:
    """A test that also failed, say in its teardown, has not passed. Nor has a skipped one."""
    lines = (line.rstrip("\r") for line in _COLOUR.sub("", log).split("\n"))
    results = set(PARSERS[log_format](lines))
    return {name for name, passed in results if passed and (name, False) not in results}
