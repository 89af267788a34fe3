"""Which forge a URL belongs to, and which token is for that forge."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field, replace
from typing import Literal
from urllib.parse import unquote, urlsplit

from crossfix.core.errors import InputError

Kind = Literal["github", "gitlab"]
_GITLAB_ISSUE = re.compile(r"/(.+?/.+?)(?:/-)?/(?:issues(?:/incident)?|work_items)/([0-9]+)/?")
_GITHUB_ISSUE = re.compile(r"/([^/]+/[^/]+)/issues/([0-9]+)/?")
_GITLAB_REQUEST = re.compile(r"/(.+?/.+?)(?:/-)?/merge_requests/([0-9]+)(?:/diffs|/commits)?/?")
_GITHUB_REQUEST = re.compile(r"/([^/]+/[^/]+)/pull/([0-9]+)(?:/files|/changes|/commits)?/?")
_PROJECT = re.compile(r"(?!\.+/)[\w.-]+(/(?!\.+(/|$))[\w.-]+)+")
_SCP_REMOTE = re.compile(r"(?:[^@/]+@)?([^:/]+):(?!//)(.+)")


@dataclass(frozen=True)
class Site:
    kind: Kind
    url: str
    """Where its pages are, without a final slash."""
    api: str
    variables: tuple[str, ...] = ()
    """The environment variables whose token is for this site and no other."""
    token: str | None = field(default=None, repr=False)

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc

    @property
    def token_advice(self) -> str:
        if self.variables:
            return f"set {self.variables[0]}"
        if self.kind == "github":
            return f"set GH_HOST={self.url} and GH_ENTERPRISE_TOKEN"
        return f"set GITLAB_HOST={self.url} and GITLAB_TOKEN"


@dataclass(frozen=True)
class ForgeProject:
    site: Site
    path: str
    """Such as `owner/name`, or `group/subgroup/name`."""

    def same_as(self, other: "ForgeProject") -> bool:
        return (self.site.host, self.path.lower()) == (other.site.host, other.path.lower())


@dataclass(frozen=True)
class IssueAddress:
    project: ForgeProject
    number: int

    @property
    def url(self) -> str:
        issues = "issues" if self.project.site.kind == "github" else "-/issues"
        return f"{self.project.site.url}/{self.project.path}/{issues}/{self.number}"

    @property
    def request_url(self) -> str:
        """Of the pull request with that number."""
        requests = "pull" if self.project.site.kind == "github" else "-/merge_requests"
        return f"{self.project.site.url}/{self.project.path}/{requests}/{self.number}"


def _site(kind: Kind, address: str, *variables: str, api: str | None = None) -> Site:
    url = (address if "://" in address else f"https://{address}").rstrip("/")
    if kind == "gitlab":
        usual = f"{url}/api/v4"
    elif url == "https://github.com" or url.endswith(".ghe.com"):
        usual = url.replace("://", "://api.")
    else:
        usual = f"{url}/api/v3"
    return Site(kind, url, (api or usual).rstrip("/"), variables)


def known_sites() -> list[Site]:
    """The variables are those of `gh`, `glab` and the two CI systems, with the same meanings."""
    env = os.environ.get
    github = env("GITHUB_SERVER_URL") or "github.com"
    gitlab = env("GITLAB_HOST") or env("CI_SERVER_URL") or "gitlab.com"
    sites = [
        _site("github", github, "GITHUB_TOKEN", "GH_TOKEN", api=env("GITHUB_API_URL")),
        _site("gitlab", gitlab, "GITLAB_TOKEN"),
    ]
    if host := env("GH_HOST"):
        sites.append(_site("github", host, "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"))
    return [*sites, _site("github", "github.com"), _site("gitlab", "gitlab.com")]


def signed_in(site: Site) -> Site:
    """The site with its token: from its variables, or from `gh auth login`."""
    token = next(filter(None, (os.environ.get(name, "").strip() for name in site.variables)), None)
    if token and not re.fullmatch(r"[!-~]+", token):
        raise InputError(f"the token for {site.host} has a space or a character that no token has")
    return replace(site, token=token or _stored_by_gh(site))


def _stored_by_gh(site: Site) -> str | None:
    if site.kind != "github" or not site.url.startswith("https://") or not shutil.which("gh"):
        return None
    # gh would answer with a variable's token whatever host it is asked about.
    env = {name: value for name, value in os.environ.items() if not name.endswith("_TOKEN")}
    command = ["gh", "auth", "token", f"--hostname={site.host}"]
    answer = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    return answer.stdout.strip() if answer.returncode == 0 else None


def parse_issue_url(url: str) -> IssueAddress:
    if address := _parse(url, "issue", _GITHUB_ISSUE, _GITLAB_ISSUE):
        return address
    raise InputError(
        f"{url} is not an issue's URL, which ends in /OWNER/NAME/issues/NUMBER on GitHub "
        "and in /-/issues/NUMBER on GitLab"
    )


def parse_request_url(url: str) -> IssueAddress:
    if address := _parse(url, "pull request", _GITHUB_REQUEST, _GITLAB_REQUEST):
        return address
    raise InputError(
        f"{url} is not a pull request's URL, which ends in /OWNER/NAME/pull/NUMBER on GitHub "
        "and in /-/merge_requests/NUMBER on GitLab"
    )


def _parse(
    url: str, what: str, github: re.Pattern[str], gitlab: re.Pattern[str]
) -> IssueAddress | None:
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError as error:
        raise InputError(f"the {what}'s URL is not valid: {error}") from None
    if parts.username or parts.password:
        raise InputError(f"the {what}'s URL holds a password or token: put it in the environment")
    host = parts.netloc.lower()
    host = host.removeprefix("www.") if host in ("www.github.com", "www.gitlab.com") else host
    path = unquote(parts.path)
    guess: Kind = "github" if github.fullmatch(path) else "gitlab"
    site = next(
        (site for site in known_sites() if site.host.lower() == host),
        _site(guess, f"{parts.scheme}://{host}"),
    )
    pattern = github if site.kind == "github" else gitlab
    found = pattern.fullmatch(path.removeprefix(urlsplit(site.url).path))
    if not (host and found and _PROJECT.fullmatch(found[1])):
        return None
    return IssueAddress(ForgeProject(site, found[1]), int(found[2]))


def parse_remote(url: str, sites: list[Site]) -> ForgeProject | None:
    """The project that a git remote points to, if it is on one of the sites."""
    scp = _SCP_REMOTE.fullmatch(url)
    parts = urlsplit(f"ssh://{scp[1]}/{scp[2].lstrip('/')}" if scp else url)
    for site in sites:
        home = urlsplit(site.url)
        if parts.hostname == home.hostname:
            path = parts.path.removeprefix(home.path + "/").strip("/").removesuffix(".git")
            return ForgeProject(site, path) if _PROJECT.fullmatch(path) else None
    return None
