"""A candidate's only state: one typed, append-only JSONL file."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from crossfix.core.errors import InputError
from crossfix.core.messages import Message, Record, Reply, Role

Edge = Literal["done", "giveup"]
Ending = Literal[
    "finished", "turns", "calls", "tokens", "cost", "time",
    "rework", "repeats", "format_errors", "context", "replies",
]  # fmt: skip
Refusal = Literal["no_code", "repeated"]


class Stamped(Record):
    phase: str
    time: float = Field(default_factory=time.time)


class Place(Record):
    """A function of the starting tree."""

    path: str
    name: str
    lines: tuple[int, int]
    """Its first and last, from 0."""


class Question(Record):
    """What a direct attempt asks for, and about which code."""

    wants: Literal["test", "fix"]
    places: tuple[Place, ...] = Field(min_length=1)


class Opened(Stamped):
    """A new conversation. Nothing earlier is sent again."""

    type: Literal["opened"] = "opened"
    system: str
    prompt: str
    action_format: str
    tools: tuple[dict[str, Any], ...] = ()
    wrap_results: bool = False
    output_chars: int = 12_000
    """The most of one output that is shown, which a small context window lowers."""
    question: Question | None = None
    """Set for a direct attempt, whose replies are code and not commands."""


class Replied(Stamped):
    """One model call. Each of the planner's begins a turn."""

    type: Literal["replied"] = "replied"
    role: Role
    reply: Reply
    prompt: tuple[Message, ...] = ()
    """The formatter's whole prompt; the other roles are sent the conversation."""


class Acted(Stamped):
    """Written before the command starts, so that one which was cut off never runs twice."""

    type: Literal["acted"] = "acted"
    command: str
    """In a direct attempt, the diff or the test script that was read from the reply."""
    rewritten: Message | None = None
    """What stands in the conversation for the planner's reply, if not the reply itself."""
    repaired: str | None = None
    """The format error that the formatter mended."""


class Misformatted(Stamped):
    """The reply held no single action, and nothing ran."""

    type: Literal["misformatted"] = "misformatted"
    error: str
    rewritten: Message | None = None
    cause: Refusal | None = None
    """For a direct attempt."""


class Exit(Record):
    edge: Edge
    memo: str


class Observed(Stamped):
    """A command's result. `text` is what the model is shown."""

    type: Literal["observed"] = "observed"
    text: str
    exit_code: int | None
    """None if it timed out or was cut off."""
    digest: str = ""
    """Of the whole output."""
    seconds: float = 0
    cut_off: bool = False
    exit: Exit | None = None
    """Set if the command asked to leave the phase."""


class Noted(Stamped):
    """Words of the harness, added to the last result before that is sent."""

    type: Literal["noted"] = "noted"
    kind: Literal["brief", "refusal", "warning", "memo_request"]
    text: str


class Hid(Stamped):
    """Outputs and reasoning of the turns up to this one are no longer sent."""

    type: Literal["hid"] = "hid"
    through_turn: int


class HandedOver(Stamped):
    """The work moves to `target`: along an edge, or to a new conversation in the same phase."""

    type: Literal["handed_over"] = "handed_over"
    cause: Edge | Literal["turns", "context"]
    target: str
    memo: str
    by_harness: bool = False
    snapshot: str
    """The folder, under the candidate's `handovers/`, that holds the patch and `$SHARE`."""
    valid_tests: tuple[str, ...] = ()
    """The tests that the gates have found valid so far."""
    findings: str = ""
    """What the gate saw, for the next brief."""
    ending: Ending | None = None
    """How the loop ended, if direct attempts follow it. `findings` has the reason."""


class Interrupted(Stamped):
    type: Literal["interrupted"] = "interrupted"
    reason: str


class Ended(Stamped):
    type: Literal["ended"] = "ended"
    ending: Ending
    reason: str
    kept: str | None = None
    """The handover whose patch was kept, having tested better than the last one."""
    left_out: dict[str, str] = {}
    """Changed paths that are in no diff, each with the reason."""


Event = (
    Opened
    | Replied
    | Acted
    | Misformatted
    | Observed
    | Noted
    | Hid
    | HandedOver
    | Interrupted
    | Ended
)
_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])
_NEEDS = {
    "planner": "opened",
    "acted": "planner",
    "misformatted": "planner",
    "noted": "planner",
    "observed": "acted",
}
"""What must come earlier in the same conversation."""


def read_events(path: Path) -> Iterator[Event]:
    """Every whole event. A last line without its newline was torn by a crash, and is dropped."""
    if not path.exists():
        return
    with path.open("rb") as lines:
        seen: set[str] = set()
        for number, line in enumerate(lines, 1):
            if line.endswith(b"\n") and line.strip():
                try:
                    event = _EVENT.validate_json(line)
                except ValidationError as error:
                    problem = error.errors()[0]["msg"]
                    raise InputError(f"{path}, line {number}, is no event: {problem}") from None
                kind = event.role if isinstance(event, Replied) else event.type
                if kind in _NEEDS and _NEEDS[kind] not in seen:
                    raise InputError(f"{path}, line {number}: an event before it is missing")
                seen = {kind} if kind == "opened" else seen | {kind}
                yield event


class EventLog:
    """Appends to an event file, starting after its last whole line."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._whole_bytes = path.read_bytes().rfind(b"\n") + 1 if path.exists() else 0

    def append(self, event: Event) -> None:
        line = _EVENT.dump_json(event) + b"\n"
        with self._path.open("ab") as file:
            # A crash or a full disk may have left part of a line.
            if file.tell() != self._whole_bytes:
                file.truncate(self._whole_bytes)
            file.write(line)
        self._whole_bytes += len(line)
