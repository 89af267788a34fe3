"""Rebuilds the tree of calls from a process's events, some of which may be missing."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from crossfix.tracing.records import Event, Values


@dataclass(slots=True)
class TraceStep:
    """One run of one line."""

    line: int
    number: int
    visit: int
    before: Values
    after: Values | None = None
    """Unknown if the next event was left out."""
    partial: bool = False
    """`before` holds only scalars."""
    muted: bool = False
    """After it, lines ran unwatched."""
    calls: list["Frame"] = field(default_factory=list)
    outcomes: list[Event] = field(default_factory=list)
    """What it returned, yielded or raised."""


@dataclass(slots=True, eq=False)
class Frame:
    """One call of a function."""

    function: str
    number: int
    thread: str
    process: int
    arguments: Values | None = None
    """Unknown if its start was left out."""
    steps: list[TraceStep] = field(default_factory=list)
    visits: Counter[int] = field(default_factory=Counter)

    @property
    def raised(self) -> bool:
        ending = self.steps[-1].outcomes if self.steps else []
        return bool(ending) and ending[-1].kind == "raise"

    def add(self, event: Event) -> None:
        if event.kind == "call":
            self.arguments = event.values
            return
        last = self.steps[-1] if self.steps else None
        if event.kind == "muted":
            if last:
                last.muted = True
            return
        starts_step = event.kind == "line"
        latest = last.number if last else 0
        number = event.step or latest + starts_step
        if last and not last.muted and number == latest + starts_step:
            last.after = event.values or last.after
        if starts_step or not last or number != latest:
            self.visits[event.line] += 1
            last = TraceStep(
                event.line, number, event.visit or self.visits[event.line], event.values
            )
            last.partial = event.partial
            self.steps.append(last)
        if not starts_step:
            last.outcomes.append(event)


def rebuild(events: Iterable[Event], process: int) -> list[Frame]:
    """The outermost calls, in order."""
    frames: dict[int, Frame] = {}
    roots: list[Frame] = []
    previous = 0
    for event in sorted(events, key=lambda event: event.order):
        if event.order and event.order == previous:
            continue
        previous = event.order
        if event.frame not in frames:
            frame = Frame(event.function, event.call, event.thread, process)
            parent = frames.get(event.parent)
            (parent.steps[-1].calls if parent and parent.steps else roots).append(frame)
            frames[event.frame] = frame
        frames[event.frame].add(event)
    return roots


def children(frame: Frame) -> list[Frame]:
    return [child for step in frame.steps for child in step.calls]


def walk(roots: list[Frame]) -> Iterator[Frame]:
    """Every call, callers first."""
    pending = roots[::-1]
    while pending:
        frame = pending.pop()
        yield frame
        pending += children(frame)[::-1]
