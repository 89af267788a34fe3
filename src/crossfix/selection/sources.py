"""Checks and names the candidates that `crossfix select` and `crossfix check` are given."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from crossfix.config.schema import MAX_CANDIDATES
from crossfix.core.errors import InputError
from crossfix.core.text import printable
from crossfix.runs.folder import ISSUE_TESTS, CandidateFolder
from crossfix.runs.matrix import RESERVED_NAMES
from crossfix.selection.referee import HEARING


@dataclass(frozen=True)
class Commit:
    """By any name that git takes."""

    name: str


@dataclass(frozen=True)
class Worktree:
    """Its commits, and its staged, unstaged and new files."""

    path: Path
    name: str | None = None


@dataclass(frozen=True)
class PullRequestHead:
    url: str
    remote: str
    """Its name or URL."""
    head: str
    base: str
    base_branch: str


GitSource = Commit | Worktree | PullRequestHead
Source = Path | GitSource
"""A path is a patch file, or a folder with `patch.diff`."""


def name_sources(given: Sequence[str | Source]) -> dict[str, Source]:
    """Each by its own name, or with its parents' where that is taken: `a-patch.diff`. A string
    that is no candidate's path is taken for a branch or a commit."""
    sources = dict.fromkeys(map(_source, given))
    # In format 1, `RUN/candidates/*` also matches a hearing.
    depths = {s: 1 for s in sources if not (isinstance(s, Path) and (s / HEARING).is_file())}
    if not 0 < len(depths) <= MAX_CANDIDATES:
        raise InputError(f"give from 1 to {MAX_CANDIDATES:,} candidates, not {len(depths):,}")
    for source in depths:
        if isinstance(source, Path):
            _check(source)
    while True:
        names = {s: printable("-".join(_parts(s)[-n:])) for s, n in depths.items()}
        uses = Counter([*names.values(), *RESERVED_NAMES, ISSUE_TESTS])
        if not (clashing := [source for source, name in names.items() if uses[name] > 1]):
            return {name: source for source, name in names.items()}
        if all(depths[source] >= len(_parts(source)) for source in clashing):
            raise InputError(f"the name {names[clashing[0]]} is taken: rename that candidate")
        depths.update((source, depths[source] + 1) for source in clashing)


def _source(given: str | Source) -> Source:
    if not isinstance(given, str | Path):
        return given
    # Not resolved: a symlink keeps the name that the user gave it.
    path = Path(os.path.abspath(given))  # noqa: PTH100
    if given and (path / ".git").exists():
        return Worktree(path)
    holds_patches = CandidateFolder(path).patch.exists() or (path / "candidates").is_dir()
    if isinstance(given, Path) or os.path.isabs(given) or given.startswith("."):  # noqa: PTH117
        return path
    return path if given and (path.is_file() or holds_patches) else Commit(given)


def _parts(source: Source) -> Sequence[str]:
    match source:
        case Commit(name):
            return "commit", re.sub(r"[/\s]+", "-", name)[:80] or "-"
        case PullRequestHead(url):
            *place, _, number = filter(lambda part: part != "-", url.split("/")[2:])
            return *place, f"pr-{number}"
        case Worktree(path, name):
            return [name] if name else path.parts[1:]
    return source.parts[1:]


def _check(path: Path) -> None:
    if not path.exists():
        raise InputError(f"there is no candidate at {path}")
    if (path / "candidates").is_dir():
        raise InputError(f"{path} is a whole run: for its candidates, give {path}/candidates/*")
    if path.is_dir() and not CandidateFolder(path).patch.is_file():
        raise InputError(f"the folder {path} has no patch.diff")
