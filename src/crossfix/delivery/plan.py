"""All that can be checked is checked before the run; the patch is delivered after it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from crossfix.core.errors import CrossfixError
from crossfix.core.task import Task
from crossfix.core.text import some
from crossfix.delivery import Delivery, DeliveryError, DeliveryOptions, describe
from crossfix.delivery.branch import BranchPlan, build_tree, commit_to, plan_branch
from crossfix.delivery.chosen import Chosen
from crossfix.delivery.recheck import recheck
from crossfix.delivery.undo import ApplyJournal
from crossfix.delivery.worktree import merge_with_present
from crossfix.workspace.capture import moved_out
from crossfix.workspace.checkout import Checkout, find_checkout
from crossfix.workspace.split import combine
from crossfix.workspace.uncommitted import protect

if TYPE_CHECKING:
    from crossfix.delivery.publish import Destination

from tempfile import TemporaryDirectory

from crossfix.delivery import Obstacle
from crossfix.workspace.changes import Changes, mixes_encodings
from crossfix.workspace.edits import Edit, find_moves
from crossfix.workspace.patches import PatchStore, files_at

Edits = dict[str, Edit]


@dataclass
class DeliveryPlan:
    """What `prepare` found possible, for `deliver` to do."""

    checkout: Checkout
    apply: bool
    branch: BranchPlan | None = None
    destination: "Destination | None" = None


async def prepare(
    task: Task, options: DeliveryOptions, notify: Callable[[str], None]
) -> DeliveryPlan:
    """Raises `InputError` for whatever is already known to stand in the way."""
    checkout = await find_checkout(task.repo)
    plan = DeliveryPlan(checkout, options.apply)
    if options.pr or options.branch is not None:
        name = describe.branch_name(task) if options.branch is None else options.branch
        plan.branch = await plan_branch(checkout, name, describe.subject_of(task), options.pr)
    if options.pr and plan.branch:
        from crossfix.delivery.publish import rehearse

        plan.destination = await rehearse(plan.branch, task.url, options, notify)
    return plan


async def deliver(plan: DeliveryPlan, chosen: Chosen, notify: Callable[[str], None]) -> Delivery:
    """A `DeliveryError` says what was done before the failure."""
    done = Delivery(chosen.name, verified=not chosen.doubt)
    done.run, done.checkout = str(chosen.run.path), str(plan.checkout.top)
    try:
        fix, tests, edits = await _read_edits(chosen)
        _check_whole(edits, chosen)
        if new := plan.branch:
            tree = await build_tree(new.checkout, new.head, edits)
            await recheck(new, tree, chosen, edits, notify)
            commit = await commit_to(new, tree, describe.commit_message(chosen))
            done.branch = new.name
            if plan.destination:
                from crossfix.delivery.publish import publish

                done.pull_request = await publish(new, plan.destination, commit, chosen, notify)
        if plan.apply:
            journal = ApplyJournal(plan.checkout.top)
            with journal.locked():
                journal.recover()
                needed = await merge_with_present(journal.top, edits)
                await _check_nothing_lost(plan.checkout, fix, tests, needed)
                journal.apply(needed, chosen.run.path)
            done.files, done.applied = list(needed), True
    except CrossfixError as error:
        raise DeliveryError(str(error), chosen.run.path, done) from None
    return done


async def _read_edits(chosen: Chosen) -> tuple[Edits, Edits, Edits]:
    """The fix, the changes to tests, and both, as whole files that can be merged."""
    start = chosen.run.start
    if not start.is_dir():
        raise Obstacle("this run did not keep its starting tree: use `git apply` on its patch.diff")
    with TemporaryDirectory() as scratch:
        store = PatchStore(start, Path(scratch))
        fix, tests = [await store.read(diff) for diff in (*chosen.diffs, b"")[:2]]
    before = await store.originals({*fix, *tests})

    def as_edits(changes: Changes) -> Edits:
        return {path: Edit(before.get(path), file) for path, file in changes.items()}

    return as_edits(fix), as_edits(tests), as_edits(combine(fix, tests))


def _check_whole(edits: Edits, chosen: Chosen) -> None:
    """A captured patch passes. One by another agent or by an earlier release may not."""
    moves = find_moves(edits)
    deleted = {p: e.before for p, e in edits.items() if e.before and not e.after and p not in moves}
    for path, to in moved_out(deleted, chosen.summary.left_out).items():
        raise Obstacle(f"the patch is half of a move: it deletes {path}, and lacks {to}")
    for path, edit in edits.items():
        if edit.before and edit.after and mixes_encodings(edit.before.data, edit.after.data):
            raise Obstacle(f"the patch would leave {path} in two encodings")


async def _check_nothing_lost(checkout: Checkout, fix: Edits, tests: Edits, needed: Edits) -> None:
    """It is judged by what git has now, not by what the run says. A part of a patch was never
    tested, so it is all or nothing."""
    head = await checkout.commit_of("HEAD")
    committed = await files_at(checkout.raw, head, needed) if head else {}
    moved = {path: needed[to] for path, to in find_moves(needed).items()}
    reasons: dict[str, str] = {}
    for part in (fix, tests):
        edits = {path: needed[path] for path in part if path in needed}
        for path in edits.keys() & fix.keys() & tests.keys():
            edits |= await merge_with_present(checkout.top, {path: part[path]})
        reasons |= protect(edits, committed, moved, tests=part is tests)[1]
    if reasons:
        raise Obstacle(
            "nothing was applied: the patch would delete, revert or replace uncommitted work in "
            f"{some(sorted(reasons))}; if that is what you want, commit that work first"
        )
