"""Training data from graded runs: which tasks may be used, SFT rows and preference pairs."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import groupby, product, takewhile
from pathlib import Path
from typing import Any

from crossfix.core import events
from crossfix.core.conversation import Conversation
from crossfix.core.errors import InputError
from crossfix.core.files import write_atomically
from crossfix.core.messages import Message
from crossfix.research.benchmarks.folder import BenchmarkFolder
from crossfix.research.training.chat import Row, chat_message
from crossfix.research.training.settings import Split, SynthSettings
from crossfix.runs.folder import CandidateFolder, RunFolder
from crossfix.runs.turns import Turn, turns_of

OPENING = 2
"""The system prompt and the task come first, then a reply and its result for each turn."""
SFT_ROWS = "sft.jsonl"
PAIRS = "dpo.jsonl"
TRAINING_TASKS = "training-tasks.txt"
"""The tasks that shaped a folder's output, on which that must not be evaluated."""
SUMMARY = "summary.json"


def synthesize(
    folders: Sequence[Path], allowed: Sequence[str], settings: SynthSettings, out: Path
) -> None:
    wanted = set(allowed)
    tasks = [task for task in attempts(folders) if task.instance_id in wanted]
    rows = sft_rows(tasks, keep_format_errors=settings.keep_format_errors)
    pairs = preference_pairs(tasks, per_task=settings.pairs_per_task)
    summary = {
        "training_tasks": len(allowed),
        "right_candidates": sum(len(task.right) for task in tasks),
        "wrong_candidates": sum(len(task.wrong) for task in tasks),
        "sft_rows": write_rows(rows, out / SFT_ROWS),
        "sft_rows_by_phase": Counter(row["phase"] for row in read_rows(out / SFT_ROWS)),
        "preference_pairs": write_rows(pairs, out / PAIRS),
    }
    write_outcome(out, allowed, summary)


def training_tasks(ids: Sequence[str], split: Split) -> list[str]:
    """Drawn without a look at the outcomes, which would leave only hard tasks to evaluate on."""
    if unknown := sorted(set(split.ids) - set(ids)):
        raise InputError(f"`train.ids` names `{unknown[0]}`, which is not among the tasks")
    drawn = sorted(ids, key=lambda name: sha256(f"{split.seed} {name}".encode()).digest())
    count = max(1, min(len(ids) - 1, round(len(ids) * split.fraction)))
    return sorted(set(split.ids or drawn[:count]))


def read_training_tasks(folder: Path) -> list[str]:
    file = folder / TRAINING_TASKS
    return file.read_text(encoding="utf-8").splitlines() if file.exists() else []


def add_training_tasks(folder: Path, tasks: Iterable[str]) -> None:
    if names := sorted({*read_training_tasks(folder), *tasks}):
        write_atomically(folder / TRAINING_TASKS, "".join(f"{name}\n" for name in names))


def write_outcome(folder: Path, tasks: Iterable[str], summary: object) -> None:
    add_training_tasks(folder, tasks)
    write_atomically(folder / SUMMARY, json.dumps(summary, indent=2) + "\n")


@dataclass(frozen=True)
class Attempts:
    """One task's candidates. One without a verdict is in neither list."""

    instance_id: str
    right: list[CandidateFolder]
    wrong: list[CandidateFolder]


def attempts(folders: Sequence[Path]) -> list[Attempts]:
    """Candidates of one task that lie in several folders are put together."""
    tasks: dict[str, Attempts] = {}
    for folder in folders:
        is_run = RunFolder(folder).record_file.exists()
        for instance_id, candidate, right in (_by_own_tests if is_run else _by_grades)(folder):
            task = tasks.setdefault(instance_id, Attempts(instance_id, [], []))
            (task.right if right else task.wrong).append(candidate)
    return list(tasks.values())


def _by_grades(path: Path) -> Iterator[tuple[str, CandidateFolder, bool]]:
    folder = BenchmarkFolder(path)
    if not folder.manifest_file.exists():
        raise InputError(f"{path} is neither a run's folder nor a benchmark's")
    for instance_id, task in folder.results().tasks.items():
        verdicts = ({task.winner: task.verdict} if task.winner else {}) | task.candidates
        for candidate in folder.run(instance_id).candidates():
            verdict = verdicts.get(candidate.name)
            if verdict and verdict.outcome != "MISSING_ARTEFACT":
                yield instance_id, candidate, verdict.resolved


def _by_own_tests(path: Path) -> Iterator[tuple[str, CandidateFolder, bool]]:
    """A lone run has no hidden tests, so it is trusted only as far as it is verified."""
    run = RunFolder(path)
    record = run.read()
    if record.status != "verified":
        return
    refuted = _refuted(run, record.winner)
    for candidate in run.candidates():
        if candidate.name == record.winner or candidate.name in refuted:
            yield path.resolve().name, candidate, candidate.name == record.winner


def _refuted(run: RunFolder, winner: str | None) -> set[str]:
    matrix = run.read_matrix()
    return {
        name
        for test in (matrix.tests if matrix else ())
        if winner and test.valid and test.after.get(winner) == "pass"
        for name, outcome in test.after.items()
        if outcome == "fail"
    }


