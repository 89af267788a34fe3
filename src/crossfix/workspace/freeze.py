"""Fixing the starting tree, fast enough that the first model request need not wait long.

A file that equals its blob in the user's repository is only noted here, and is written out later
by `materialize`. The user's other work is copied at once, and ignored files by `freeze_ignored`.
"""

import asyncio
import errno
import json
import os
import re
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from crossfix.core.errors import InputError
from crossfix.core.files import remove, write_atomically
from crossfix.core.git import GitError, git, join_paths, quote, split_paths
from crossfix.core.listing import Listing
from crossfix.runs.folder import RunFolder
from crossfix.workspace.changes import PLAIN, File
from crossfix.workspace.checkout import Checkout, list_others, list_submodule, mode_of
from crossfix.workspace.ignored import Admission, Live, is_dependency_folder, is_private_work
from crossfix.workspace.overview import describe
from crossfix.workspace.trees import clone_file, make_folders, vacate, write_file

FILE = "crossfix.json"


@dataclass(frozen=True)
class Start:
    top: Path
    subfolder: str
    objects: Path
    head: str | None
    boundary: list[str]
    """The oldest commits that the sandbox's history holds."""
    tag: str
    clean: dict[str, int]
    """Files that equal their blobs, with their mtimes, on which build caches depend."""
    copied: list[str]
    unclean: list[str]
    """Entries of the user's index that do not describe their files."""
    ignored: list[str]
    """Folders end in a slash."""
    own: list[str]
    overview: str
    unversioned: list[str] = field(default_factory=list)
    """The user's work that no patch may hold: very large files, and those of nested clones."""
    frozen_at: int = 0
    """In nanoseconds."""

    @property
    def paths(self) -> list[str]:
        return [*self.clean, *self.copied]

    def save(self, run: RunFolder) -> None:
        write_atomically(run.start / FILE, json.dumps(vars(self), default=str))

    @classmethod
    def load(cls, run: RunFolder) -> Self | None:
        if not (run.start / FILE).exists():
            return None
        values = json.loads((run.start / FILE).read_bytes())
        return cls(**values | {"top": Path(values["top"]), "objects": Path(values["objects"])})


MAX_FILES = 2_000_000
LARGEST_COPIED_BYTES = 256 * 2**20
LONG_AGO = 946684800
RAW_BYTES = "* -text -filter -ident !eol !diff !working-tree-encoding\n"
ALWAYS_IGNORED = b"__pycache__/\n*.py[co]\n*.orig\n*.rej\n.coverage\nnohup.out\n"


async def freeze(checkout: Checkout, run: RunFolder) -> Start:
    began = time.time_ns()
    remove(run.start)
    remove(run.base)
    run.base.mkdir(parents=True)
    history, rules, tag, _ = await asyncio.gather(
        checkout.history(),
        checkout.ignore_rules(),
        checkout.ask("describe", "--tags", "--abbrev=0"),
        _create_repository(checkout, run.start),
    )
    top, own = checkout.top, _own_folders(checkout.top, run)
    (run.start / "info/exclude").write_bytes(ALWAYS_IGNORED + rules + _rules_for(own))
    env = {
        "GIT_DIR": str(run.start),
        "GIT_WORK_TREE": str(top),
        "GIT_ALTERNATE_OBJECT_DIRECTORIES": quote(str(checkout.objects)),
    }
    (clean, unclean, submodules), (untracked, ignored) = await asyncio.gather(
        _survey_index(top, env), list_others(top, env)
    )
    changed = list(unclean)
    for path in submodules:
        files, more_ignored = await list_submodule(top, path)
        changed, ignored = changed + files, ignored + more_ignored
    new, large, foreign = _sort_untracked(top, untracked)
    clones = [path for path in untracked if path.endswith("/")]
    nested, more_ignored = await _list_clones(top, clones, submodules)
    ignored += more_ignored
    with (run.start / "info/exclude").open("ab") as exclude:
        exclude.write(_rules_for(foreign + large + clones))
    copied = await asyncio.to_thread(copy_files, top, run.base, changed + new)
    if not (clean or copied):
        raise InputError(f"the repository {top} holds no files")
    start = Start(
        top=top,
        subfolder=checkout.subfolder,
        objects=checkout.objects,
        head=next(iter(history), None),
        boundary=[
            commit
            for commit, parents in history.items()
            if (checkout.shallow and not parents) or not history.keys() >= set(parents)
        ],
        tag=tag,
        clean=clean,
        copied=copied,
        unclean=unclean,
        ignored=_outermost(ignored + foreign, beside=own),
        own=own,
        overview=describe(top, checkout.subfolder, [*clean, *copied]),
        unversioned=large + nested,
        frozen_at=began,
    )
    start.save(run)
    return start


