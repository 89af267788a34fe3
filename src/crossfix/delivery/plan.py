"""All that can be checked is checked before the run; the patch is delivered after it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from crossfix.core.errors import CrossfixError
from crossfix.core.task import Task
from crossfix.delivery import Delivery, DeliveryError, DeliveryOptions, describe
from crossfix.delivery.branch import BranchPlan, build_tree, commit_to, plan_branch
from crossfix.delivery.chosen import Chosen
from crossfix.delivery.recheck import recheck
from crossfix.delivery.worktree import apply_edits
from crossfix.workspace.checkout import find_checkout

if TYPE_CHECKING:
    from crossfix.delivery.publish import Destination

from tempfile import TemporaryDirectory

from crossfix.delivery import Obstacle
from crossfix.workspace.changes import File
from crossfix.workspace.edits import Edit
from crossfix.workspace.patches import PatchStore


@dataclass
class DeliveryPlan:
    apply_to: Path | None
    branch: BranchPlan | None = None
    destination: "Destination | None" = None


async def prepare(
    task: Task, options: DeliveryOptions, notify: Callable[[str], None]
) -> DeliveryPlan:
    """Raises `InputError` for whatever is already known to stand in the way."""
    checkout = await find_checkout(task.repo)
    plan = DeliveryPlan(checkout.top if options.apply else None)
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
    try:
        edits = await read_edits(chosen)
        if new := plan.branch:
            tree = await build_tree(new.checkout, new.head, edits)
            await recheck(new, tree, chosen, edits, notify)
            commit = await commit_to(new, tree, describe.commit_message(chosen))
            done.branch = new.name
            if plan.destination:
                from crossfix.delivery.publish import publish

                done.pull_request = await publish(new, plan.destination, commit, chosen, notify)
        if plan.apply_to:
            done.files, done.applied = await apply_edits(plan.apply_to, edits), True
    except CrossfixError as error:
        raise DeliveryError(str(error), chosen.run.path, done) from None
    return done


async def read_edits(chosen: Chosen) -> dict[str, Edit]:
    start = chosen.run.start
    if not start.is_dir():
        raise Obstacle("this run did not keep its starting tree: use `git apply` on its patch.diff")
    after: dict[str, File | None] = {}
    with TemporaryDirectory() as scratch:
        store = PatchStore(start, Path(scratch))
        for diff in chosen.diffs:
            after |= await store.read(diff)
    before = await store.originals(after)
    return {path: Edit(before.get(path), file) for path, file in after.items()}
