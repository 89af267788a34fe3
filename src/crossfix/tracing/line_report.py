"""The output of `line_trace`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, takewhile
from os.path import commonprefix

from crossfix.core.text import counted
from crossfix.tracing import wording
from crossfix.tracing.folding import LoopRounds, choose, fold
from crossfix.tracing.history import Frame, TraceStep, children, rebuild, walk
from crossfix.tracing.probing import Query
from crossfix.tracing.records import Event, Recording, Values

IMPORT = "<import>"
"""What a probe calls the top level of a file that is not the program itself."""
_VERBS = {"return": "returned", "yield": "yielded", "raise": "raised"}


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