async def _create_repository(checkout: Checkout, start: Path) -> None:
    options = ("--bare", "--template=", "-b", "main", f"--object-format={checkout.object_format}")
    await git("init", "-q", *options, start, cwd=start.parent)
    (start / "info").mkdir()
    (start / "info/attributes").write_text(RAW_BYTES)
    if await checkout.ask("config", "--bool", "index.sparse") == "true":
        # To read a sparse index whole, git would write trees into the user's repository.
        listing = ("ls-files", "-z", "--stage", "--sparse")
        entries = split_paths(await git(*listing, cwd=checkout.top, user_config=True))
        files = join_paths(entry for entry in entries if not entry.endswith("/"))
        await git("update-index", "-z", "--index-info", cwd=start, stdin=files)
        return
    # The user's index knows which files are unchanged, and spares us reading them.
    for file in (checkout.index, *checkout.index.parent.glob("sharedindex.*")):
        with suppress(FileNotFoundError):
            shutil.copy2(file, start)


async def _survey_index(
    top: Path, env: dict[str, str]
) -> tuple[dict[str, int], list[str], list[str]]:
    """The files that equal their blobs, with their mtimes; all other entries; the submodules."""
    records = split_paths(await git("ls-files", "-z", "--stage", "-v", cwd=top, env=env))
    if len(records) > MAX_FILES:
        raise InputError(f"{top} has more than {MAX_FILES:,} files, the limit")
    entries = [(*about.split(), path) for about, _, path in (r.partition("\t") for r in records)]
    blobs = "".join(f"{entry[2]}\n" for entry in entries).encode()
    sizes, edited, statuses = await asyncio.gather(
        git("cat-file", "--batch-check=%(objectsize)", "--buffer", cwd=top, env=env, stdin=blobs),
        git("diff-files", "-z", "--name-only", "--ignore-submodules", cwd=top, env=env),
        asyncio.to_thread(_statuses, top, [entry[4] for entry in entries]),
    )
    differing = set(split_paths(edited))
    clean = {}
    for (tag, mode, *_, path), size, status in zip(
        entries, sizes.splitlines(), statuses, strict=True
    ):
        # Another size means that git converts the file: line endings, LFS, an encoding.
        same = status and b"%d" % status.st_size == size and mode_of(status) == mode
        if status and same and tag == "H" and path not in differing:
            clean[path] = status.st_mtime_ns
    unclean = list(dict.fromkeys(entry[4] for entry in entries if entry[4] not in clean))
    return clean, unclean, [entry[4] for entry in entries if entry[1] == "160000"]


def _statuses(top: Path, paths: list[str]) -> list[os.stat_result | None]:
    def status(path: str) -> os.stat_result | None:
        try:
            return os.lstat(f"{top}/{path}")
        except OSError:
            return None

    return [status(path) for path in paths]


def _sort_untracked(top: Path, untracked: list[str]) -> tuple[list[str], list[str], list[str]]:
    """The user's new files, the very large ones, and what git was merely not told to ignore."""
    folders = {str(parent) for path in untracked for parent in Path(path).parents[:-1]}
    foreign = {f"{folder}/" for folder in folders if is_dependency_folder(top / folder)}
    installed, new, large = tuple(foreign), list[str](), list[str]()
    for path, status in zip(untracked, _statuses(top, untracked), strict=True):
        if status and not path.startswith(installed) and not path.endswith("/"):
            if is_private_work(top, path):
                foreign.add(path)
            else:
                (large if status.st_size > LARGEST_COPIED_BYTES else new).append(path)
    return new, large, sorted(foreign)


