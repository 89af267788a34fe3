"""Checks and names the folders and patch files that `crossfix select` is given."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from crossfix.config.schema import MAX_CANDIDATES
from crossfix.core.errors import InputError
from crossfix.core.text import printable
from crossfix.runs.folder import CandidateFolder
from crossfix.runs.matrix import RESERVED_NAMES
from crossfix.selection.referee import HEARING


def name_sources(paths: Sequence[str | Path]) -> dict[str, Path]:
    """Each by its own name, or with its parents' where that is taken: `a-patch.diff`."""
    # Not resolved: a symlink keeps the name that the user gave it.
    given = dict.fromkeys(Path(os.path.abspath(path)) for path in paths)  # noqa: PTH100
    # In format 1, `RUN/candidates/*` also matches a hearing.
    depths = {path: 1 for path in given if not (path / HEARING).is_file()}
    if not 0 < len(depths) <= MAX_CANDIDATES:
        raise InputError(f"give from 1 to {MAX_CANDIDATES:,} candidates, not {len(depths):,}")
    for path in depths:
        _check(path)
    while True:
        names = {path: printable("-".join(path.parts[1:][-n:])) for path, n in depths.items()}
        uses = Counter([*names.values(), *RESERVED_NAMES])
        if not (clashing := [path for path, name in names.items() if uses[name] > 1]):
            return {name: path for path, name in names.items()}
        if all(depths[path] >= len(path.parts) for path in clashing):
            raise InputError(f"the name {names[clashing[0]]} is taken: rename {clashing[0]}")
        depths.update((path, depths[path] + 1) for path in clashing)


def _check(path: Path) -> None:
    if not path.exists():
        raise InputError(f"there is no candidate at {path}")
    if (path / "candidates").is_dir():
        raise InputError(f"{path} is a whole run: for its candidates, give {path}/candidates/*")
    if path.is_dir() and not CandidateFolder(path).patch.is_file():
        raise InputError(f"the folder {path} has no patch.diff")
