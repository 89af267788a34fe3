"""One commit on top of HEAD, which holds the patch and nothing else from the working tree.

It is made without the working tree, the index or the current branch.
"""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from crossfix.core.errors import InputError
from crossfix.delivery import Obstacle
from crossfix.workspace.changes import SYMLINK, File
from crossfix.workspace.checkout import Checkout
from crossfix.workspace.edits import Conflict, Edit, carry_over
from crossfix.workspace.patches import FOLDER, GITLINK, entries_at, files_at

_NOBODY = {"NAME": "crossfix", "EMAIL": "crossfix@localhost"}


@dataclass(frozen=True)
class BranchPlan:
    checkout: Checkout
    name: str
    head: str
    """As it was when the plan was made: the user may switch branch during the run."""
    subject: str
    replaces: bool
    """Whether crossfix's own earlier commit for `subject` may go."""


async def plan_branch(checkout: Checkout, name: str, subject: str, replaces: bool) -> BranchPlan:
    head = await checkout.commit_of("HEAD")
    if head is None:
        raise InputError("a branch goes on top of HEAD, and this repository has no commit yet")
    await _check_name(checkout, name)
    plan = BranchPlan(checkout, name, head, subject, replaces)
    await _replaceable_tip(plan)
    return plan


async def commit_to(plan: BranchPlan, tree: str, message: str) -> str:
    was = await _replaceable_tip(plan)
    commit = await _commit(plan.checkout, tree, plan.head, message, plan.subject)
    await point_branch(plan.checkout, plan.name, commit, was)
    return commit


async def _check_name(checkout: Checkout, name: str) -> None:
    if not name or await checkout.ask("check-ref-format", "--branch", name) != name:
        raise InputError(f"`{name}` is not a valid name for a branch")
    branches = await checkout.run("for-each-ref", "--format=%(refname:strip=2)", "refs/heads")
    for other in branches.splitlines():
        if other.startswith(f"{name}/") or name.startswith(f"{other}/"):
            raise InputError(f"git cannot have a branch {name} beside {other}: pass --branch NAME")


async def _replaceable_tip(plan: BranchPlan) -> str | None:
    """The branch's commit, if it exists."""
    checkout, name = plan.checkout, plan.name
    tip = await checkout.commit_of(f"refs/heads/{name}")
    if tip and not (plan.replaces and await is_ours(checkout, tip, plan.subject)):
        raise InputError(f"there is a branch {name} already: name another with --branch")
    if tip and await checkout.run("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{name}"):
        raise InputError(f"the branch {name} is checked out: switch away from it first")
    return tip


def _seal(subject: str, tree: str) -> str:
    """It covers the tree, so it no longer fits once somebody has amended the commit."""
    return f"Crossfix-Id: {hashlib.sha256(f'{subject} {tree}'.encode()).hexdigest()[:16]}"


async def is_ours(checkout: Checkout, commit: str, subject: str) -> bool:
    lines = (await checkout.run("cat-file", "commit", commit)).splitlines()
    return _seal(subject, lines[0].removeprefix("tree ")) in lines


async def own_branch(checkout: Checkout, subject: str) -> str | None:
    """The newest branch whose tip crossfix made for that subject."""
    fields = "--format=%(refname:strip=2) %(tree) %(trailers:key=Crossfix-Id,separator=%x20)"
    listed = await checkout.run("for-each-ref", "--sort=-committerdate", fields, "refs/heads")
    rows = (f"{line}  ".split(" ", 2) for line in listed.splitlines())
    return next((name for name, tree, seal in rows if seal.strip() == _seal(subject, tree)), None)


async def same_change(checkout: Checkout, one: str, other: str) -> bool:
    shapes = await checkout.run("rev-list", "--no-walk", "--format=%T %P", one, other)
    return len(set(shapes.splitlines()[1::2])) == 1


