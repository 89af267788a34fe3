"""File access that survives a crash, and that never follows what a sandbox planted."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

GUEST = Path(__file__).parent.parent / "guest"
"""Every sandbox has it as `$CROSSFIX_GUEST`, with its `bin` on PATH."""


def write_atomically(path: Path, data: bytes | str) -> None:
    """A reader sees the old file or the new one, and a full disk keeps the old."""
    draft = path.with_name(f".{path.name}.{uuid4().hex[:8]}")
    try:
        with draft.open("xb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def folder_beneath(root: Path, relative: str) -> Iterator[int]:
    """A descriptor of the folder `root/relative`, reached through no symlink below `root`."""
    folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in filter(None, relative.split("/")):
            if name == "..":
                raise OSError(f"{relative} leads out of {root}")
            child = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            os.close(folder)
            folder = child
        yield folder
    finally:
        os.close(folder)


@contextmanager
def open_beneath(root: Path, relative: str) -> Iterator[BinaryIO]:
    """Open a regular file under an untrusted folder; anything else is an `OSError`."""
    parent, _, name = relative.rpartition("/")
    with folder_beneath(root, parent) as folder:
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(f"{relative} is not a regular file")
    with os.fdopen(descriptor, "rb") as file:
        yield file


def read_beneath(root: Path, relative: str, limit: int = -1) -> bytes | None:
    """Up to `limit` bytes of a regular file under an untrusted folder, or None."""
    with suppress(OSError), open_beneath(root, relative) as file:
        return file.read(limit)
    return None


def remove(path: Path) -> None:
    """Delete whatever is there, even folders that a command or an overlay made unreadable."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        path.chmod(0o700)
        for child in path.iterdir():
            remove(child)
        path.rmdir()
