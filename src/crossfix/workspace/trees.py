"""A private, writable view of the starting tree: an overlay where possible, else a copy."""

import fcntl
import os
import shutil
import stat
import sys
from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from crossfix.core.files import remove
from crossfix.core.listing import join
from crossfix.sandboxes.base import Mount, Overlay
from crossfix.workspace.changes import EXECUTABLE, SYMLINK, Changes, File
from crossfix.workspace.ignored import Live

FICLONE = 0x40049409


@dataclass
class Tree(ABC):
    folder: Path
    base: Path
    checkout: Path
    live: Sequence[Live]

    @property
    @abstractmethod
    def root(self) -> Path:
        """Where the host finds what was written."""

    @abstractmethod
    def prepare(self) -> None:
        """Make it the starting tree. No sandbox may be using it."""

    @abstractmethod
    def mounts(self, target: str) -> tuple[Mount, list[Mount]]:
        """The repository's, and those inside it."""

    @abstractmethod
    def lists_all(self, folder: int) -> bool:
        """Whether a name that is missing from this open folder was deleted."""

    @abstractmethod
    def may_differ(self, path: str, status: os.stat_result) -> bool: ...

    @abstractmethod
    def _delete(self, path: Path) -> None: ...

    def write(self, changes: Changes) -> None:
        """No sandbox may be using it."""
        for path, file in sorted(changes.items(), key=lambda change: change[1] is not None):
            if file:
                write_file(self.root, path, file)
            else:
                self._delete(vacate(self.root, path))


class OverlayTree(Tree):
    @property
    def root(self) -> Path:
        return self.folder / "upper"

    def prepare(self) -> None:
        remove(self.folder)
        for mount in (self.mounts("")[0], *self.mounts("")[1]):
            if mount.overlay:
                mount.overlay.upper.mkdir(parents=True)
                mount.overlay.work.mkdir()
        for number, live in enumerate(self.live):
            for path in live.masked:
                stand_in = self.base / live.path / path
                place = vacate(self.folder / str(number) / "upper", path)
                if stand_in.is_file():
                    clone_file(stand_in, place)
                else:
                    self._delete(place)

    def mounts(self, target: str) -> tuple[Mount, list[Mount]]:
        def overlaid(source: Path, target: str, layers: Path) -> Mount:
            if not source.is_dir():
                return Mount(source, target)
            return Mount(source, target, True, Overlay(layers / "upper", layers / "work"))

        return overlaid(self.base, target, self.folder), [
            overlaid(self.checkout / live.path, f"{target}/{live.path}", self.folder / str(number))
            for number, live in enumerate(self.live)
            if (self.checkout / live.path).exists()
        ]

    def lists_all(self, folder: int) -> bool:
        for space in ("user", "trusted"):
            with suppress(OSError):
                return os.getxattr(folder, f"{space}.overlay.opaque") == b"y"
        return False

    def may_differ(self, path: str, status: os.stat_result) -> bool:
        return True

    def _delete(self, path: Path) -> None:
        os.mknod(path, stat.S_IFCHR, 0)  # A whiteout.


class CopiedTree(Tree):
    _copied_at = 0

    @property
    def root(self) -> Path:
        return self.folder / "copy"

    def prepare(self) -> None:
        """Copies only what differs, so that a used tree is soon ready again."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self._mirror(self.base, self.root, "", {live.path for live in self.live})
        for live in self.live:
            source = self.checkout / live.path
            if not live.read_only and source.is_dir():
                self._mirror(source, self.root / live.path, "", (), absent=live.masked)
        (self.folder / "copied").touch()
        self._copied_at = 0

    def mounts(self, target: str) -> tuple[Mount, list[Mount]]:
        return Mount(self.root, target, writable=True), [
            Mount(source / path, f"{target}/{path}")
            for live in self.live
            for source, path in (
                (self.checkout, live.path),
                *((self.base, f"{live.path}/{masked}") for masked in live.masked),
            )
            if live.read_only and (self.checkout / path).exists()
        ]

    def lists_all(self, folder: int) -> bool:
        return True

    def may_differ(self, path: str, status: os.stat_result) -> bool:
        return self._differs(self.base / path, status)

    def _differs(self, source: Path, status: os.stat_result) -> bool:
        try:
            self._copied_at = self._copied_at or (self.folder / "copied").stat().st_ctime_ns
            original = source.lstat()
        except OSError:
            return True
        # A command can forge an mtime, but not a ctime.
        return status.st_ctime_ns >= self._copied_at or _shape(original) != _shape(status)

    def _delete(self, path: Path) -> None:
        pass

    def _mirror(
        self,
        source: Path,
        copy: Path,
        path: str,
        unentered: Container[str],
        absent: Container[str] = (),
    ) -> None:
        if copy.is_symlink() or not copy.is_dir():
            remove(copy)
            copy.mkdir()
        if path in unentered:
            return
        copy.chmod(0o755)
        present = {entry.name: entry for entry in os.scandir(copy)}
        for entry in os.scandir(source):
            if (inner := join(path, entry.name)) in absent:
                continue
            old = present.pop(entry.name, None)
            if entry.is_dir(follow_symlinks=False):
                self._mirror(Path(entry), copy / entry.name, inner, unentered, absent)
            elif not old or self._differs(Path(entry), old.stat(follow_symlinks=False)):
                if old:
                    remove(Path(old))
                if entry.is_symlink() or entry.is_file():
                    clone_file(Path(entry), copy / entry.name)
        for extra in present.values():
            remove(Path(extra))


def _shape(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_mode, status.st_size, status.st_mtime_ns


def write_file(root: Path, path: str, file: File) -> None:
    """In place of whatever is there. No sandbox may be using `root`."""
    target = vacate(root, path)
    if file.mode == SYMLINK:
        target.symlink_to(os.fsdecode(file.data))
    else:
        target.write_bytes(file.data)
        target.chmod(0o755 if file.mode == EXECUTABLE else 0o644)


def clone_file(source: Path, copy: Path) -> None:
    """With its mtime, on which build caches depend, and sharing its blocks where the disk can."""
    if sys.platform == "linux" and not source.is_symlink():
        with suppress(OSError), source.open("rb") as old, copy.open("xb") as new:
            fcntl.ioctl(new, FICLONE, old.fileno())
            shutil.copystat(source, copy)
            return
    shutil.copy2(source, copy, follow_symlinks=False)


def make_folders(root: Path, path: str) -> Path:
    """Real ones, in place of whatever else is on the way."""
    for folder in filter(None, path.split("/")):
        root /= folder
        if root.is_symlink() or not root.is_dir():
            remove(root)
            root.mkdir()
    return root


def vacate(root: Path, path: str) -> Path:
    """A free place at `path`, below real folders only."""
    folder, _, name = path.rpartition("/")
    remove(place := make_folders(root, folder) / name)
    return place
