"""Candidates that git holds: commits, branches, worktrees, and the uncommitted change.

They are judged on a commit, so the starting tree is the checkout wound back to it, with its
installed dependencies. Files are compared as the checkout has them, after its line-ending rules.
Whatever git has to write goes to a scratch folder.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

from crossfix.core.errors import InputError
from crossfix.core.files import remove
from crossfix.core.git import GitError, git, join_paths, quote, split_paths, write_settings
from crossfix.core.text import counted, some
from crossfix.runs.folder import RunFolder
from crossfix.selection.sources import Commit, GitSource, PullRequestHead, Worktree
from crossfix.workspace.capture import MAX_FILE_BYTES, read_file
from crossfix.workspace.changes import Changes, File
from crossfix.workspace.checkout import HISTORY, Checkout, find_checkout
from crossfix.workspace.edits import Conflict, Edit, carry_over
from crossfix.workspace.freeze import Start, freeze
from crossfix.workspace.overview import describe
from crossfix.workspace.patches import GITLINK, entries_at
from crossfix.workspace.trees import write_file

MAIN_BRANCHES = ("origin/HEAD", "main", "master", "origin/main", "origin/master")
NO_TRACE = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc")


async def take_changes(
    repo: Path,
    run: RunFolder,
    sources: Mapping[str, GitSource],
    base: str | None,
    notify: Callable[[str], None],
) -> str:
    """Gives the run its starting tree and those candidates. Returns a sentence that says what is
    compared with what."""
    checkout, scratch = await find_checkout(repo), run.work / "git"
    (scratch / "objects").mkdir(parents=True)
    history = _History(checkout, scratch, [checkout.objects], notify)
    if not await history.commit("HEAD"):
        raise InputError(f"{checkout.top} has no commit yet, so there is nothing to compare with")
    if base is not None and not await history.commit(base):
        raise InputError(f"there is no branch or commit `{base}`")
    changes = {name: await history.locate(source, base) for name, source in sources.items()}
    common = await history.newest([change.base for change in changes.values()] or [str(base)])
    for name, change in changes.items():
        edits = await history.edits(change)
        if not edits:
            raise InputError(f"{change.what} changes nothing, compared with {change.against}")
        if change.base != common:
            edits = await history.carried(edits, common, change.what)
        run.candidate(name).share.mkdir(parents=True)
        run.candidate(name).patch.write_bytes(await _diff(edits, Path(mkdtemp(dir=scratch))))
    (await history.wind_back(await freeze(checkout, run), common, run.base)).save(run)
    remove(scratch)
    said = [f"{change.what} with {change.against}" for change in changes.values()]
    compared = [f"Compared {some(said, 8, '; ')}."] * bool(said)
    return " ".join(compared + [f"The starting tree is {common[:10]}."] * (len(said) != 1))


@dataclass(frozen=True)
class _Change:
    what: str
    tip: str
    base: str
    about_base: str
    worktree: Checkout | None = None
    """Its uncommitted work is on top of `tip`."""

    @property
    def against(self) -> str:
        return f"{self.about_base} ({self.base[:10]})"


@dataclass(frozen=True)
class _History:
    """The checkout's repository, which is only read, and the commits that are lent or fetched."""

    checkout: Checkout
    scratch: Path
    lenders: list[Path]
    notify: Callable[[str], None]

    @property
    def _env(self) -> dict[str, str]:
        return {
            "GIT_OBJECT_DIRECTORY": str(self.scratch / "objects"),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": ":".join(quote(str(f)) for f in self.lenders),
            "GIT_INDEX_FILE": str(self.scratch / "index"),
            "GIT_LFS_SKIP_SMUDGE": "1",
            "GIT_TERMINAL_PROMPT": "0",
        }

    async def _git(self, *args: str, stdin: bytes = b"") -> bytes:
        return await self.checkout.raw(*args, stdin=stdin, env=self._env)

    async def _ask(self, *args: str) -> str:
        try:
            return os.fsdecode(await self._git(*args)).strip()
        except GitError:
            return ""

    async def commit(self, name: str) -> str:
        """Empty if there is none."""
        return await self._ask("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")

    async def locate(self, source: GitSource, base: str | None) -> _Change:
        worktree, target, other = None, "HEAD", "HEAD"
        match source:
            case Worktree(path):
                worktree = await find_checkout(path)
                self.lenders.append(worktree.objects)
                own = worktree.top == self.checkout.top
                what = "your working tree" if own else f"the worktree {path}"
                tip = await worktree.commit_of("HEAD") or ""
            case PullRequestHead():
                await self._fetch(source)
                what, tip, target, other = source.url, source.head, source.base, source.base_branch
            case Commit(name):
                what, tip = name, await self.commit(name)
                if not tip:
                    raise InputError(f"there is no file, folder, branch or commit `{name}`")
        if base is not None:
            target = other = base
        fork = await self._ask("merge-base", "--end-of-options", target, tip)
        if not fork:
            more = ": fetch more history, since this clone is shallow" * self.checkout.shallow
            raise InputError(f"{what} has no commit in common with {other}{more}")
        if fork == tip and isinstance(source, Commit) and base is None:
            return await self._within_head(what, tip)
        whole = fork == await self.commit(target)
        return _Change(what, tip, fork, other if whole else f"its fork from {other}", worktree)

    async def _within_head(self, name: str, tip: str) -> _Change:
        """HEAD has it already. A branch is what the main branch lacks, and a commit is itself."""
        ref = await self._ask("rev-parse", "--symbolic-full-name", name)
        if name in ("HEAD", "@") or not ref.startswith(("refs/heads/", "refs/remotes/")):
            if parent := await self.commit(f"{tip}^"):
                return _Change(name, tip, parent, "its parent")
            raise InputError(f"{name} has no parent in this clone, to be compared with")
        mains = [main for main in MAIN_BRANCHES if await self.commit(main)]
        fork = await self._ask("merge-base", tip, *mains) if mains else ""
        if fork in ("", tip):
            raise InputError(
                f"{name} has no commit that HEAD or the main branch lacks: say what to compare it "
                "with, by --base"
            )
        return _Change(name, tip, fork, "its fork from the main branch")

    async def _fetch(self, request: PullRequestHead) -> None:
        if missing := [one for one in (request.head, request.base) if not await self.commit(one)]:
            self.notify(f"Fetching {request.url}")
            # Unpacked, an object that the checkout has already would be touched there.
            fetch = ("-c", "fetch.unpackLimit=1", "-c", "fetch.writeCommitGraph=false", "fetch")
            try:
                await self._git(*fetch, *NO_TRACE, "--", request.remote, *missing)
            except GitError as error:
                raise InputError(f"cannot fetch {request.url}: {error}") from None

    async def newest(self, bases: list[str]) -> str:
        """The one that holds all the others, or else HEAD."""
        found = (await self._ask("merge-base", "--independent", "--end-of-options", *bases)).split()
        return found[0] if len(found) == 1 else await self.commit("HEAD")

    async def edits(self, change: _Change) -> dict[str, Edit]:
        paths = await self._differing(change.base, change.tip)
        if worktree := change.worktree:
            survey = RunFolder(Path(mkdtemp(dir=self.scratch)))
            present = set((await freeze(worktree, survey)).paths)
            paths = await self._with_uncommitted(paths, worktree, present)
            after: Changes = {p: read_file(worktree.top, p) for p in paths if p in present}
        else:
            after = await self._files(change.tip, paths)
        before = await self._files(change.base, paths)
        edits = {path: Edit(before.get(path), after.get(path)) for path in sorted(paths)}
        for path, edit in edits.items():
            _require_whole(path, edit.after)
        return {path: edit for path, edit in edits.items() if edit.before != edit.after}

    async def carried(self, edits: Mapping[str, Edit], onto: str, what: str) -> dict[str, Edit]:
        there, moved = await self._files(onto, edits), {}
        for path, edit in edits.items():
            try:
                moved[path] = Edit(there.get(path), await carry_over(edit, there.get(path)))
            except Conflict:
                raise InputError(
                    f"{what} conflicts in {path} with {onto[:10]}, on which the candidates are "
                    "compared: rebase it, or leave it out"
                ) from None
        return moved

    async def wind_back(self, start: Start, commit: str, files: Path) -> Start:
        """Turns a frozen working tree, whose copied files are in `files`, into that commit."""
        paths = await self._differing(commit, "HEAD")
        paths = await self._with_uncommitted(paths, self.checkout, set(start.paths))
        old = await self._files(commit, paths)
        for path in paths.intersection(start.copied):
            remove(files / path)
        for path, file in old.items():
            _require_whole(path, file)
            write_file(files, path, file)
        clean = {path: time for path, time in start.clean.items() if path not in paths}
        copied = [*(path for path in start.copied if path not in paths), *old]
        # The sandbox's history must be the checkout's own, and must not hold the change.
        head = await self._ask("merge-base", commit, "HEAD")
        lines = await self._ask("rev-list", f"--max-count={HISTORY}", "--parents", head, "--")
        past = {one: parents for one, *parents in map(str.split, lines.splitlines())}
        return replace(
            start,
            head=head or None,
            boundary=[
                one
                for one, parents in past.items()
                if (self.checkout.shallow and not parents) or not past.keys() >= set(parents)
            ],
            tag=await self._ask("describe", "--tags", "--abbrev=0", head),
            clean=clean,
            copied=copied,
            unclean=[*start.unclean, *(start.clean.keys() & paths)],
            ignored=[path for path in start.ignored if path not in old],
            overview=describe(start.top, start.subfolder, [*clean, *copied]),
        )

    async def _differing(self, old: str, new: str) -> set[str]:
        records = split_paths(await self._git("diff-tree", "-r", "-z", "--no-renames", old, new))
        pairs = dict(zip(records[1::2], records[::2], strict=True))
        return {path for path, about in pairs.items() if GITLINK not in about[1:].split()[:2]}

    async def _with_uncommitted(
        self, paths: set[str], checkout: Checkout, present: set[str]
    ) -> set[str]:
        """An untracked file counts only if a run would take it for the user's work."""
        status = ("status", "--porcelain=v2", "-z", "--no-renames", "--untracked-files=all")
        found, submodules = set(paths), []
        for record in split_paths(await checkout.raw(*status)):
            path = record.split(" ", {"1": 8, "u": 10}.get(record[0], 1))[-1]
            if record[0] in "1u" and record.split()[2].startswith("S"):
                submodules.append(path)
            elif record[0] in "1u" or path in present:
                found.add(path)
        if submodules and checkout is not self.checkout:
            self.notify(
                f"Changes in {counted(len(submodules), 'submodule')} are not examined, and are in "
                f"the starting tree: {some(submodules)}."
            )
        return found

    async def _files(self, commit: str, paths: Iterable[str]) -> dict[str, File]:
        """Those of the paths that are files there, as this checkout would write them."""
        paths = set(paths)
        entries = await entries_at(self._git, commit, paths, recurse=True)
        wanted = [path for path, (mode, _) in entries.items() if path in paths and mode != GITLINK]
        folder = Path(mkdtemp(dir=self.scratch))
        await self.checkout.own_index("read-tree", commit, env=self._env)
        write = ("checkout-index", f"--prefix={folder}/", "-z", "--stdin")
        await self.checkout.own_index(*write, stdin=join_paths(wanted), env=self._env)
        return {path: file for path in wanted if (file := read_file(folder, path))}


def _require_whole(path: str, file: File | None) -> None:
    if file and len(file.data) > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is larger than {MAX_FILE_BYTES // 2**20} MiB, the limit for a file that is "
            "changed or not yet committed: ignore it, or commit it apart"
        )


async def _diff(edits: Mapping[str, Edit], scratch: Path) -> bytes:
    for name in ("objects", "refs"):
        (scratch / name).mkdir()
    write_settings(scratch, "sha1")
    trees = []
    for side in ("before", "after"):
        (folder := scratch / side).mkdir()
        for path, edit in edits.items():
            if file := getattr(edit, side):
                write_file(folder, path, file)
        env = {"GIT_DIR": str(scratch), "GIT_WORK_TREE": str(folder)}
        await git("add", "--all", "--force", cwd=folder, env=env)
        trees.append((await git("write-tree", cwd=folder, env=env)).decode().strip())
    return await git("diff-tree", "-p", "--binary", "--no-renames", *trees, cwd=folder, env=env)
