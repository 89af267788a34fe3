"""Finding what a candidate changed. Its sandbox may be running, so no symlink is followed."""

import asyncio
import os
import stat
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from crossfix.core.files import folder_beneath, read_beneath
from crossfix.core.git import git, join_paths, split_paths
from crossfix.core.listing import Listing, join
from crossfix.runs.folder import RunFolder
from crossfix.workspace.changes import SYMLINK, Changes, File
from crossfix.workspace.checkout import mode_of
from crossfix.workspace.trees import Tree

MAX_FILE_BYTES = 16 * 2**20
MAX_PATCH_BYTES = 64 * 2**20
MAX_NEW_FILES = 2000
"""In one new folder."""
MAX_DEPTH = 100
GENERATED_MARKS = {"pyvenv.cfg", "CACHEDIR.TAG", "CMakeCache.txt", "maven-status", "conda-meta"}
GENERATED_NAMES = ("node_modules", ".gradle", ".hypothesis", ".tox", ".egg-info")
BUILD_FOLDERS = {"target": {"pom.xml", "Cargo.toml"}, "build": {"build.gradle", "build.gradle.kts"}}


def read_file(root: Path, path: str) -> File | None:
    """None if there is no file or symlink there. Data past the limit is cut, one byte over it."""
    folder, _, name = path.rpartition("/")
    try:
        with folder_beneath(root, folder) as descriptor:
            mode = mode_of(os.lstat(name, dir_fd=descriptor))
            if mode == SYMLINK:
                return File(mode, os.readlink(os.fsencode(name), dir_fd=descriptor))
    except OSError:
        return None
    data = read_beneath(root, path, MAX_FILE_BYTES + 1)
    return File(mode, data) if mode and data is not None else None


class Capture:
    def __init__(self, tree: Tree, start: Listing, run: RunFolder) -> None:
        self._tree, self._start, self._run = tree, start, run
        self._edited: list[str] = []
        self._deleted: list[str] = []
        self._new: list[str] = []
        """Folders that are not entered yet end in a slash."""
        self.left_out: dict[str, str] = {}

    async def changes(self) -> Changes:
        await asyncio.to_thread(self._scan, "", False)
        await self._drop_ignored(self._run.base)
        if folders := [path for path in self._new if path.endswith("/")]:
            self._new = [path for path in self._new if not path.endswith("/")]
            await asyncio.to_thread(self._enter_all, folders)
            await self._drop_ignored(self._run.base)
        await self._drop_newly_ignored()
        return await asyncio.to_thread(self._read)

    def _list(self, folder: str) -> tuple[dict[str, os.stat_result], bool]:
        entries = {}
        try:
            with folder_beneath(self._tree.root, folder) as descriptor:
                for name in os.listdir(descriptor):
                    try:
                        entries[name] = os.lstat(name, dir_fd=descriptor)
                    except FileNotFoundError:
                        continue
                return entries, self._tree.lists_all(descriptor)
        except OSError:
            self.left_out[f"{folder}/"] = "unreadable"
            return {}, False

    def _scan(self, folder: str, inside_replaced: bool) -> None:
        """Walk a folder of the starting tree."""
        entries, lists_all = self._list(folder)
        complete = (lists_all or inside_replaced) and f"{folder}/" not in self.left_out
        if complete:
            for name in self._start.children[folder] - entries.keys():
                self._deleted += self._start.files_at(join(folder, name))
        for name, status in entries.items():
            path, is_folder = join(folder, name), stat.S_ISDIR(status.st_mode)
            if is_folder and path in self._start.children:
                self._scan(path, complete)
            elif mode_of(status) and path in self._start.files:
                if self._tree.may_differ(path, status):
                    self._edited.append(path)
            elif name.lower() != ".git":
                self._deleted += self._start.files_at(path)
                if is_folder:
                    self._new.append(f"{path}/")
                elif mode_of(status) and self._tree.may_differ(path, status):
                    self._new.append(path)

    def _enter_all(self, folders: Iterable[str]) -> None:
        for folder in folders:
            found: list[str] = []
            self._enter(folder.rstrip("/"), found)
            if len(found) > MAX_NEW_FILES:
                self.left_out[folder] = f"more than {MAX_NEW_FILES:,} new files"
            else:
                self._new += found

    def _enter(self, folder: str, found: list[str]) -> None:
        """Walk a new folder."""
        entries, _ = self._list(folder)
        parent, _, name = folder.rpartition("/")
        built = BUILD_FOLDERS.get(name, set()) & self._start.children.get(parent, set())
        if any(entry.lower() == ".git" for entry in entries):
            self.left_out[f"{folder}/"] = "nested repository"
        elif built or name.endswith(GENERATED_NAMES) or GENERATED_MARKS & entries.keys():
            self.left_out[f"{folder}/"] = "generated"
        elif folder.count("/") > MAX_DEPTH:
            self.left_out[f"{folder}/"] = "too deep"
        elif len(found) <= MAX_NEW_FILES:
            for entry, status in entries.items():
                path = f"{folder}/{entry}"
                if stat.S_ISDIR(status.st_mode):
                    self._enter(path, found)
                elif mode_of(status) and self._tree.may_differ(path, status):
                    found.append(path)

    async def _drop_ignored(self, rules: Path) -> None:
        """`rules` is the tree whose .gitignore files count."""
        # Git refuses a path that leads through what is a symlink there.
        asked = [
            f"./{path}"
            for path in self._new
            if not any((rules / path[:end]).is_symlink() for end in _slashes(path))
        ]
        if not asked:
            return
        output = await git(
            *("check-ignore", "--no-index", "-z", "--stdin"),
            cwd=rules,
            env={"GIT_DIR": str(self._run.start), "GIT_WORK_TREE": str(rules)},
            stdin=join_paths(asked),
            ok=(0, 1),
        )
        ignored = {path.removeprefix("./") for path in split_paths(output)}
        self._new = [path for path in self._new if path not in ignored]
        for path in ignored:
            if "__pycache__/" in path:
                self.left_out["__pycache__/"] = "ignored"
            elif not (path.endswith("/") and (self._run.base / path).exists()):
                self.left_out[path] = "ignored"

    async def _drop_newly_ignored(self) -> None:
        changed = [path for path in self._new + self._edited if Path(path).name == ".gitignore"]
        if changed:
            with TemporaryDirectory(dir=self._run.work) as rules:
                for path in changed:
                    Path(rules, path).parent.mkdir(parents=True, exist_ok=True)
                    Path(rules, path).write_bytes(read_beneath(self._tree.root, path, 2**20) or b"")
                await self._drop_ignored(Path(rules))

    def _read(self) -> Changes:
        changes: dict[str, File | None] = dict.fromkeys(self._deleted)
        bytes_left = MAX_PATCH_BYTES
        for path in sorted(self._edited) + sorted(self._new):
            file, before = read_file(self._tree.root, path), read_file(self._run.base, path)
            if file is None:
                self.left_out[path] = "unreadable"
            elif file == before:
                continue
            elif file.is_binary and not (before and before.data == file.data):
                self.left_out[path] = "binary"
            elif len(file.data) > min(MAX_FILE_BYTES, bytes_left):
                self.left_out[path] = "too large"
            else:
                changes[path] = file
                bytes_left -= len(file.data)
        return changes


def _slashes(path: str) -> list[int]:
    return [index for index, character in enumerate(path) if character == "/"]
