"""The output of `line_trace`: events become a tree of calls, which is folded and then printed."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby, pairwise, takewhile
from os.path import commonprefix

from crossfix.core.text import counted
from crossfix.tracing import wording
from crossfix.tracing.probing import Query
from crossfix.tracing.records import Event, Recording, Values

SHORTEST_LOOP = 4
"""Fewer rounds are shown whole. A statement over several lines revisits its first, too."""
UNUSUAL_ROUNDS = 2
DEEPEST_LOOP = 8
IMPORT = "<import>"
"""What a probe calls the top level of a file that is not the program itself."""
_VERBS = {"return": "returned", "yield": "yielded", "raise": "raised"}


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


@dataclass(frozen=True)
class LoopRounds:
    """Rounds of a loop that are left out."""

    count: int
    first_line: int
    last_line: int
    exact: bool = True


def fold(steps: Sequence[TraceStep], depth: int = 0) -> list[TraceStep | LoopRounds]:
    """Each loop keeps its first and last rounds, and a few that took another way."""
    if depth > DEEPEST_LOOP:
        return list(steps)
    places: dict[int, list[int]] = {}
    for index, step in enumerate(steps):
        places.setdefault(step.line, []).append(index)
    folded: list[TraceStep | LoopRounds] = []
    index = 0
    while index < len(steps):
        starts = [index]
        if places[steps[index].line][-1] > index:
            starts = [start for start in places[steps[index].line] if start >= index]
        if steps[starts[-1]].visit - steps[index].visit < SHORTEST_LOOP:
            folded.append(steps[index])
            index += 1
            continue
        rounds = [steps[start:end] for start, end in pairwise(starts)]
        body = {step.line for round_ in rounds for step in round_}
        index = starts[-1] + 1
        while index < len(steps) and steps[index].line in body:
            index += 1
        folded += _fold_loop([*rounds, steps[starts[-1] : index]], body, depth)
    return folded


def _fold_loop(
    rounds: list[Sequence[TraceStep]], body: set[int], depth: int
) -> list[TraceStep | LoopRounds]:
    watched = not any(step.muted for step in (*rounds[-2][-1:], *rounds[-1]))
    kept = [0, *_unusual(rounds)]
    if watched:
        only_the_exit_test = len(rounds[-1]) == 1 and len(body) > 1
        kept += range(len(rounds) - 1 - only_the_exit_test, len(rounds))
    folded: list[TraceStep | LoopRounds] = []
    visit = rounds[0][0].visit - 1
    for index in sorted(set(kept)):
        head, *rest = rounds[index]
        if (skipped := head.visit - visit - 1) > 0:
            folded.append(LoopRounds(skipped, min(body), max(body)))
        folded += [head, *fold(rest, depth + 1)]
        visit = head.visit
    if not watched:
        folded.append(LoopRounds(rounds[-1][0].visit - visit, min(body), max(body), exact=False))
    return folded


def _unusual(rounds: list[Sequence[TraceStep]]) -> list[int]:
    seen = _course([step for round_ in (rounds[0], rounds[-1]) for step in round_])
    unusual = []
    for index, round_ in enumerate(rounds):
        if not (course := _course(round_)) <= seen:
            seen |= course
            unusual.append(index)
    return unusual[:UNUSUAL_ROUNDS]


def _course(steps: Sequence[TraceStep]) -> set[tuple[int, bool]]:
    return {(step.line, any(each.kind == "raise" for each in step.outcomes)) for step in steps}


def choose(calls: Sequence[Frame], most: int) -> set[Frame]:
    """Those that raised, each function's first and last, then those that took another way."""
    if len(calls) <= most:
        return set(calls)
    raised = {call.function: call for call in calls if call.raised}
    last = {call.function: call for call in calls}
    seen: set[tuple[int, bool]] = set()
    unusual = []
    for call in calls:
        if not (course := _course(call.steps)) <= seen:
            seen |= course
            unusual.append(call)
    ranked = [*list(raised.values())[-2:], calls[-1], *unusual, *last.values()]
    return set(list(dict.fromkeys(ranked))[:most])


