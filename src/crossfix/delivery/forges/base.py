"""What crossfix needs of a forge."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Thread:
    url: str | None
    """The issue's present address, which differs from the given one after a transfer."""
    title: str
    body: str
    comments: list[tuple[str, str]]
    """Author and text, oldest first."""

    def as_markdown(self) -> str:
        comments = [f"## Comment by {author}\n\n{text}" for author, text in self.comments]
        return "\n\n".join(filter(None, [f"# {self.title}", self.body, *comments]))


@dataclass(frozen=True)
class Repository:
    id: int | None
    path: str
    """Its present name, which differs from the given one after a renaming."""
    default_branch: str | None
    parent: str | None
    """What it is a fork of."""


@dataclass(frozen=True)
class RequestRoute:
    """From which branch to which."""

    source: Repository
    branch: str
    target: Repository
    base: str


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str
    draft: bool


class Forge(Protocol):
    async def thread(self, project: str, number: int) -> Thread: ...

    async def repository(self, project: str) -> Repository: ...

    async def open_request(self, route: RequestRoute) -> PullRequest | None:
        """The open pull request from that branch, whatever its base."""

    async def create_draft(self, route: RequestRoute, title: str, body: str) -> PullRequest: ...

    async def describe(self, route: RequestRoute, request: PullRequest, body: str) -> None:
        """Replace the description."""
