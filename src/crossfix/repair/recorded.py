"""A model made of recorded replies, for `replay` and `demo`."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from crossfix.core.errors import OutOfReplies
from crossfix.core.events import Replied
from crossfix.core.files import write_atomically
from crossfix.core.messages import REFEREE_NUMBER, Message, Record, Reply, Role, Usage
from crossfix.models.base import Caller, Request, Traits
from crossfix.runs.folder import RunFolder

ROOMY_CONTEXT = 10**9
"""No server is there to overflow, and a command's result does not depend on the prompt."""


class Recorded(Record):
    candidate: int
    role: Role = "planner"
    reply: Reply


def replies_of(run: RunFolder) -> Iterator[Recorded]:
    numbered = [(int(f.name), f) for f in run.candidates() if f.name.isdigit()]
    for number, folder in [*numbered, *((REFEREE_NUMBER, folder) for folder in run.hearings())]:
        for event in folder.events():
            if isinstance(event, Replied):
                yield Recorded(candidate=number, role=event.role, reply=event.reply)


def store_replies(replies: Iterable[Recorded], run: RunFolder) -> None:
    write_atomically(run.replies, "".join(f"{reply.model_dump_json()}\n" for reply in replies))


class RecordedModel:
    """Answers from the run's `replies.jsonl`, after those that its events show to be used."""

    most_candidates: int | None = None

    def __init__(self, run: RunFolder, context_tokens: int | None) -> None:
        self._context_tokens = context_tokens or ROOMY_CONTEXT
        self._queues: dict[tuple[int, Role], deque[Reply]] = defaultdict(deque)
        for recorded in map(Recorded.model_validate_json, run.replies.read_bytes().splitlines()):
            self._queues[recorded.candidate, recorded.role].append(recorded.reply)
        for used in replies_of(run):
            if queue := self._queues[used.candidate, used.role]:
                queue.popleft()

    def traits(self, caller: Caller) -> Traits:
        return Traits("recorded replies", self._context_tokens, 0, "markdown_bash")

    async def complete(self, request: Request) -> Reply:
        if queue := self._queues[request.caller.candidate, request.caller.role]:
            return queue.popleft().model_copy(update={"usage": Usage()})
        if request.caller.role == "planner":
            raise OutOfReplies("ran out of recorded replies")
        return Reply(message=Message(role="assistant"), usage=Usage())