async def _list_clones(
    top: Path, clones: list[str], submodules: list[str]
) -> tuple[list[str], list[str]]:
    """The work in nested repositories, beyond what submodules track, and their other paths."""
    work, others = list[str](), list[str]()
    for path in (*submodules, *(clone.rstrip("/") for clone in clones)):
        if (top / path / ".git").exists() and not (top / path).is_symlink():
            with suppress(GitError):
                if path not in submodules:
                    tracked, rest = await list_submodule(top, path)
                    work, others = work + tracked, others + rest
                untracked, _ = await list_others(top / path, {})
                new, large, foreign = _sort_untracked(top, [f"{path}/{p}" for p in untracked])
                work, others = work + new + large, others + foreign
    return work, others


def _own_folders(top: Path, run: RunFolder) -> list[str]:
    """This run's folder, if it lies in the repository: no sandbox may see it."""
    inside = run.path.resolve().is_relative_to(top)
    return [f"{run.path.resolve().relative_to(top)}/"] if inside else []


def _rules_for(paths: list[str]) -> bytes:
    literal = (re.sub(r"([][*?\\ ])", r"\\\1", path) for path in paths)
    return os.fsencode("".join(f"/{path}\n" for path in literal))


def _outermost(paths: list[str], beside: list[str]) -> list[str]:
    kept: list[str] = []
    for path in sorted(set(paths)):
        nested = kept and kept[-1].endswith("/") and path.startswith(kept[-1])
        if not nested and not path.startswith(tuple(beside)):
            kept.append(path)
    return kept


def freeze_ignored(
    start: Start, base: Path, include: Sequence[str], check: Callable[[], None], *, copy_all: bool
) -> list[Live]:
    """Copy into `base` those that get in, but for the dependencies that it returns."""
    admission = Admission(start.top, Listing([*start.paths, *start.unversioned]), include, check)
    work = set(start.unversioned)
    admission.sort((p for p in start.ignored if p not in work), start.own, copy_all=copy_all)
    for path in [*start.unversioned, *admission.files]:
        check()
        _freeze_file(start, base, path)
    for path in admission.folders:
        make_folders(base, path)
    for path, data in admission.stand_ins.items():
        if (start.top / path).is_dir():
            make_folders(base, path)
        else:
            write_file(base, path, File(PLAIN, data))
    return admission.live


def _freeze_file(start: Start, base: Path, path: str) -> None:
    try:
        if mode_of(os.lstat(source := start.top / path)):
            clone_file(source, copy := vacate(base, path))
            if start.frozen_at and source.lstat().st_mtime_ns > start.frozen_at:
                # It may be built from other source. So old, it is one that a build makes anew.
                os.utime(copy, (LONG_AGO, LONG_AGO), follow_symlinks=False)
    except (FileNotFoundError, PermissionError):
        return
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        raise InputError(
            f"the disk is too full for a copy of {path}: choose another with --out, or leave the "
            f"folder out with --set 'sandbox.include=[\"!{path.partition('/')[0]}\"]'"
        ) from None


def copy_files(top: Path, base: Path, paths: list[str]) -> list[str]:
    """Copy those that exist, and return them."""
    copied, real_folders = [], dict[str, bool]()
    for path, status in zip(paths, _statuses(top, paths), strict=True):
        folder = path.rpartition("/")[0]
        if status and mode_of(status):
            if folder not in real_folders:
                # A tracked folder that became a symlink would lead out of the repository.
                real_folders[folder] = (top / folder).resolve() == top / folder
                if real_folders[folder]:
                    (base / folder).mkdir(parents=True, exist_ok=True)
            if real_folders[folder]:
                shutil.copy2(top / path, base / path, follow_symlinks=False)
                copied.append(path)
    return copied
