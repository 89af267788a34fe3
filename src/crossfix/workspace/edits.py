"""Carries one file's edit over to another version of that file."""

from dataclasses import dataclass
from pathlib import Path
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
