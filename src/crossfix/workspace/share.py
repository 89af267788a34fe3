"""Reading and copying `$SHARE`, which a sandbox writes."""

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from crossfix.core.files import folder_beneath
from crossfix.core.listing import join
from crossfix.workspace.capture import MAX_DEPTH, MAX_FILE_BYTES, read_file
from crossfix.workspace.changes import File
from crossfix.workspace.trees import write_file

MAX_SHARE_BYTES = 64 * 2**20
MAX_SHARE_FILES = 5000


def read_share(share: Path) -> dict[str, File]:
    """Its files by path. Past the limits, tests and the shallowest files are the ones kept."""
    files, bytes_left = {}, MAX_SHARE_BYTES
    paths = sorted(_walk(share, ""), key=lambda p: (not p.startswith("tests/"), p.count("/"), p))
    for path in paths[:MAX_SHARE_FILES]:
        if (file := read_file(share, path)) and len(file.data) <= min(bytes_left, MAX_FILE_BYTES):
            files[path] = file
            bytes_left -= len(file.data)
    return files


def _walk(share: Path, folder: str) -> Iterator[str]:
    entries = []
    with suppress(OSError), folder_beneath(share, folder) as descriptor:
        entries = [(name, os.lstat(name, dir_fd=descriptor)) for name in os.listdir(descriptor)]
    for name, status in entries:
        if not stat.S_ISDIR(status.st_mode):
            yield join(folder, name)
        elif name != "__pycache__" and folder.count("/") < MAX_DEPTH:
            yield from _walk(share, join(folder, name))


def write_share(files: Mapping[str, File], folder: Path) -> None:
    """No sandbox may be using the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for path, file in files.items():
        write_file(folder, path, file)
