"""Running a run's recorded replies again, live, and finding where the results differ."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from crossfix.agent import Observer
from crossfix.config import Layer
from crossfix.core.errors import InputError
from crossfix.core.events import Acted, Observed, Opened, Replied
from crossfix.core.text import elide
from crossfix.repair.commands import SILENT, start, stored_config
from crossfix.repair.folder import new_record, new_run
from crossfix.repair.recorded import replies_of, store_replies
from crossfix.runs.folder import CandidateFolder, RunFolder, RunRecord
from crossfix.testing.candidate import read_diff
from crossfix.workspace import adopt_start

INCIDENTAL = re.compile(r"\b\d+(\.\d+)? ?(m?s|seconds)\b|0x[0-9a-f]{6,}|/tmp/tmp\w+")
"""Durations, addresses and temporary names differ between any two runs."""
SHOWN_LINES = 12


@dataclass(frozen=True)
class Difference:
    where: str
    detail: str


async def replay(
    source: Path, out: Path, *, observer: Observer = SILENT, layers: Sequence[Layer] = ()
) -> tuple[RunRecord, list[Difference]]:
    earlier = RunFolder(source.resolve())
    then, replies = earlier.read(), list(replies_of(earlier))
    if then.job != "fix" or not replies:
        raise InputError(f"{source} holds no replies of its own to replay")
    opening = next(e for f in earlier.candidates() for e in f.events() if isinstance(e, Opened))
    as_recorded = {
        "action_format": opening.action_format,
        "model": {"context_tokens": None},
        "agent": {"output_chars": opening.output_chars},
    }
    config = stored_config(earlier, then, [Layer("replay", as_recorded), *layers])
    with new_run(out) as run:
        adopt_start(earlier, run)
        store_replies(replies, run)
        now = await start(run, new_record(then.task, config), config, observer, None)
    differences = [
        difference
        for folder in earlier.candidates()
        for difference in _compare(folder, run.candidate(int(folder.name)))
    ]
    if (then.status, then.winner) != (now.status, now.winner):
        outcomes = (f"{record.status}, winner {record.winner}" for record in (then, now))
        differences.append(Difference("the result", _diff(*outcomes)))
    return now, differences


def _compare(then: CandidateFolder, now: CandidateFolder) -> Iterator[Difference]:
    before, after = _turns(then), _turns(now)
    for turn, (command, result) in before.items():
        if turn not in after:
            yield Difference(f"candidate {then.name}, turn {turn}", "It was not reached.")
            break
        if INCIDENTAL.sub("", result) != INCIDENTAL.sub("", after[turn][1]):
            where = f"candidate {then.name}, turn {turn}: {elide(command.splitlines()[0], 100)}"
            yield Difference(where, _diff(result, after[turn][1]))
    patches = [read_diff(folder.patch) for folder in (then, now)]
    if patches[0] != patches[1]:
        texts = (patch.decode(errors="replace") for patch in patches)
        yield Difference(f"candidate {then.name}, its patch", _diff(*texts))


def _turns(folder: CandidateFolder) -> dict[int, tuple[str, str]]:
    """Each command and its result, by turn."""
    turns, turn, command = {}, 0, ""
    for event in folder.events():
        if isinstance(event, Replied) and event.role == "planner":
            turn += 1
        elif isinstance(event, Acted):
            command = event.command
        elif isinstance(event, Observed):
            turns[turn] = command, f"{event.text}\n[phase {event.phase}]"
    return turns


def _diff(then: str, now: str) -> str:
    lines = difflib.unified_diff(then.splitlines(), now.splitlines(), n=0, lineterm="")
    changed = (line for line in islice(lines, 2, None) if not line.startswith("@@"))
    return "\n".join(elide(line, 300) for line in islice(changed, SHOWN_LINES))
