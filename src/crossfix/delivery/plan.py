"""All that can be checked is checked before the run; the patch is handed over after it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from crossfix.core.errors import CrossfixError
from crossfix.core.task import Task
from crossfix.delivery import describe
from crossfix.delivery.branch import BranchPlan, commit_to, plan_branch
from crossfix.delivery.checkout import UserRepo
from crossfix.delivery.chosen import Chosen
from crossfix.delivery.edits import read_edits
from crossfix.delivery.options import Delivery, DeliveryError, DeliveryOptions
from crossfix.delivery.recheck import recheck
from crossfix.delivery.tree import build_tree
from crossfix.delivery.worktree import apply_edits
from crossfix.workspace.checkout import find_checkout

if TYPE_CHECKING:
    from crossfix.delivery.remote import Destination


@dataclass
class DeliveryPlan:
    apply_to: Path | None
    branch: BranchPlan | None = None
    destination: "Destination | None" = None


async def prepare(
    task: Task, wishes: DeliveryOptions, notify: Callable[[str], None]
) -> DeliveryPlan:
    """Raises `InputError` for whatever is already known to stand in the way."""
    checkout = UserRepo((await find_checkout(task.repo)).top)
    plan = DeliveryPlan(checkout.top if wishes.apply else None)
    if wishes.pr or wishes.branch is not None:
        name = describe.branch_name(task) if wishes.branch is None else wishes.branch
        plan.branch = await plan_branch(checkout, name, describe.subject_of(task), wishes.pr)
    if wishes.pr and plan.branch:
        from crossfix.delivery.publish import rehearse

        plan.destination = await rehearse(plan.branch, task.url, wishes, notify)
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
