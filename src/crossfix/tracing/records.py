"""What probes write: one JSON object a line, in files under `$CROSSFIX_TRACE/records`.

The traced program can write there too, so nothing is trusted: sizes are bounded, and a line
that is not a record is skipped.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, BinaryIO, Literal, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from crossfix.workspace.session import Call

MAX_LINE_BYTES = 2**20
MAX_BYTES = 24 * 2**20
MAX_FILES = 2_000
SMALLEST_RECORD = 200
"""Every line is charged at least this, which bounds their number too."""

Count = Annotated[int, Field(ge=0, lt=2**63)]
Values = dict[str, str]
Place = tuple[str, Count, str]
"""File, line and function."""


@dataclass(slots=True)
class Event:
    """One thing that one call did. `values` are its variables just before that.

    `muted` says that a debugger stopped watching a hot line. A probe that leaves events out
    numbers the rest: `order` in the process, `step` in the call and `visit` to the line.
    """

    kind: Literal["call", "line", "return", "yield", "raise", "muted"]
    frame: Count
    function: str
    call: Count
    line: Count
    parent: Count = 0
    thread: str = ""
    values: Values = field(default_factory=dict)
    partial: bool = False
    """In hot code, a probe may look at scalars alone."""
    result: str = ""
    order: Count = 0
    step: Count = 0
    visit: Count = 0


@dataclass(slots=True)
class Arrival:
    """The `count`th call, in its process, to come by `stack`, which is innermost first."""

    kind: Literal["arrival"]
    stack: tuple[Place, ...]
    count: Count = 0
    values: Values = field(default_factory=dict)


@dataclass(slots=True)
class Coverage:
    """The lines, by file and function, that one test case ran in one process.

    `case` is empty outside any case; `depths` says how few frames of the repository lay between
    a function and the test; `failure` is the stack of the exception, innermost first.
    """

    kind: Literal["coverage"]
    case: str
    lines: dict[str, dict[str, list[Count]]]
    outcome: Literal["pass", "fail", "skip"] | None = None
    depths: dict[str, dict[str, Count]] = field(default_factory=dict)
    failure: tuple[Place, ...] = ()


@dataclass(slots=True)
class Note:
    """`held` says that records are being kept back in memory, and `end` that they were written."""

    kind: Literal["note", "held", "end"]
    text: str = ""


Record = Event | Arrival | Coverage | Note
R = TypeVar("R")
_RECORD: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="kind")])


@dataclass
class Recording:
    exit_code: int = 0
    processes: dict[str, list[Record]] = field(default_factory=dict)
    """In the order in which they began."""
    notes: list[str] = field(default_factory=list)

    def each(self, kind: type[R]) -> Iterator[list[R]]:
        for records in self.processes.values():
            found: list[R] = [record for record in records if isinstance(record, kind)]
            if found:
                yield found


class Reader:
    """Parses files until they have used up one shared allowance."""

    def __init__(self, allowance: int = MAX_BYTES) -> None:
        self.left = allowance

    def parse(self, file: BinaryIO) -> Iterator[Record]:
        while self.left > 0 and (line := file.readline(MAX_LINE_BYTES)):
            self.left -= max(len(line), SMALLEST_RECORD)
            with suppress(ValidationError):
                yield _RECORD.validate_json(line)


def collect(call: Call, exit_code: int) -> Recording:
    """A process names its files `START-PID`, with any suffix."""
    recording, reader = Recording(exit_code), Reader()
    names = call.names("records")
    for name in names[:MAX_FILES]:
        with suppress(OSError), call.open(f"records/{name}") as file:
            records = recording.processes.setdefault(name.partition(".")[0], [])
            records.extend(reader.parse(file))
    notes = []
    for found in recording.each(Note):
        notes += [note.text for note in found if note.kind == "note"]
        if {note.kind for note in found} - {"note"} == {"held"}:
            notes.append("A process was killed, so its last records are missing.")
    if reader.left <= 0 or len(names) > MAX_FILES:
        notes.append("There was too much to read, so later processes are left out.")
    recording.notes = list(dict.fromkeys(notes))
    return recording
