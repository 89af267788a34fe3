"""Sorting changes into the fix, the tests, and what belongs in neither."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from crossfix.config.project import ProjectConfig
from crossfix.core.listing import Listing
from crossfix.languages.runner_settings import changes_runner_settings
from crossfix.languages.testfiles import is_test_path
from crossfix.workspace.changes import Changes, File, Proposal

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
        tests = {
            path: file for path, file in rest.items() if self._is_test(path, file, test_scripts)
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
        return Proposal(fix, tests, left_out)

    def _is_test(self, path: str, file: File | None, test_scripts: str) -> bool:
        if self._matches(path, self.project.source_files):
            return False
        if self._matches(path, self.project.test_files) or is_test_path(path, self.start):
            return True
        name, before = PurePosixPath(path).name, self.original(path)
        if before and CHECK_NAME.fullmatch(name):
            return _runs(test_scripts, self._local(path), NO_ARGUMENTS)
        return changes_runner_settings(
            name, before.data if before else b"", file.data if file else b""
        )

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
    """The tree with both: the source as `fix` has it, and the tests as `tests` has them."""
    return {**fix, **tests}


def _runs(scripts: str, path: str, then: str = r"\b") -> bool:
    command = rf"(?m){RUNS_A_FILE}[\"']?{re.escape(path)}{then}"
    return path in scripts and bool(re.search(command, scripts))


def _mention(word: str, files: Iterable[File | None]) -> bool:
    pattern = re.compile(rb"\b%s\b" % re.escape(os.fsencode(word)))
    return any(file and pattern.search(file.data) for file in files)
