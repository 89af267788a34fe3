"""The split into training and evaluation, and the training data of the first."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from hashlib import sha256
from pathlib import Path

from crossfix.core.errors import InputError
from crossfix.core.files import write_atomically
from crossfix.research.training import data
from crossfix.research.training.settings import Split, SynthSettings

SFT_ROWS = "sft.jsonl"
PAIRS = "dpo.jsonl"
TRAINING_TASKS = "training-tasks.txt"
"""The tasks that shaped a folder's output, on which that must not be evaluated."""
SUMMARY = "summary.json"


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


def synthesize(
    folders: Sequence[Path], allowed: Sequence[str], settings: SynthSettings, out: Path
) -> None:
    wanted = set(allowed)
    tasks = [task for task in data.attempts(folders) if task.instance_id in wanted]
    rows = data.sft_rows(tasks, keep_format_errors=settings.keep_format_errors)
    pairs = data.preference_pairs(tasks, per_task=settings.pairs_per_task)
    summary = {
        "training_tasks": len(allowed),
        "right_candidates": sum(len(task.right) for task in tasks),
        "wrong_candidates": sum(len(task.wrong) for task in tasks),
        "sft_rows": data.write_rows(rows, out / SFT_ROWS),
        "sft_rows_by_phase": Counter(row["phase"] for row in data.read_rows(out / SFT_ROWS)),
        "preference_pairs": data.write_rows(pairs, out / PAIRS),
    }
    write_outcome(out, allowed, summary)
