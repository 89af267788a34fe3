"""Writes a patch into the working tree: all of it or none, and never over the user's edits."""

import os
import stat
from collections.abc import Collection, Container, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from crossfix.core.files import remove
from crossfix.delivery import Obstacle
from crossfix.workspace.changes import EXECUTABLE, PLAIN, SYMLINK, File
from crossfix.workspace.edits import Conflict, Edit, carry_over


async def merge_with_present(top: Path, edits: Mapping[str, Edit]) -> dict[str, Edit]:
    """What has to change in the working tree as it is now: nothing, if the patch is there."""
    deleted = {path for path, edit in edits.items() if edit.after is None}
    needed, conflicts = {}, []
    for path, edit in edits.items():
        try:
            present = read_present(top, path, deleted)
            if (merged := await carry_over(edit, present)) != present:
                needed[path] = Edit(present, merged)
        except Conflict:
            conflicts.append(path)
    if conflicts:
        raise Obstacle(
            f"nothing was applied: the patch conflicts with changes made to {', '.join(conflicts)} "
            "since the run began; undo or stash those, or take the patch with --branch NAME"
        )
    return needed


def read_present(top: Path, path: str, deleted: Container[str]) -> File | None:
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


def folders_around(top: Path, paths: Iterable[str]) -> list[str]:
    """The real folders that writing or deleting those paths may remove, outermost first."""
    found = set()
    for path in paths:
        for place in (*reversed(Path(path).parents[:-1]), Path(path)):
            if (top / place).is_symlink() or not (top / place).is_dir():
                break
            found.add(str(place))
        else:
            found |= {os.path.relpath(folder, top) for folder, _, _ in os.walk(top / path)}
    return sorted(found)


def swap_in(
    top: Path,
    edits: Mapping[str, Edit],
    scratch: str,
    earlier: Mapping[str, int] = {},
    around: Collection[str] = (),
) -> None:
    """New files are written aside first, in `scratch`. Then there are only renames, which a full
    disk does not stop half way, and which are taken back on an error.

    To restore an `earlier` state, give the `st_mode` of its files and of the folders `around` them.
    """
    deleted = {path for path, edit in edits.items() if edit.after is None}
    aside = {path: top / scratch / str(number) for number, path in enumerate(edits)}
    missing = earlier.keys() - set(folders_around(top, around))
    try:
        with ExitStack() as undo:
            (top / scratch).mkdir()
            undo.callback(remove, top / scratch)
            for path, edit in edits.items():
                if edit.after:
                    _write(aside[path], edit.after, edit.before, top / path, earlier.get(path))
            if any(read_present(top, path, deleted) != edit.before for path, edit in edits.items()):
                raise Conflict
            for path in sorted(edits, key=lambda path: path not in deleted):
                target = top / path
                if edits[path].before or target.is_dir():
                    _move(target, aside[path].with_suffix(".old"), undo)
                if path not in deleted:
                    _make_folder(target.parent, undo)
                    _move(aside[path], target, undo)
            undo.pop_all()
    except Conflict:
        raise Obstacle("a file was saved just now; try again") from None
    except OSError as error:
        raise Obstacle(f"{error.strerror}: {error.filename2 or error.filename or top}") from None
    remove(top / scratch)
    _settle_folders(top, {*deleted, *around}, earlier, missing)


def _settle_folders(
    top: Path, paths: Iterable[str], earlier: Mapping[str, int], missing: Container[str]
) -> None:
    """Removes those that are left empty, and brings back the `earlier` ones that are `missing`."""
    for folder in reversed(folders_around(top, paths)):
        if folder not in earlier:
            with suppress(OSError):
                (top / folder).rmdir()
    for path, mode in sorted(earlier.items()):
        if stat.S_ISDIR(mode) and path in missing and (top / path).resolve() == top / path:
            with suppress(OSError):
                (top / path).mkdir(exist_ok=True)
                (top / path).chmod(stat.S_IMODE(mode))


def _write(path: Path, file: File, old: File | None, replaced: Path, earlier: int | None) -> None:
    """It keeps the permissions and the owner of the file that it replaces."""
    if file.mode == SYMLINK:
        path.symlink_to(os.fsdecode(file.data))
        return
    path.write_bytes(file.data)
    model = (replaced if old and old.mode != SYMLINK else path).stat()
    mode = stat.S_IMODE(model.st_mode)
    if earlier is not None and not (old and old.mode == file.mode):
        mode = stat.S_IMODE(earlier)
    elif (file.mode == EXECUTABLE) != bool(mode & stat.S_IXUSR):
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
