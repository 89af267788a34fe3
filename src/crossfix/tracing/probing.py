"""Runs a command in the sandbox with probes in it, and finds the source files that they name."""

import asyncio
import os
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Literal

from crossfix.core.errors import InfrastructureError
from crossfix.core.listing import Listing
from crossfix.languages import is_test_path
from crossfix.languages.base import SourceTree
from crossfix.tracing import downloads
from crossfix.tracing.languages import Language, known
from crossfix.tracing.records import Recording, collect
from crossfix.workspace.session import Call

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_NOT_SOURCE = (".git", "node_modules", "site-packages", "__pycache__", ".tox", "vendor")
_OUTPUT = re.compile(r"(^|/)(build|target|dist|out)/")
FIND_ROOT = "ROOT=$(git rev-parse --show-toplevel 2>/dev/null || pwd -P)"


@dataclass(frozen=True)
class Query:
    """What to record. A probe reads each field from `$CROSSFIX_TRACE_<FIELD>`."""

    mode: Literal["lines", "callers", "coverage"]
    file: str = ""
    """Probes get its real, absolute path."""
    function: str = ""
    """The end of a qualified name, with dots: `total`, `Cart.total`."""
    call: int = 0
    first: int = 0
    last: int = 2**31 - 1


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
        return is_test_path(file, SourceTree(self._listing, lambda path: b""))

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


def languages_of(files: Iterable[str]) -> list[Language]:
    names = [file.lower() for file in files]
    return [each for each in known() if any(name.endswith(each.suffixes) for name in names)]


async def record(
    call: Call, query: Query, languages: Sequence[Language], command: Sequence[str]
) -> Recording:
    """The command runs even if no probe can: the notes then say why."""
    problems, ready = [], []
    for language in languages:
        try:
            if language.fetch:
                await language.fetch(call, downloads())
            ready.append(language)
        except (InfrastructureError, OSError) as error:
            problems.append(str(error))
    exit_code = await call.run(_script(query, ready, command))
    recording = await asyncio.to_thread(collect, call, exit_code)
    problems += (call.read("problems", 2_000) or b"").decode(errors="replace").splitlines()
    recording.notes += problems
    return recording


def _script(query: Query, languages: Sequence[Language], command: Sequence[str]) -> str:
    if len(command) == 1 and re.search(r"\s", command[0]):
        command = ["bash", "-c", command[0]]
    assignments = list(takewhile(_ASSIGNMENT.match, command[:-1]))
    settings = [f"CROSSFIX_TRACE_{name.upper()}={value}" for name, value in vars(query).items()]
    setups = "\n".join(f"setup() {{ {language.setup}\n}}; setup" for language in languages)
    return f"""
        export {shlex.join([*assignments, *settings])}
        COMMAND=({shlex.join(command[len(assignments) :])})
        {FIND_ROOT}; export CROSSFIX_TRACE_ROOT=$ROOT
        [[ $CROSSFIX_TRACE_FILE ]] && CROSSFIX_TRACE_FILE=$(realpath -- "$CROSSFIX_TRACE_FILE")
        . "$CROSSFIX_GUEST/tracers/launch.sh"
        {setups}
        {{ env -- "${{COMMAND[@]}}" 2>&9 9>&-; }} 9>&2 2>/dev/null # Else a crash quotes this.
    """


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
