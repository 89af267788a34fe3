"""Sorting changes into the fix, the tests, and what belongs in neither."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath

from crossfix.config.schema import ProjectConfig
from crossfix.core.listing import Listing
from crossfix.languages import is_test_path, language_of, outline_for
from crossfix.languages.base import SourceTree
from crossfix.languages.parts import graft
from crossfix.workspace.changes import PLAIN, SYMLINK, Changes, File, Proposal

SCRATCH_NAME = re.compile(r"(try|tmp|scratch|repro|reproduce|reproduction)([_-]\w+|\d*)\.\w+")
CHECK_NAME = re.compile(
    r"(repro(duce[rd]?|duction)?|bug|issue|poc|mre|mwe|check|verify)([_-][\w-]+|\d*)\.\w+"
)
"""A file that was there already is a test if it has such a name, and a test runs it bare."""
NO_ARGUMENTS = r"[\"']?[ \t]*(?:$|[;&|>)]|2>)"
RUNS_A_FILE = (
    r"(?:\b(?:python[\d.]*|pytest|node|tsx|bash|sh|ruby|perl|php|java|run) +(?:-\S+ +)*|\./)"
)


@dataclass(frozen=True)
class Sorter:
    """Sorts a candidate's changes, so that its fix can be judged by tests that it has not touched.

    A file that holds both goes into both halves: the fix has the new source with the starting
    tree's test parts, and the tests have the starting source with the new test parts.
    """

    start: Listing
    original: Callable[[str], File | None]
    project: ProjectConfig
    subfolder: str
    issue: str

    def split(self, changes: Changes, test_scripts: str = "") -> Proposal:
        left_out = {
            path: "protected" for path in changes if self._matches(path, self.project.protected)
        }
        rest = {path: file for path, file in changes.items() if path not in left_out}
        after = self._tree_with(rest)
        tests = {
            path: file for path, file in rest.items() if self._is_test(path, after, test_scripts)
        }
        fix = {path: file for path, file in rest.items() if path not in tests}
        for path in [path for path in fix if path not in self.start.files]:
            local = self._local(path)
            runs = _runs(test_scripts, local)
            if (runs or SCRATCH_NAME.fullmatch(local)) and not self._is_wanted(path, fix):
                file = fix.pop(path)
                if local in test_scripts or _mention(PurePosixPath(path).stem, tests.values()):
                    tests[path] = file
                else:
                    left_out[path] = "scratch file"
        for path, file in list(fix.items()):
            if file and (halves := self._halves(path, file)):
                del fix[path]
                for changed, half in zip((fix, tests), halves, strict=True):
                    if half != self.original(path):
                        changed[path] = half
        return Proposal(fix, tests, left_out)

    @cached_property
    def _tree(self) -> SourceTree:
        return self._tree_with({})

    def _tree_with(self, changes: Changes) -> SourceTree:
        """The starting tree's files, as `changes` leave them."""

        def read(path: str) -> bytes:
            file = changes[path] if path in changes else self.original(path)
            return file.data if file else b""

        return SourceTree(self.start, read, self.subfolder)

    def _halves(self, path: str, file: File) -> tuple[File | None, File | None] | None:
        """The file as the fix and as the tests have it, if it holds tests among other things."""
        before, outline = self.original(path), outline_for(path)
        old = before or File(PLAIN, b"")
        if not outline or SYMLINK in (file.mode, old.mode):
            return None
        source, tests = graft(outline, file.data, old.data), graft(outline, old.data, file.data)
        if source is None or tests is None or tests == old.data:
            return None
        language = language_of(path)
        if self._matches(path, self.project.source_files) or (
            language and not language.runs_inline_tests(path, self._tree)
        ):
            return None
        if not before and tests == file.data:
            return None, file
        return File(file.mode, source), File(old.mode, tests)

    def _is_test(self, path: str, after: SourceTree, test_scripts: str) -> bool:
        if self._matches(path, self.project.source_files):
            return False
        # Only a new file is known by how the patch uses it: a patch cannot make a test source.
        is_new = path not in self.start.files
        tree = after if is_new else self._tree
        if self._matches(path, self.project.test_files) or is_test_path(path, tree):
            return True
        is_check = not is_new and CHECK_NAME.fullmatch(PurePosixPath(path).name)
        return bool(is_check) and _runs(test_scripts, self._local(path), NO_ARGUMENTS)

    def _is_wanted(self, path: str, fix: Changes) -> bool:
        """Whether the issue asks for this new file, or the rest of the fix uses it."""
        name = PurePosixPath(path)
        others = (file for other, file in fix.items() if other != path)
        return name.name in self.issue or _mention(name.stem, others)

    def _local(self, path: str) -> str:
        return path.removeprefix(f"{self.subfolder}/") if self.subfolder else path

    def _matches(self, path: str, globs: Iterable[str]) -> bool:
        """A glob names a file or a folder, from the root; one with no slash, at any depth."""
        for glob in globs:
            stem = glob.removeprefix("./").strip("/")
            anywhere = "/" not in glob.rstrip("/") or stem.startswith("**/")
            stem = stem.removeprefix("**/")
            for pattern in {stem, stem.replace("/**/", "/"), *([f"*/{stem}"] if anywhere else [])}:
                for name in (path, self._local(path)):
                    if fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*"):
                        return True
        return False


def combine(fix: Changes, tests: Changes) -> Changes:
    """The tree with both: the source as `fix` has it, and the tests as `tests` has them.

    A candidate's own halves give back its bytes, except that a new test which stood just before
    new source comes after it: neither half holds both, so neither can give their order.
    """
    whole = {**fix, **tests}
    for path in fix.keys() & tests.keys():
        source, other, outline = fix[path], tests[path], outline_for(path)
        if not (outline and other):
            continue
        data = graft(outline, source.data if source else b"", other.data)
        if data is not None:
            whole[path] = source and File(source.mode, data)
        elif source and graft(outline, b"", other.data) is not None:
            whole[path] = source  # It is malformed, and the tests' copy must not mend it.
    return whole


def _runs(scripts: str, path: str, then: str = r"\b") -> bool:
    command = rf"(?m){RUNS_A_FILE}[\"']?{re.escape(path)}{then}"
    return path in scripts and bool(re.search(command, scripts))


def _mention(word: str, files: Iterable[File | None]) -> bool:
    pattern = re.compile(rb"\b%s\b" % re.escape(os.fsencode(word)))
    return any(file and pattern.search(file.data) for file in files)
