"""The tests that one author wrote."""

import codecs
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from crossfix.core.task import TestKind
from crossfix.core.text import printable
from crossfix.runs.matrix import PROJECT, USER, label
from crossfix.workspace.changes import PLAIN, SYMLINK, Changes, File, digest

SET_ASIDE = "tests/retired/cases.tsv"
OTHER_CASES = "tests/retired/{}.cases"
"""Beside a bug script that runs whole files: the cases in them that are no part of that test."""
COMMAND_CHARS = 120
KINDS: tuple[TestKind, ...] = ("bug", "regression")
SCRIPT = re.compile(r"tests/(bug|regression)/[^/]+\.sh")
RETIRED = re.compile(r"tests/retired/([^/]+\.sh)\.reason")
REACHES_SHARE = re.compile(rb"SHARE|/share\b|BASH_SOURCE|\$\{?0")
"""By its variable, by the path that this stands for, or by the script's own place."""


@dataclass(frozen=True)
class Test:
    """A bash script, with all that it needs in order to run on any patch."""

    __test__ = False

    author: str
    kind: TestKind | None
    """None for a user's test whose result on the starting tree decides."""
    name: str
    path: str
    """Of its script, in `share`."""
    key: str
    """Equal for tests that must behave alike, whoever wrote them."""
    share: Mapping[str, File] = field(repr=False, compare=False)
    test_changes: Changes = field(repr=False, compare=False)
    seconds: float | None = None
    """Its time limit, if not that of any command. The cases that end within it count."""

    @property
    def script(self) -> bytes:
        return self.share[self.path].data

    @property
    def given(self) -> bool:
        """Whether it is the user's or the project's, and so is taken at its word."""
        return self.author in (USER, PROJECT)

    @property
    def own_name(self) -> str:
        """As its author knows it."""
        return f"{self.kind}/{self.name}"

    @property
    def label(self) -> str:
        return label(self.author, self.kind, self.name)

    def with_changes(self, test_changes: Changes) -> "Test":
        key = make_test(self.author, self.kind, self.path, self.share, test_changes).key
        return replace(self, key=key, test_changes=test_changes)

    @property
    def text(self) -> bytes:
        """All that its author wrote for it."""
        own = (
            self.share[path].data for path in _reachable(self.path, self.share, self.test_changes)
        )
        return b"\n".join([self.script, *own, *(f.data for f in self.test_changes.values() if f)])


@dataclass(frozen=True)
class Suite:
    """What one author wrote: scripts, their files, and changes to the repository's tests."""

    author: str
    tests: tuple[Test, ...] = ()
    share: Mapping[str, File] = field(default_factory=dict, repr=False)
    test_changes: Changes = field(default_factory=dict, repr=False)

    def of_kind(self, kind: TestKind) -> list[Test]:
        return [test for test in self.tests if test.kind == kind]

    @property
    def retired(self) -> dict[str, str]:
        """The tests that the author withdrew, each with the reason."""
        return {
            printable(match[1]): printable(file.data.decode(errors="replace")).strip()
            for path, file in self.share.items()
            if (match := RETIRED.fullmatch(path))
        }

    @property
    def set_aside(self) -> dict[str, str]:
        """The project's cases that the author says assert the bug, each with the reason."""
        file = self.share.get(SET_ASIDE)
        lines = printable(file.data.decode("utf-8-sig", "replace")).splitlines() if file else []
        rows = (line.partition("\t") for line in lines)
        return {case.strip(): why.strip() for case, _, why in rows if case.strip() and why.strip()}


def scripts_in(share: Mapping[str, File]) -> str:
    scripts = (file.data for path, file in share.items() if SCRIPT.fullmatch(path))
    return b"\n".join(scripts).decode(errors="replace")


def make_test(
    author: str, kind: TestKind | None, path: str, share: Mapping[str, File], test_changes: Changes
) -> Test:
    """Any script of `share` as a test."""
    inputs = {f"repo/{name}": file for name, file in test_changes.items()}
    inputs["script"] = File(PLAIN, share[path].data)
    inputs |= {f"share/{name}": share[name] for name in _reachable(path, share, test_changes)}
    name = printable(PurePosixPath(path).name)
    # A model's script with the same text as a given command is run more strictly.
    key = digest(inputs) + "g" * (author in (USER, PROJECT))
    return Test(author, kind, name, path, key, share, test_changes)


def _reachable(script: str, share: Mapping[str, File], test_changes: Changes) -> set[str]:
    """The files of `share` that a script may read. Notes and other tests count only if they are
    named, so that writing one does not make every result stale."""
    texts = [share[script].data, *(file.data for file in test_changes.values() if file)]
    if share[script].mode != SYMLINK and not any(map(REACHES_SHARE.search, texts)):
        return set()
    aside = {
        path
        for path in share
        if SCRIPT.fullmatch(path)
        or path.startswith("tests/retired/")
        or (path.endswith(".md") and "/" not in path)
    }
    reached = share.keys() - aside
    texts += [share[path].data for path in reached]
    while texts:
        text = texts.pop()
        for path in aside - reached:
            name = PurePosixPath(path)
            if os.fsencode(name.name) in text or os.fsencode(f"*{name.suffix}") in text:
                reached.add(path)
                texts.append(share[path].data)
    return reached


def _runnable(script: File) -> File:
    """Bash chokes on the BOM and the line endings of a script that was saved on Windows."""
    data = script.data.removeprefix(codecs.BOM_UTF8)
    from_windows = data.count(b"\n") == data.count(b"\r\n")
    return File(script.mode, data.replace(b"\r\n", b"\n") if from_windows else data)


def build_suite(author: str, share: Mapping[str, File], test_changes: Changes) -> Suite:
    share = {
        path: _runnable(file) if SCRIPT.fullmatch(path) else file for path, file in share.items()
    }
    tests = tuple(
        make_test(author, kind, path, share, test_changes)
        for kind in KINDS
        for path in sorted(share)
        if SCRIPT.fullmatch(path) and path.startswith(f"tests/{kind}/")
    )
    return Suite(author, tests, share, test_changes)


def command_test(
    author: str, kind: TestKind | None, command: str, test_changes: Changes = {}
) -> Test:
    """A command of the user's or the project's."""
    path = f"tests/{author}/test.sh"
    test = make_test(
        author, kind, path, {path: File(PLAIN, os.fsencode(f"{command}\n"))}, test_changes
    )
    words = " ".join(printable(command).split())
    name = words if len(words) <= COMMAND_CHARS else f"{words[: COMMAND_CHARS - 3]}..."
    return replace(test, name=name)
