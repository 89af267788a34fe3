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
from crossfix.core.events import Opened
from crossfix.core.task import Task
from crossfix.core.text import elide
from crossfix.repair.commands import SILENT, confining, new_record, share_start, start
from crossfix.repair.recorded import replies_of, store_replies
from crossfix.repair.revision import copy_work
from crossfix.repair.stored import take_up
from crossfix.runs.folder import CandidateFolder, RunFolder, RunRecord, new_run
from crossfix.runs.turns import Turn, steps_of
from crossfix.testing.candidate import read_diff

INCIDENTAL = re.compile(r"\b\d+(\.\d+)? ?(m?s|seconds)\b|0x[0-9a-f]{6,}|/tmp/tmp\w+")
"""Durations, addresses and temporary names differ between any two runs."""
SHOWN_LINES = 12


@dataclass(frozen=True)
class Difference:
    where: str
    detail: str


async def replay(
    source: Path,
    out: Path,
    *,
    observer: Observer = SILENT,
    layers: Sequence[Layer] = (),
    place: Task | None = None,
) -> tuple[RunRecord, list[Difference]]:
    """`place` gives the checkout, if the run turns out to be somebody else's."""
    earlier = RunFolder(source.resolve())
    then = earlier.read()
    earlier.require_no_links()
    replies = list(replies_of(earlier))
    if then.job != "fix" or not replies:
        raise InputError(f"{source} holds no replies of its own to replay")
    opening = next(e for f in earlier.candidates() for e in f.events() if isinstance(e, Opened))
    as_recorded = {
        "action_format": opening.action_format,
        "model": {"context_tokens": None},
        "agent": {"output_chars": opening.output_chars},
    }
    first = [Layer("replay", as_recorded), *confining(earlier, then)]
    taken, config = take_up(earlier, then, [*first, *layers], observer.notify, place=place)
    with new_run(out) as run:
        await share_start(earlier, then, run, taken.task, config)
        if then.revises:
            copy_work(earlier.earlier, run.earlier)
        store_replies(replies, run)
        record = new_record(taken.task, config)
        record.replay, record.revises = True, then.revises
        now = await start(run, record, config, observer, None)
    differences = [
        difference
        for folder in earlier.candidates()
        for difference in _compare(folder, run.candidate(folder.name))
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
            first_line = elide(command.partition("\n")[0], 100)
            where = f"candidate {then.name}, turn {turn}: {first_line}"
            yield Difference(where, _diff(result, after[turn][1]))
    patches = [read_diff(folder.patch) for folder in (then, now)]
    if patches[0] != patches[1]:
        texts = (patch.decode(errors="replace") for patch in patches)
        yield Difference(f"candidate {then.name}, its patch", _diff(*texts))


def _turns(folder: CandidateFolder) -> dict[int, tuple[str, str]]:
    """Each command and its result, by turn."""
    return {
        step.number: (step.command or "", f"{step.result.text}\n[phase {step.result.phase}]")
        for step in steps_of(folder.events())
        if isinstance(step, Turn) and step.result
    }


def _diff(then: str, now: str) -> str:
    lines = difflib.unified_diff(then.splitlines(), now.splitlines(), n=0, lineterm="")
    changed = (line for line in islice(lines, 2, None) if not line.startswith("@@"))
    return "\n".join(elide(line, 300) for line in islice(changed, SHOWN_LINES))