@dataclass(frozen=True)
class Detail:
    calls: int
    depth: int
    width: int


DETAILS = (
    Detail(8, 8, 100),
    Detail(5, 4, 70),
    Detail(3, 2, 50),
    Detail(2, 1, 40),
    Detail(1, 0, 40),
)
"""Tried in turn, until the report is short enough."""


@dataclass(frozen=True)
class Filter:
    query: Query
    variables: Sequence[str] = ()

    def values(self, values: Values) -> Values:
        """A field that is listed by itself stands in for the object that holds it."""
        owners = {name.partition(".")[0] for name in values if "." in name}
        return {
            name: value
            for name, value in values.items()
            if name not in owners and (not self.variables or self._asked_for(name))
        }

    def _asked_for(self, name: str) -> bool:
        return any(f".{variable}." in f".{name}." for variable in self.variables)

    def shows(self, step: TraceStep) -> bool:
        if not self.query.first <= step.line <= self.query.last:
            return False
        if not self.variables or step.outcomes or step.calls or step.muted:
            return True
        return step.after is not None and self.values(step.after) != self.values(step.before)


class _Printer:
    def __init__(self, source: Sequence[str], wanted: Filter, detail: Detail, several: bool):
        self._source, self._wanted, self._detail, self._several = source, wanted, detail, several

    def calls(self, calls: Sequence[Frame], depth: int) -> Iterator[str]:
        chosen = choose(calls, self._detail.calls) if depth <= self._detail.depth else set()
        indent = "    " * depth
        for shown, group in groupby(calls, chosen.__contains__):
            if not shown:
                yield f"{indent}... left out: {_tally(list(group))}"
                continue
            for frame in group:
                yield indent + self._heading(frame)
                yield from self._body(frame, depth)

    def _heading(self, frame: Frame) -> str:
        tags = [f"call {frame.number:,}"]
        if self._several:
            tags.append(f"process {frame.process}")
        if frame.thread:
            tags.append(f"thread {wording.short(frame.thread, 30)}")
        signature = wording.signature(frame.function, frame.arguments or {}, self._detail.width)
        if frame.arguments is None:
            signature = f"{signature[:-1]}...)"
        return f"{signature}  [{', '.join(tags)}]"

    def _body(self, frame: Frame, depth: int) -> Iterator[str]:
        indent = "    " * depth
        known = self._wanted.values(frame.arguments or {})
        number, gap = 0, ""
        for item in fold([step for step in frame.steps if self._wanted.shows(step)]):
            if isinstance(item, LoopRounds):
                gap = _describe(item)
                continue
            if not gap and item.number > number + 1 and not self._wanted.variables:
                gap = counted(item.number - number - 1, "line")
            if not gap and not number and frame.arguments is None:
                gap = "its start"
            if gap:
                yield f"{indent}     ... {gap}{self._changes(known, item.before)}"
            yield from self._step(item, known, depth)
            number, gap = item.number, "lines that ran too often to watch" * item.muted
        if gap:
            yield f"{indent}     ... {gap}"

    def _step(self, step: TraceStep, known: Values, depth: int) -> Iterator[str]:
        indent, after = "    " * depth, step.after or step.before
        # What was not looked at before the line may have changed long ago.
        unseen = step.partial and any(
            "." in name or name in known for name in after.keys() - step.before.keys()
        )
        own = {name: after[name] for name in after if not unseen or name in step.before}
        yield f"{indent}{step.line:>4} {self._text(step.line)}{self._changes(known, own)}"
        yield from self.calls(step.calls, depth + 1)
        if others := self._changes(known, after):
            yield f"{indent}     ... by now{others}"
        for outcome in step.outcomes[-3:]:
            result = wording.short(outcome.result, 2 * self._detail.width)
            yield f"{indent}     -> {_VERBS[outcome.kind]} {result}".rstrip()

    def _text(self, line: int) -> str:
        text = self._source[line - 1].strip() if 0 < line <= len(self._source) else ""
        return wording.short(text, self._detail.width + 20)

    def _changes(self, known: Values, now: Values) -> str:
        now = self._wanted.values(now)
        changed = {name: value for name, value in now.items() if known.get(name) != value}
        width = self._detail.width
        shown = {name: _from_change(known.get(name, ""), now[name], width) for name in changed}
        known.update(changed)
        return f"  # {wording.assignments(shown, width)}" if shown else ""


