"""Where a pull request goes, pushing its branch, and opening its draft, once for an issue."""

from collections.abc import Callable
from dataclasses import dataclass

from crossfix.core.errors import InputError
from crossfix.core.git import GitError
from crossfix.core.text import counted
from crossfix.delivery import DeliveryOptions, describe
from crossfix.delivery.branch import BranchPlan, is_ours, point_branch, same_change
from crossfix.delivery.chosen import Chosen
from crossfix.delivery.forges import Forge, PullRequest, RequestRoute, open_forge
from crossfix.delivery.forges.sites import (
    ForgeProject,
    Site,
    known_sites,
    parse_issue_url,
    parse_remote,
    parse_request_url,
    signed_in,
)
from crossfix.selection.sources import PullRequestHead
from crossfix.workspace.checkout import Checkout

_NO_PROMPT = {"GIT_TERMINAL_PROMPT": "0"}
_ONLY_THIS = ("--no-follow-tags", "--recurse-submodules=no")


@dataclass(frozen=True)
class Destination:
    site: Site
    remote: str
    route: RequestRoute


async def rehearse(
    plan: BranchPlan, issue_url: str | None, options: DeliveryOptions, notify: Callable[[str], None]
) -> Destination:
    """All the checks of publishing, with nothing sent."""
    checkout = plan.checkout
    to = await _find_destination(checkout, plan.head, issue_url, plan.name, options, notify)
    async with open_forge(to.site, notify) as forge:
        pushed, request = await _earlier_request(checkout, to, forge, plan.subject)
    await _push(checkout, to, plan.head, pushed, dry_run=True)
    if request:
        notify(f"{request.url} is open for this issue already; a new patch will replace its own.")
    return to


async def publish(
    plan: BranchPlan,
    to: Destination,
    commit: str,
    chosen: Chosen,
    notify: Callable[[str], None],
) -> str:
    """Returns the request's URL."""
    checkout, body = plan.checkout, describe.request_body(chosen)
    async with open_forge(to.site, notify) as forge:
        pushed, request = await _earlier_request(checkout, to, forge, plan.subject)
        if pushed and await same_change(checkout, pushed, commit):
            await point_branch(checkout, plan.name, pushed, commit)
        else:
            await _push(checkout, to, commit, pushed)
            if request:
                await forge.describe(to.route, request, body)
        request = request or await forge.create_draft(to.route, describe.title(chosen.task), body)
    return request.url


async def find_request(
    url: str, checkout: Checkout, notify: Callable[[str], None]
) -> PullRequestHead:
    """A pull request's commits, and the remote that has them: one of the user's, for its login."""
    address = parse_request_url(url)
    project = address.project
    async with open_forge(signed_in(project.site), notify) as forge:
        found = await forge.commits(project.path, address.number)
    remotes = await _remotes(checkout, [project.site])
    own = (name for name, to in remotes.items() if to and to.same_as(project))
    remote = next(own, f"{project.site.url}/{project.path}.git")
    return PullRequestHead(address.request_url, remote, found.head, found.base, found.base_branch)


async def _find_destination(
    checkout: Checkout,
    head: str,
    issue_url: str | None,
    branch: str,
    options: DeliveryOptions,
    notify: Callable[[str], None],
) -> Destination:
    home = parse_issue_url(issue_url).project if issue_url else None
    remotes = await _remotes(checkout, [home.site, *known_sites()] if home else known_sites())
    remote = await _push_remote(checkout, list(remotes), options.remote)
    # A mirror, or an alias in the ssh settings, does not say which project it is.
    project = remotes[remote] or home
    if project is None:
        raise InputError(
            f"--pr cannot tell which GitHub or GitLab project the remote `{remote}` is: "
            "give the issue as a URL, or name a self-hosted site in GH_HOST or GITLAB_HOST"
        )
    site = signed_in(project.site)
    if not site.token:
        raise InputError(f"--pr needs a token for {site.host}: {site.token_advice}")
    async with open_forge(site, notify) as forge:
        source = target = await forge.repository(project.path)
        if source.parent and not (home and home.same_as(ForgeProject(site, source.path))):
            target = await forge.repository(source.parent)
    upstream = ForgeProject(site, target.path)
    base_remote = next(
        (name for name, to in remotes.items() if to and to.same_as(upstream)), remote
    )
    base = await _base(checkout, base_remote, head, options.base, target.default_branch)
    if branch in (base, source.default_branch):
        raise InputError(f"--pr would push to {branch} itself: name another with --branch")
    return Destination(site, remote, RequestRoute(source, branch, target, base))


