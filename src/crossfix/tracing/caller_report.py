"""The output of `caller_trace`."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby

from crossfix.core.text import counted
from crossfix.tracing import wording
from crossfix.tracing.probing import SourceFiles
from crossfix.tracing.records import Arrival, Place, Recording

EXAMPLES = 2
INNER_ROWS, OUTER_ROWS = 8, 3


@dataclass
class _Path:
    count: int = 0
    examples: dict[str, None] = field(default_factory=dict)


def _place(place: Place, project: SourceFiles) -> str:
    file, line, function = place
    return (
        f"{wording.short(project.locate(file) or file, 120)}:{line} {wording.short(function, 80)}"
    )


def _rows(stack: tuple[Place, ...], project: SourceFiles) -> tuple[str, ...]:
    """Library frames and recursion are folded; the direct caller is named even in a library."""
    in_test = False
    rows = [f"  at {_place(stack[0], project)}"]
    for ours, group in groupby(stack[1:], lambda place: project.locate(place[0]) is not None):
        places = list(group)
        if not ours:
            named = f", from {_place(places[0], project)}" if len(rows) == 1 else ""
            rows.append(f"  ... library frames{named}")
            if in_test:  # Beyond a test there is only its runner.
                break
            continue
        in_test = any(project.is_test(project.locate(place[0]) or "") for place in places)
        for place, repeats in groupby(places):
            recursion = " (recursive)" if len(list(repeats)) > 1 else ""
            rows.append(f"  from {_place(place, project)}{recursion}")
    if (extra := len(rows) - INNER_ROWS - OUTER_ROWS) > 1:
        rows[INNER_ROWS:-OUTER_ROWS] = [f"  ... {counted(extra, 'more caller')}"]
    return tuple(rows)


def _paths(recording: Recording, project: SourceFiles) -> dict[tuple[str, ...], _Path]:
    paths: dict[tuple[str, ...], _Path] = {}
    for arrivals in recording.each(Arrival):
        counts: Counter[tuple[Place, ...]] = Counter()
        rows = {each.stack: _rows(each.stack, project) for each in arrivals if each.stack}
        for arrival in arrivals:
            if stack := arrival.stack:
                counts[stack] = max(arrival.count or counts[stack] + 1, counts[stack])
                example = wording.signature(stack[0][2], arrival.values, 70)
                paths.setdefault(rows[stack], _Path()).examples[example] = None
        for stack, count in counts.items():
            paths[rows[stack]].count += count
    return paths


def caller_report(recording: Recording, project: SourceFiles) -> tuple[int, list[str]]:
    """How many calls were made, and the rows that show their paths, the busiest first."""
    paths = sorted(_paths(recording, project).items(), key=lambda item: -item[1].count)
    shown: list[str] = []
    for index, (rows, path) in enumerate(paths):
        first, *others = path.examples
        block = [f"path {index + 1}: {counted(path.count, 'call')}", f"  {first}"]
        block += [*(f"  {example}" for example in others[1 - EXAMPLES :]), *rows]
        if shown and not wording.fits([*shown, *block]):
            calls = counted(sum(path.count for _, path in paths[index:]), "call")
            shown.append(f"... left out: {counted(len(paths) - index, 'path')} with {calls}")
            break
        shown += block
    return sum(path.count for _, path in paths), shown
