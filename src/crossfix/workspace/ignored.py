"""Ignored folders: build caches and installed packages, which tests need and patches lack."""

import os
from dataclasses import dataclass
from pathlib import Path

from crossfix.workspace.freeze import LARGEST_COPIED_BYTES, Start, copy_files
from crossfix.workspace.secrets import is_dependency_folder, is_secret

MOST_COPIED_FILES = 2000


@dataclass(frozen=True)
class Live:
    """Too large to copy, so each sandbox reads it from the user's checkout."""

    path: str
    masked: list[str]
    """Relative to it."""
    read_only: bool
    """Where there are no overlays, it is shared instead of copied."""


def bring_ignored_folders(start: Start, base: Path, *, copy_all: bool) -> list[Live]:
    """Copy the small ones into `base`, and return the rest."""
    live = []
    for entry in start.ignored:
        path, source = entry.rstrip("/"), start.top / entry
        if source.is_symlink() or not source.exists() or _is_private(source):
            continue
        if not entry.endswith("/"):
            if source.stat().st_size > LARGEST_COPIED_BYTES:
                (base / path).parent.mkdir(parents=True, exist_ok=True)
                (base / path).touch()
                live.append(Live(path, [], read_only=True))
            continue
        (base / path).mkdir(parents=True, exist_ok=True)
        installed = is_dependency_folder(source)
        files, masked, small = _scan(start, path, stop_when_large=installed and not copy_all)
        if small or copy_all:
            for file in files:
                (base / file).unlink(missing_ok=True)
            copy_files(start.top, base, files)
        else:
            inside = [name.removeprefix(entry) for name in masked]
            live.append(Live(path, inside, read_only=installed and not masked))
    return live


def _is_private(path: Path) -> bool:
    return is_secret(path) or ((path / "run.json").exists() and (path / "issue.md").exists())


def _scan(start: Start, root: str, *, stop_when_large: bool) -> tuple[list[str], list[str], bool]:
    """Its files, the paths to mask, and whether it is small."""
    files, masked, size = list[str](), list[str](), 0
    waiting = [(root, is_dependency_folder(start.top / root))]
    while waiting and not (stop_when_large and len(files) > MOST_COPIED_FILES):
        folder, installed = waiting.pop()
        if not os.access(start.top / folder, os.R_OK | os.X_OK):
            continue
        for entry in os.scandir(start.top / folder):
            path, is_folder = f"{folder}/{entry.name}", entry.is_dir(follow_symlinks=False)
            private = _is_private if is_folder else is_secret
            # An environment's own settings, such as pip.conf, lie at its top.
            users_own = not installed or (folder == root and not is_folder)
            if f"{path}/" in start.own or (users_own and private(Path(entry))):
                masked.append(path)
            elif is_folder:
                waiting.append((path, installed or is_dependency_folder(Path(entry))))
            elif entry.is_symlink() or os.access(entry, os.R_OK):
                files.append(path)
                size += entry.stat(follow_symlinks=False).st_size
    return files, masked, len(files) <= MOST_COPIED_FILES and size <= LARGEST_COPIED_BYTES
