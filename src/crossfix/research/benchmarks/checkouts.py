"""A record's starting tree as a folder on the host, which makes it an ordinary task."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from crossfix import sandboxes
from crossfix.config import Config
from crossfix.core.errors import InputError
from crossfix.core.files import remove
from crossfix.core.git import GitError, git, split_paths
from crossfix.core.task import Task
from crossfix.research.benchmarks.places import path_in_image, require_outside
from crossfix.research.benchmarks.predictions import as_bytes
from crossfix.research.benchmarks.records import TaskRecord
from crossfix.workspace.checkout import find_checkout
from crossfix.workspace.secrets import is_dependency_folder

_STEERS_GIT = ("config", "config.worktree", "hooks", "commondir", "objects/info/alternates")


@asynccontextmanager
async def checked_out(
    record: TaskRecord, config: Config, scratch: Path, answers: Sequence[Path] = ()
) -> AsyncIterator[Task]:
    """`config` is the record's own. `scratch` is made if it is needed, and deleted."""
    try:
        await asyncio.to_thread(remove, scratch)
        if record.repo_path:
            yield await _local_task(record, record.repo_path, scratch.resolve(), answers)
        else:
            yield await _image_task(record, config, scratch.resolve())
    finally:
        await asyncio.to_thread(remove, scratch)


async def _image_task(record: TaskRecord, config: Config, scratch: Path) -> Task:
    await sandboxes.copy_out(config.sandbox, path_in_image(record), scratch)
    await asyncio.to_thread(disarm, scratch)
    if not (scratch / ".git").exists():
        await git("init", "--quiet", "--template=", cwd=scratch)
    return Task(issue=record.issue, repo=scratch, mounted_at=path_in_image(record))


async def _local_task(
    record: TaskRecord, repo: Path, scratch: Path, answers: Sequence[Path]
) -> Task:
    if record.base_commit:
        checkout = await find_checkout(repo)
        name = f"{record.base_commit}^{{commit}}"
        if commit := await checkout.ask("rev-parse", "--verify", "-q", "--end-of-options", name):
            await _clone(checkout.top, commit, scratch)
            # At the repository's own path, where an editable install looks for it.
            place = str(checkout.top)
            return Task(issue=record.issue, repo=scratch / checkout.subfolder, mounted_at=place)
        await _require_unfixed(record, checkout.top)
    require_outside(repo, answers)
    return Task(issue=record.issue, repo=repo)


async def _require_unfixed(record: TaskRecord, repo: Path) -> None:
    """A release or an export lacks the commit, and will do unless it is a later one."""
    try:
        await git("apply", "--check", "--reverse", cwd=repo, stdin=as_bytes(record.patch))
    except GitError:
        return
    raise InputError(f"{repo} lacks the commit {record.base_commit}, and has the fix already")


async def _clone(repo: Path, commit: str, scratch: Path) -> None:
    scratch.mkdir(parents=True)
    clone = ("clone", "--quiet", "--shared", "--no-checkout", "--template=", repo, ".")
    await git(*clone, cwd=scratch, user_config=True)
    await git("checkout", "--quiet", "--detach", commit, cwd=scratch)
    # Of what git ignores, only dependencies: a build product would hold the later fix.
    ignored = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    for path in map(Path, split_paths(await git(*ignored, cwd=repo, user_config=True))):
        if is_dependency_folder(repo / path):
            await asyncio.to_thread(_borrow, repo, path, scratch)


def _borrow(repo: Path, path: Path, scratch: Path) -> None:
    target = scratch / path
    if os.path.lexists(target) or not target.resolve().is_relative_to(scratch.resolve()):
        return
    ours = (repo / path).stat()
    linkable = (ours.st_dev, ours.st_uid) == (scratch.stat().st_dev, os.getuid())
    copy = os.link if linkable else shutil.copy2
    shutil.copytree(repo / path, target, symlinks=True, copy_function=copy)
    # The commit may be older than the line that ignores the folder.
    (scratch / ".git/info").mkdir(exist_ok=True)
    with (scratch / ".git/info/exclude").open("a") as exclude:
        exclude.write(f"/{path}/\n")


def disarm(checkout: Path) -> None:
    """Leave nothing of an image's that the host's git would run, or follow out of the folder."""
    git_folders, pointers = [], []
    for parent, folders, files in os.walk(checkout):
        inside = ".git" in Path(parent).relative_to(checkout).parts
        for name in (*folders, *files):
            if (inside or name == ".git") and (path := Path(parent, name)).is_symlink():
                path.unlink()
            elif name == ".git" and name in files:
                pointers.append(path)
        if inside and "HEAD" in files:
            git_folders.append(Path(parent))
    for folder in git_folders:
        for name in _STEERS_GIT:
            if os.path.lexists(folder / name):
                remove(folder / name)
    for pointer in pointers:  # A submodule's `.git` names its folder inside the repository's.
        target = os.fsdecode(pointer.read_bytes()[:4096]).removeprefix("gitdir: ").rstrip("\n")
        if Path(os.path.realpath(pointer.parent / target)) not in git_folders:
            pointer.unlink()
