"""The source files of the repository, as the sandbox sees it."""

import os
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from crossfix.core.listing import Listing
from crossfix.languages.testfiles import is_test_path
from crossfix.tracing.languages import Language
from crossfix.workspace.session import Call

_NOT_SOURCE = (".git", "node_modules", "site-packages", "__pycache__", ".tox", "vendor")
_OUTPUT = re.compile(r"(^|/)(build|target|dist|out)/")
FIND_ROOT = "ROOT=$(git rev-parse --show-toplevel 2>/dev/null || pwd -P)"


class SourceFiles:
    def __init__(self, root: str, files: Iterable[str]) -> None:
        self.root = root
        self.files = set(files)
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for file in sorted(self.files, key=lambda file: (bool(_OUTPUT.search(file)), file)):
            self._by_name[posixpath.basename(file)].append(file)

    @cached_property
    def _listing(self) -> Listing:
        return Listing(self.files)

    def is_test(self, file: str) -> bool:
        return is_test_path(file, self._listing)

    def locate(self, path: str) -> str | None:
        """The repository's name for a file, or None for a library's.

        A JVM knows only a package and a file name, so a relative path is matched by its end.
        """
        if path.startswith("/"):
            relative = posixpath.normpath(path).removeprefix(f"{self.root}/")
            return relative if relative in self.files else None
        named = self._by_name.get(posixpath.basename(path), [])
        if path.endswith(".kt") and len(named) == 1:  # Kotlin's folders need not match packages.
            return named[0]
        return next((file for file in named if f"/{file}".endswith(f"/{path}")), None)


async def survey(call: Call, languages: Sequence[Language]) -> SourceFiles:
    """Lists the files into `$CALL/sources`, where probes read them too."""
    skipped = " -o ".join(f"-name {name}" for name in _NOT_SOURCE)
    suffixes = (suffix for language in languages for suffix in language.suffixes)
    wanted = " -o ".join(f"-name {shlex.quote(f'*{suffix}')}" for suffix in suffixes)
    await call.run(f"""
        {FIND_ROOT}; printf %s "$ROOT" >"$CALL/root"; cd "$ROOT" &&
        find . \\( {skipped} \\) -prune -o -type f \\( {wanted} \\) -print \\
            >"$CALL/sources" 2>/dev/null
    """)
    return SourceFiles(os.fsdecode(call.read("root") or b""), _paths(call, "sources"))


async def mentioning(call: Call, word: str) -> list[str]:
    """Those of the surveyed files that hold a word."""
    await call.run(f"""
        cd "$(<"$CALL/root")" && tr '\\n' '\\0' <"$CALL/sources" |
            xargs -0 grep -lsFw -e {shlex.quote(word)} /dev/null >"$CALL/mentions"
    """)
    return _paths(call, "mentions")


def _paths(call: Call, name: str) -> list[str]:
    return [os.fsdecode(path).removeprefix("./") for path in (call.read(name) or b"").splitlines()]