async def _remotes(checkout: Checkout, sites: list[Site]) -> dict[str, ForgeProject | None]:
    found = {}
    for name in (await checkout.run("remote")).split():
        # As written, and as `insteadOf` rewrites it: either may be the one that names the site.
        urls = [
            await checkout.ask("remote", "get-url", "--push", "--", name),
            await checkout.ask("config", f"remote.{name}.url"),
        ]
        found[name] = next(filter(None, (parse_remote(url, sites) for url in urls if url)), None)
    return found


async def _push_remote(checkout: Checkout, names: list[str], wanted: str | None) -> str:
    usual = names[0] if len(names) == 1 else "origin"
    name = wanted or await checkout.ask("config", "pushDefault") or usual
    if name not in names or name.startswith("-"):
        raise InputError(f"--pr needs a remote to push to, and there is no `{name}`: see --remote")
    return name


async def _base(
    checkout: Checkout, remote: str, head: str, wanted: str | None, default: str | None
) -> str:
    """A branch on the remote that has `head`, so that none of the user's commits gets pushed."""
    current = await checkout.ask("symbolic-ref", "--quiet", "--short", "HEAD")
    tracked = await checkout.ask("config", f"branch.{current}.merge") if current else None
    usual = [tracked and tracked.removeprefix("refs/heads/"), current, default]
    problem = f"{remote} has no branch {wanted or default}: name the target with --base"
    for name in dict.fromkeys(filter(None, [wanted] if wanted else usual)):
        if tip := await _tip(checkout, remote, name):
            ahead = int(await checkout.run("rev-list", "--count", head, f"^{tip}"))
            if not ahead:
                return name
            problem = (
                f"HEAD has {counted(ahead, 'commit')} that {remote}/{name} has not, and --pr "
                "publishes only its own: push first, or name the target with --base"
            )
    raise InputError(problem)


async def _tip(checkout: Checkout, remote: str, branch: str) -> str | None:
    """The remote branch's commit, fetched if need be. No local ref moves."""
    ref = f"refs/heads/{branch}"
    try:
        listed = await checkout.run("ls-remote", remote, ref, env=_NO_PROMPT)
        tip = next(
            (line.split()[0] for line in listed.splitlines() if line.split()[1] == ref), None
        )
        if tip and not await checkout.commit_of(tip):
            quietly = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
            await checkout.run("fetch", *quietly, remote, ref, env=_NO_PROMPT)
    except GitError as error:
        raise InputError(f"cannot read the remote {remote}: {error}") from None
    return tip


async def _earlier_request(
    checkout: Checkout, to: Destination, forge: Forge, subject: str
) -> tuple[str | None, PullRequest | None]:
    """The pushed commit and the open request that a run before this one left, if they may be
    replaced: nobody has added to the branch, or marked the draft as ready."""
    tip = await _tip(checkout, to.remote, to.route.branch)
    if tip and not await is_ours(checkout, tip, subject):
        raise InputError(
            f"{to.remote}/{to.route.branch} holds work that would be overwritten: "
            "name another branch with --branch"
        )
    request = await forge.open_request(to.route)
    if request and not request.draft:
        raise InputError(f"{request.url} is open already, and no longer a draft")
    return tip, request


async def _push(
    checkout: Checkout, to: Destination, commit: str, was: str | None, *, dry_run: bool = False
) -> None:
    ref = f"refs/heads/{to.route.branch}"
    options = [*_ONLY_THIS, f"--force-with-lease={ref}:{was or ''}"] + ["--dry-run"] * dry_run
    try:
        await checkout.run("push", *options, to.remote, f"{commit}:{ref}", env=_NO_PROMPT)
    except GitError as error:
        raise InputError(f"cannot push to {to.remote}: {error}") from None
