"""GitLab's REST API."""

from urllib.parse import quote

from pydantic import BaseModel

from crossfix.delivery.forges import PullRequest, Repository, RequestRoute, Thread
from crossfix.delivery.forges.client import ForgeClient

TOKEN_HEADER = ("PRIVATE-TOKEN", "")
_DRAFT = "Draft: "


class _User(BaseModel):
    username: str


class _Note(BaseModel):
    author: _User | None = None
    body: str | None = None
    system: bool = False
    internal: bool | None = None
    confidential: bool | None = None


class _Issue(BaseModel):
    title: str
    description: str | None = None
    web_url: str | None = None
    user_notes_count: int | None = None


class _Project(BaseModel):
    id: int
    path_with_namespace: str
    default_branch: str | None = None
    forked_from_project: "_Project | None" = None


class _Merge(BaseModel):
    iid: int
    web_url: str
    title: str = ""
    draft: bool = False
    source_project_id: int | None = None

    def as_request(self) -> PullRequest:
        return PullRequest(self.iid, self.web_url, self.draft or self.title.startswith(_DRAFT))


class GitLab:
    def __init__(self, client: ForgeClient) -> None:
        self._client = client

    async def thread(self, project: str, number: int) -> Thread:
        path = f"{_project(project)}/issues/{number}"
        issue = await self._client.get(_Issue, path)
        notes = []
        # Notes can need a token where the issue does not, so they are not asked for in vain.
        if issue.user_notes_count != 0:
            notes = await self._client.every(list[_Note], f"{path}/notes", sort="asc")
        # What the model reads may end up in a merge request that everybody can see.
        said = [
            (note.author.username if note.author else "ghost", note.body)
            for note in notes
            if note.body and not (note.system or note.internal or note.confidential)
        ]
        return Thread(issue.web_url, issue.title, issue.description or "", said)

    async def repository(self, project: str) -> Repository:
        found = await self._client.get(_Project, _project(project))
        parent = found.forked_from_project
        parent_path = parent.path_with_namespace if parent else None
        return Repository(found.id, found.path_with_namespace, found.default_branch, parent_path)

    async def open_request(self, route: RequestRoute) -> PullRequest | None:
        merges = await self._client.every(
            list[_Merge], _merges(route.target), source_branch=route.branch, state="opened"
        )
        # Another fork may have a branch of the same name.
        ours = (merge for merge in merges if merge.source_project_id in (route.source.id, None))
        return next((merge.as_request() for merge in ours), None)

    async def create_draft(self, route: RequestRoute, title: str, body: str) -> PullRequest:
        fields = {
            "source_branch": route.branch,
            "target_branch": route.base,
            "target_project_id": route.target.id,
            "title": _DRAFT + title,
            "description": body,
        }
        merge = await self._client.write(_Merge, "POST", _merges(route.source), fields)
        return merge.as_request()

    async def describe(self, route: RequestRoute, request: PullRequest, body: str) -> None:
        path = f"{_merges(route.target)}/{request.number}"
        await self._client.write(_Merge, "PUT", path, {"description": body})


def _project(path: str) -> str:
    return f"/projects/{quote(path, safe='')}"


def _merges(repository: Repository) -> str:
    return f"{_project(repository.path)}/merge_requests"
