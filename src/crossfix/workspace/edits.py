"""A patch as whole files, before and after: merging one edit, and finding the moves."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from posixpath import basename
from tempfile import TemporaryDirectory

from crossfix.core.git import GitError, git
from crossfix.workspace.changes import SYMLINK, File


class Conflict(Exception):
    """Both sides changed the same thing."""


@dataclass(frozen=True)
class Edit:
    """None is a file that is not there."""

    before: File | None
    after: File | None


async def carry_over(edit: Edit, present: File | None) -> File | None:
    """What `present` becomes. Whatever it has that `edit.before` has not is kept."""
    before, after = edit.before, edit.after
    if present in (before, after):
        return after
    if before is None or after is None or present is None:
        raise Conflict
    if SYMLINK in (before.mode, after.mode, present.mode):
        raise Conflict
    mode = present.mode if after.mode == before.mode else after.mode
    return File(mode, await _merge_lines(present.data, before.data, after.data))


async def _merge_lines(ours: bytes, base: bytes, theirs: bytes) -> bytes:
    with TemporaryDirectory() as folder:
        for name, data in {"ours": ours, "base": base, "theirs": theirs}.items():
            Path(folder, name).write_bytes(data)
        try:
            return await git("merge-file", "--stdout", "ours", "base", "theirs", cwd=Path(folder))
        except GitError:
            raise Conflict from None


def find_moves(edits: Mapping[str, Edit]) -> dict[str, str]:
    """Where each deleted file went: to a path with its bytes, or to the new one of its name."""
    by_data, by_name = defaultdict[bytes, list[str]](list), defaultdict[str, list[str]](list)
    for path, edit in edits.items():
        if edit.after:
            by_data[edit.after.data].append(path)
            if not edit.before:
                by_name[basename(path)].append(path)
    moves = {}
    for path, edit in edits.items():
        if edit.before and not edit.after:
            same = by_data[edit.before.data] if edit.before.data else []
            named = by_name[basename(path)]
            if found := sorted({*same} & {*named}) or same or (named if len(named) == 1 else []):
                moves[path] = found[0]
    return moves
