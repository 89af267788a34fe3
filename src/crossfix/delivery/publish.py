"""Pushing the branch and opening its draft, at most once for an issue."""

from collections.abc import Callable

from crossfix.delivery import branch, describe, remote
from crossfix.delivery.branch import BranchPlan
from crossfix.delivery.chosen import Chosen
from crossfix.delivery.forges.connect import open_forge
from crossfix.delivery.options import DeliveryOptions


async def rehearse(
    plan: BranchPlan, issue_url: str | None, wishes: DeliveryOptions, notify: Callable[[str], None]
) -> remote.Destination:
    """All the checks of publishing, with nothing sent."""
    checkout = plan.checkout
    to = await remote.find_destination(checkout, plan.head, issue_url, plan.name, wishes, notify)
    async with open_forge(to.site, notify) as forge:
        pushed, request = await remote.earlier_request(checkout, to, forge, plan.subject)
    await remote.push(checkout, to, plan.head, pushed, dry_run=True)
    if request:
        notify(f"{request.url} is open for this issue already; a new patch will replace its own.")
    return to


async def publish(
    plan: BranchPlan,
    to: remote.Destination,
    commit: str,
    chosen: Chosen,
    notify: Callable[[str], None],
) -> str:
    """Returns the request's URL."""
    checkout, body = plan.checkout, describe.request_body(chosen)
    async with open_forge(to.site, notify) as forge:
        pushed, request = await remote.earlier_request(checkout, to, forge, plan.subject)
        if pushed and await branch.same_change(checkout, pushed, commit):
            await branch.point_branch(checkout, plan.name, pushed, commit)
        else:
            await remote.push(checkout, to, commit, pushed)
            if request:
                await forge.describe(to.route, request, body)
        request = request or await forge.create_draft(to.route, describe.title(chosen.task), body)
    return request.url