@dataclass(frozen=True)
class Stretch:
    """A conversation over which every request only added to the one before."""

    messages: list[Message]
    phases: dict[int, str]
    """By position: the replies that were written in this stretch and held an action."""
    tools: tuple[dict[str, Any], ...]


def stretches(log: Iterable[events.Event], *, keep_format_errors: bool) -> Iterator[Stretch]:
    log = list(log)
    turns = {turn.number: turn for turn in turns_of(log)}
    conversation, taken = Conversation(), 0
    for event in (*log, None):
        if event is None or isinstance(event, events.Opened | events.Hid):
            if stretch := _stretch(conversation, turns, taken, keep_format_errors):
                yield stretch
            taken = conversation.turns_ever
        if event:
            conversation.add(event)


def _stretch(
    conversation: Conversation, turns: dict[int, Turn], taken: int, keep_format_errors: bool
) -> Stretch | None:
    """The turns up to `taken` belong to earlier stretches, and are context here."""
    if not conversation.opening:
        return None
    sent = conversation.messages
    messages, phases = sent[:OPENING], {}
    for index, shown in enumerate(conversation.turns):
        turn = turns[shown.number]
        if turn.number > taken and turn.command is not None:
            phases[len(messages)] = turn.phase
        # A note may be the next phase's brief, without which later replies make no sense.
        if keep_format_errors or turn.format_error is None or shown.notes:
            messages += sent[OPENING + 2 * index : OPENING + 2 * index + 2]
    tools = conversation.opening.tools
    return Stretch(messages[: max(phases) + 1], phases, tools) if phases else None


def sft_rows(tasks: Iterable[Attempts], *, keep_format_errors: bool = False) -> Iterator[Row]:
    """One row for each stay of a right candidate in a phase. The replies to learn have
    `weight` 1; those with 0 are context, and are learned in an earlier row or not at all."""
    for task in tasks:
        for candidate in task.right:
            for stretch in stretches(candidate.events(), keep_format_errors=keep_format_errors):
                for phase, stay in groupby(stretch.phases, key=stretch.phases.__getitem__):
                    labels = {"instance_id": task.instance_id, "candidate": candidate.name}
                    yield labels | {"phase": phase} | _sft_row(stretch, set(stay))


def _sft_row(stretch: Stretch, learned: set[int]) -> Row:
    messages = [chat_message(message) for message in stretch.messages[: max(learned) + 1]]
    for position in range(OPENING, len(messages), 2):
        messages[position]["weight"] = int(position in learned)
    return {"messages": messages} | _tools(stretch)


def preference_pairs(tasks: Iterable[Attempts], *, per_task: int = 4) -> Iterator[Row]:
    """A right and a wrong candidate of one task, from where they part."""
    for task in tasks:
        # In this order, every candidate is used once before any is used twice.
        order = sorted(
            product(enumerate(task.right), enumerate(task.wrong)),
            key=lambda pair: (pair[1][0] - pair[0][0]) % min(len(task.right), len(task.wrong)),
        )
        made = 0
        for (_, right), (_, wrong) in order:
            if made < per_task and (pair := _pair(right, wrong)):
                made += 1
                names = {"chosen_candidate": right.name, "rejected_candidate": wrong.name}
                yield {"instance_id": task.instance_id} | names | pair


def _pair(right: CandidateFolder, wrong: CandidateFolder) -> Row | None:
    both = (stretches(one.events(), keep_format_errors=False) for one in (right, wrong))
    for chosen, rejected in zip(*both, strict=False):
        sides = zip(_said(chosen), _said(rejected), strict=False)
        same = [one == other for one, other in sides]
        if all(same[:OPENING]) and not all(same[OPENING::2]):
            shared = len(list(takewhile(bool, same))) // 2 * 2
            return {
                "prompt": [chat_message(message) for message in chosen.messages[:shared]],
                "chosen": [chat_message(message) for message in chosen.messages[shared:]],
                "rejected": [chat_message(message) for message in rejected.messages[shared:]],
            } | _tools(chosen)
    return None


def _said(stretch: Stretch) -> Iterator[object]:
    """Each message without the ids that a server makes up."""
    for message in stretch.messages:
        yield message.content, message.reasoning, [call.arguments for call in message.tool_calls]


def _tools(stretch: Stretch) -> Row:
    # As text, because Arrow cannot hold schemas of differing shapes in one column.
    return {"tools": json.dumps(stretch.tools)} if stretch.tools else {}


def write_rows(rows: Iterable[Row], path: Path) -> int:
    """Write JSON lines, whole or not at all, and count them."""
    draft = path.with_name(f".{path.name}.draft")
    count = 0
    try:
        with draft.open("w", encoding="utf-8") as file:
            for row in rows:
                file.write(json.dumps(row) + "\n")
                count += 1
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return count


def read_rows(path: Path) -> Iterator[Row]:
    with path.open("rb") as lines:
        yield from map(json.loads, lines)