async def _commit(checkout: Checkout, tree: str, parent: str, message: str, subject: str) -> str:
    """By the user, or by crossfix where git knows no user, as in CI."""
    env: dict[str, str] = {}
    for role in ("AUTHOR", "COMMITTER"):
        if not await checkout.ask("var", f"GIT_{role}_IDENT"):
            env |= {f"GIT_{role}_{key}": value for key, value in _NOBODY.items()}
    signs = await checkout.ask("config", "--type=bool", "commit.gpgSign") == "true"
    text = f"{message}\n\n{_seal(subject, tree)}\n".encode()
    options = ["-p", parent, *(["-S"] if signs else [])]
    return await checkout.run("commit-tree", *options, tree, stdin=text, env=env)


async def point_branch(checkout: Checkout, name: str, commit: str, was: str | None) -> None:
    await checkout.run("update-ref", "-m", "crossfix", f"refs/heads/{name}", commit, was or "")


async def build_tree(checkout: Checkout, head: str, edits: Mapping[str, Edit]) -> str:
    """`head` with the edits, which were made to a working tree that may have differed from it."""
    await _check_nothing_in_the_way(checkout, head, edits)
    committed = await files_at(checkout.raw, head, edits)
    lines, conflicts, deleted = [], [], f"0 {'0' * len(head)}"
    for path, edit in edits.items():
        try:
            merged = await _merged(checkout, path, edit, committed.get(path))
            lines.append(f"{await _stored(checkout, merged) if merged else deleted}\t{path}\0")
        except Conflict:
            conflicts.append(path)
    if conflicts:
        raise Obstacle(
            f"the patch builds on changes to {', '.join(conflicts)} that are not in HEAD, and a "
            "branch holds no uncommitted work: commit them first, or apply it without a branch"
        )
    # Deletions first: a folder may take a file's place.
    stdin = os.fsencode("".join(sorted(lines)))
    with TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
        await checkout.own_index("read-tree", head, env=env)
        await checkout.own_index("update-index", "-z", "--index-info", stdin=stdin, env=env)
        tree = await checkout.own_index("write-tree", env=env)
    if tree == await checkout.run("rev-parse", f"{head}^{{tree}}"):
        raise Obstacle("HEAD has this change already")
    return tree


async def _check_nothing_in_the_way(
    checkout: Checkout, head: str, edits: Mapping[str, Edit]
) -> None:
    """Git would silently replace a submodule, a file or a folder to make room for a new path."""
    folders = {str(folder) for path in edits for folder in Path(path).parents[:-1]}
    written = [path for path, edit in edits.items() if edit.after]
    entries = await entries_at(checkout.raw, head, folders) | await entries_at(
        checkout.raw, head, written, recurse=True
    )
    for path, (mode, _) in entries.items():
        if mode == GITLINK:
            raise Obstacle(f"the patch changes the submodule {path}: apply it without a branch")
        if mode != FOLDER and path not in edits:
            raise Obstacle(f"the patch cannot go on HEAD without replacing {path}")


async def _merged(checkout: Checkout, path: str, edit: Edit, committed: File | None) -> File | None:
    if committed is None or edit.before is None or committed.data != edit.before.data:
        crlf = committed is not None and b"\r\n" in committed.data
        before = await _as_committed(checkout, path, edit.before, crlf)
        edit = Edit(before, await _as_committed(checkout, path, edit.after, crlf))
    return await carry_over(edit, committed)


async def _stored(checkout: Checkout, file: File) -> str:
    blob = await checkout.run("hash-object", "-w", "--no-filters", "--stdin", stdin=file.data)
    return f"{file.mode} {blob}"


async def _as_committed(
    checkout: Checkout, path: str, file: File | None, crlf: bool
) -> File | None:
    """A working-tree file after the user's line-ending rules and filters, as `git add` has it.
    That leaves the endings alone in a file that was committed with CRLF."""
    if file is None or file.mode == SYMLINK:
        return file
    settings = ["-c", "core.safecrlf=false", *(["-c", "core.autocrlf=false"] if crlf else [])]
    blob = await checkout.run(
        *settings, "hash-object", "-w", f"--path={path}", "--stdin", stdin=file.data
    )
    return File(file.mode, await checkout.raw("cat-file", "blob", blob))