def _from_change(old: str, new: str, width: int) -> str:
    """A value that is too long starts near the place where it changed."""
    start = len(commonprefix([old, new])) - width // 3
    return f"...{new[start:]}" if len(new) > width and start > width // 3 else new


def _describe(rounds: LoopRounds) -> str:
    first, last = rounds.first_line, rounds.last_line
    lines = f"line {first}" if first == last else f"lines {first}-{last}"
    text = f"{counted(rounds.count, 'more round')} of {lines}"
    return text if rounds.exact else f"at least {text}, not watched to the end"


def _tally(group: Sequence[Frame]) -> str:
    names = Counter(frame.function for frame in group)
    text = ", ".join(
        f"{'calls' if count > 1 else 'a call'} of {wording.short(name, 60)}"
        for name, count in names.most_common(3)
    )
    if len(names) == 1 and len(group) > 1 and group[0].process == group[-1].process:
        text += f" from {group[0].number:,} to {group[-1].number:,}"
    text += f" and {counted(len(names) - 3, 'other function')}" * (len(names) > 3)
    return text + ", with the calls inside" * any(map(children, group))


def _select(roots: list[Frame], wanted: Filter) -> list[Frame]:
    """The calls to show as outermost: one that has nothing to show gives way to its callees."""
    if number := wanted.query.call:
        name = wanted.query.function.rpartition(".")[2]
        frames = [frame for frame in walk(roots) if frame.function.endswith(name)]
        if number < 0:
            number += 1 + max((frame.number for frame in frames), default=0)
        return [frame for frame in frames if frame.number == number]
    selected, pending = [], roots[::-1]
    while pending:
        frame = pending.pop()
        if frame.function != IMPORT and any(map(wanted.shows, frame.steps)):
            selected.append(frame)
        else:
            pending += children(frame)[::-1]
    return selected


def _cut(rows: list[str]) -> list[str]:
    def fitting(some: list[str]) -> int:
        sizes = accumulate(len(row) + 1 for row in some)
        return len(list(takewhile(lambda size: size < wording.MAX_CHARS // 2 - 40, sizes)))

    head, tail = fitting(rows), len(rows) - fitting(rows[::-1])
    return [*rows[:head], f"... {counted(tail - head, 'row')} left out", *rows[tail:]]


def line_report(
    recording: Recording, source: Sequence[str], wanted: Filter
) -> tuple[int, list[str]]:
    """How many calls were made, and the rows that show them."""
    processes = [rebuild(events, number) for number, events in enumerate(recording.each(Event), 1)]
    made = {}
    for frame in sorted(walk([root for roots in processes for root in roots]), key=_number):
        made[frame.process, frame.function] = frame.number
    calls = [frame for roots in processes for frame in _select(roots, wanted)]
    rows = []
    if imports := [root for roots in processes for root in roots if root.function == IMPORT]:
        if calls:
            rows.append("... left out: the lines that ran on import")
        else:
            calls = [frame for frame in imports if any(map(wanted.shows, frame.steps))]
    several = len({frame.process for frame in calls}) > 1
    total = sum(count for (_, function), count in made.items() if function != IMPORT)
    for detail in DETAILS:
        shown = rows + list(_Printer(source, wanted, detail, several).calls(calls, 0))
        if wording.fits(shown):
            return total, shown
    return total, _cut(shown)


def _number(frame: Frame) -> int:
    return frame.number
