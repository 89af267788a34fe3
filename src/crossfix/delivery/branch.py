"""One commit on top of HEAD, made without the working tree, the index or the current branch."""

import hashlib
from dataclasses import dataclass

from crossfix.core.errors import InputError
from crossfix.delivery.checkout import UserRepo

_NOBODY = {"NAME": "crossfix", "EMAIL": "crossfix@localhost"}


@dataclass(frozen=True)
class BranchPlan:
    checkout: UserRepo
    name: str
    head: str
    """As it was when the plan was made: the user may switch branch during the run."""
    subject: str
    replaces: bool
    """Whether crossfix's own earlier commit for `subject` may go."""


async def plan_branch(checkout: UserRepo, name: str, subject: str, replaces: bool) -> BranchPlan:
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


async def _check_name(checkout: UserRepo, name: str) -> None:
    if await checkout.ask("check-ref-format", "--branch", name) != name:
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


async def is_ours(checkout: UserRepo, commit: str, subject: str) -> bool:
    lines = (await checkout.run("cat-file", "commit", commit)).splitlines()
    return _seal(subject, lines[0].removeprefix("tree ")) in lines


async def same_change(checkout: UserRepo, one: str, other: str) -> bool:
    shapes = await checkout.run("rev-list", "--no-walk", "--format=%T %P", one, other)
    return len(set(shapes.splitlines()[1::2])) == 1


async def _commit(checkout: UserRepo, tree: str, parent: str, message: str, subject: str) -> str:
    """By the user, or by crossfix where git knows no user, as in CI."""
    env: dict[str, str] = {}
    for role in ("AUTHOR", "COMMITTER"):
        if await checkout.ask("var", f"GIT_{role}_IDENT") is None:
            env |= {f"GIT_{role}_{key}": value for key, value in _NOBODY.items()}
    signs = await checkout.ask("config", "--type=bool", "commit.gpgSign") == "true"
    text = f"{message}\n\n{_seal(subject, tree)}\n".encode()
    options = ["-p", parent, *(["-S"] if signs else [])]
    return await checkout.run("commit-tree", *options, tree, stdin=text, env=env)


async def point_branch(checkout: UserRepo, name: str, commit: str, was: str | None) -> None:
    await checkout.run("update-ref", "-m", "crossfix", f"refs/heads/{name}", commit, was or "")
