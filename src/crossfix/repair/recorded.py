"""Recorded replies, a run's or the bundled example's, and the model that is made of them."""

import shutil
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from crossfix.config import PRESETS, read_yaml
from crossfix.config.agent import DIRECT
from crossfix.core.errors import InputError, OutOfReplies
from crossfix.core.events import Replied
from crossfix.core.files import write_atomically
from crossfix.core.git import git
from crossfix.core.messages import REFEREE_NUMBER, Message, Record, Reply, Role, Usage
from crossfix.core.task import Task
from crossfix.models.base import Caller, Request, Traits
from crossfix.runs.folder import RunFolder

DEMO = PRESETS / "demo"
DEMO_CANDIDATES = 3
ENDLESS_CONTEXT = 10**9
"""No server is there to overflow, and a command's result does not depend on the prompt."""


class Recorded(Record):
    candidate: int
    role: Role = "planner"
    reply: Reply
    direct: bool = False


def replies_of(run: RunFolder) -> Iterator[Recorded]:
    numbered = [(int(f.name), f) for f in run.candidates() if f.name.isdigit()]
    for number, folder in [*numbered, *((REFEREE_NUMBER, folder) for folder in run.hearings())]:
        for event in folder.events():
            if isinstance(event, Replied):
                direct = event.phase == DIRECT
                yield Recorded(candidate=number, role=event.role, reply=event.reply, direct=direct)


def demo_replies() -> Iterator[Recorded]:
    for number, texts in read_yaml(DEMO / "replies.yaml").items():
        for text in texts:
            reply = Reply(message=Message(role="assistant", content=text))
            yield Recorded(candidate=int(number), reply=reply)


async def make_example(folder: Path) -> Task:
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(DEMO / "repo", folder, ignore=skipped, dirs_exist_ok=True)
    author = ("-c", "user.name=crossfix", "-c", "user.email=crossfix@localhost")
    await git("init", "-q", "-b", "main", cwd=folder)
    await git("add", "-A", cwd=folder)
    await git(*author, "commit", "-q", "--allow-empty", "-m", "Add durations", cwd=folder)
    return Task(issue=(DEMO / "issue.md").read_text(encoding="utf-8"), repo=folder)


def store_replies(replies: Iterable[Recorded], run: RunFolder) -> None:
    write_atomically(run.replies, "".join(f"{reply.model_dump_json()}\n" for reply in replies))


class RecordedModel:
    """Answers from the run's `replies.jsonl`, after those that its events show to be used."""

    most_candidates: int | None = None

    def __init__(self, run: RunFolder, context_tokens: int | None) -> None:
        self._context_tokens = context_tokens or ENDLESS_CONTEXT
        self._queues: dict[tuple[int, Role], deque[Reply]] = defaultdict(deque)
        try:
            replies = list(map(Recorded.model_validate_json, run.replies.read_bytes().splitlines()))
        except ValueError:
            raise InputError(f"{run.replies} is damaged, or is not crossfix's") from None
        self._small = {each.candidate: each.direct for each in reversed(replies)}
        """Whether a candidate's first reply was a direct attempt."""
        for recorded in replies:
            self._queues[recorded.candidate, recorded.role].append(recorded.reply)
        for used in replies_of(run):
            if queue := self._queues[used.candidate, used.role]:
                queue.popleft()

    def traits(self, caller: Caller) -> Traits:
        small = self._small.get(caller.candidate, False)
        return Traits("recorded replies", self._context_tokens, 0, "markdown_bash", small=small)

    async def complete(self, request: Request) -> Reply:
        if queue := self._queues[request.caller.candidate, request.caller.role]:
            return queue.popleft().model_copy(update={"usage": Usage()})
        if request.caller.role == "planner":
            raise OutOfReplies("ran out of recorded replies")
        return Reply(message=Message(role="assistant"), usage=Usage())
