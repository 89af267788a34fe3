"""Writes a patch into the working tree: all of it or none, and never over the user's edits."""

import os
import stat
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from crossfix.delivery import Obstacle
from crossfix.workspace.changes import EXECUTABLE, PLAIN, SYMLINK, File
from crossfix.workspace.edits import Conflict, Edit, carry_over


async def apply_edits(top: Path, edits: Mapping[str, Edit]) -> list[str]:
    """The paths that changed: none, if the patch was there already."""
    deleted = {path for path, edit in edits.items() if edit.after is None}
    needed, conflicts = {}, []
    for path, edit in edits.items():
        try:
            present = _read(top, path, deleted)
            if (merged := await carry_over(edit, present)) != present:
                needed[path] = Edit(present, merged)
        except Conflict:
            conflicts.append(path)
    if conflicts:
        raise Obstacle(
            f"nothing was applied: the patch conflicts with changes made to {', '.join(conflicts)} "
            "since the run began; undo or stash those, or take the patch with --branch NAME"
        )
    try:
        _swap_in(top, needed, deleted)
    except Conflict:
        raise Obstacle("nothing was applied: a file was saved just now; try again") from None
    except OSError as error:
        where = error.filename2 or error.filename or top
        raise Obstacle(f"nothing was applied: {error.strerror}: {where}") from None
    return list(needed)


def _read(top: Path, path: str, deleted: set[str]) -> File | None:
    """What is there now. `deleted` may stand in its way, since that goes first."""
    for parent in reversed(Path(path).parents[:-1]):
        if (top / parent).is_symlink() or (top / parent).is_file():
            if str(parent) in deleted or path in deleted:
                return None
            raise Conflict
    file = top / path
    if file.is_symlink():
        return File(SYMLINK, os.fsencode(file.readlink()))
    if file.is_file():
        return File(EXECUTABLE if file.stat().st_mode & stat.S_IXUSR else PLAIN, file.read_bytes())
    inside = (one for one in file.rglob("*") if one.is_symlink() or not one.is_dir())
    if path not in deleted and any(str(one.relative_to(top)) not in deleted for one in inside):
        raise Conflict
    return None


def _swap_in(top: Path, edits: Mapping[str, Edit], deleted: set[str]) -> None:
    """New files are written aside first. Then there are only renames, which a full disk does not
    stop half way, and which can be undone."""
    with TemporaryDirectory(prefix=".crossfix-", dir=top) as name, ExitStack() as undo:
        aside = {path: Path(name, str(number)) for number, path in enumerate(edits)}
        for path, edit in edits.items():
            if edit.after:
                _write(aside[path], edit.after, like=top / path if edit.before else None)
        if any(_read(top, path, deleted) != edit.before for path, edit in edits.items()):
            raise Conflict
        for path in sorted(edits, key=lambda path: path not in deleted):
            target = top / path
            if edits[path].before or target.is_dir():
                _move(target, aside[path].with_suffix(".old"), undo)
            if path not in deleted:
                _make_folder(target.parent, undo)
                _move(aside[path], target, undo)
        undo.pop_all()
    for path in deleted & edits.keys():
        with suppress(OSError):
            for parent in Path(path).parents[:-1]:
                (top / parent).rmdir()


def _write(path: Path, file: File, like: Path | None) -> None:
    """It keeps the permissions and the owner of the file that it replaces."""
    if file.mode == SYMLINK:
        path.symlink_to(os.fsdecode(file.data))
        return
    path.write_bytes(file.data)
    model = (like if like and not like.is_symlink() else path).stat()
    mode = stat.S_IMODE(model.st_mode)
    if (file.mode == EXECUTABLE) != bool(mode & stat.S_IXUSR):
        mode = mode | (mode & 0o444) >> 2 if file.mode == EXECUTABLE else mode & ~0o111
    with suppress(PermissionError):
        os.chown(path, model.st_uid, model.st_gid)
    path.chmod(mode & 0o777)


def _move(source: Path, target: Path, undo: ExitStack) -> None:
    source.rename(target)
    undo.callback(target.rename, source)


def _make_folder(folder: Path, undo: ExitStack) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent, undo)
        folder.mkdir()
        undo.callback(folder.rmdir)
