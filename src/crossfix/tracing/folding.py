"""Chooses what is worth showing of a long loop, and of a long row of calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from crossfix.tracing.history import Frame, TraceStep

SHORTEST_LOOP = 4
"""Fewer rounds are shown whole. A statement over several lines revisits its first, too."""
UNUSUAL_ROUNDS = 2
DEEPEST_LOOP = 8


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
