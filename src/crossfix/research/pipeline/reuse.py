"""Steps whose output exists already: in an earlier sweep, or left out of this run."""

import os
import shutil
from pathlib import Path

from crossfix.core.errors import InputError
from crossfix.core.files import remove
from crossfix.core.text import some
from crossfix.research.benchmarks.folder import BenchmarkFolder
from crossfix.research.pipeline.provenance import RECORD, StageRecord, finished
from crossfix.research.pipeline.steps import Step, differing, digest
from crossfix.research.training import synth
from crossfix.research.training.settings import ADAPTERS

_MUST_MATCH = ("tasks", "model.name", "base", "first_candidate")
"""Without these an output would be reported as something that it is not."""
_CONTENTS = {
    "tasks": ["dataset.jsonl"],
    "synth": [synth.SFT_ROWS, synth.TRAINING_TASKS],
    "sft": [f"{ADAPTERS}/*/adapter_model.safetensors", synth.TRAINING_TASKS],
    "rl": [f"{ADAPTERS}/*/adapter_model.safetensors", synth.TRAINING_TASKS],
}


def copied(step: Step, sweep: Path) -> Step:
    source = sweep / step.folder
    if not (record := finished(source)):
        raise InputError(f"cannot reuse `{step.stage}`: {source} is missing or unfinished")
    changes = {"action": "copy", "source": source, "digest": digest([record.digest, record.id])}
    return _standing_for(step, source, record, f"from {sweep}").model_copy(update=changes)


def kept(step: Step, out: Path, needed_by: str) -> Step:
    if not (record := finished(out / step.folder)):
        raise InputError(
            f"`{needed_by}` needs {out / step.folder}, which is missing or unfinished: "
            f"add `{step.stage}` to the stages, or reuse it from an earlier sweep"
        )
    changes = {"action": "keep", "digest": record.digest}
    taken = _standing_for(step, out / step.folder, record, "not among the stages")
    return taken.model_copy(update=changes)


def _standing_for(step: Step, folder: Path, record: StageRecord, note: str) -> Step:
    changed = differing(record.settings, step.settings)
    if wrong := [key for key in changed if key in _MUST_MATCH]:
        what = "for other tasks" if wrong[0] == "tasks" else f"with another `{wrong[0]}`"
        raise InputError(f"cannot reuse `{step.stage}`: {folder} was made {what}")
    if lacking := _lacking(step, folder):
        raise InputError(f"cannot reuse `{step.stage}`: {folder} lacks {lacking}")
    if changed:
        note += f"; made with other {some(changed, 3)}"
    alone: dict[str, object] = {"inputs": {}, "after": [], "config": None, "own_model": False}
    return step.model_copy(update=alone | {"settings": record.settings, "note": note})


def _lacking(step: Step, folder: Path) -> str | None:
    if not step.sharded:
        patterns = _CONTENTS.get(step.action, [])
        return next((pattern for pattern in patterns if not any(folder.glob(pattern))), None)
    benchmark = BenchmarkFolder(folder)
    ran = (name for name, task in benchmark.results().tasks.items() if task.status)
    return next((f"runs/{n}" for n in ran if not benchmark.run(n).record_file.exists()), None)


def copy_folder(source: Path, folder: Path) -> None:
    """By hard links where possible: a finished step's files are never written again."""

    def link(old: str, new: str) -> None:
        Path(new).unlink(missing_ok=True)
        try:
            os.link(old, new, follow_symlinks=False)
        except OSError:
            if Path(old).is_file():
                shutil.copy2(old, new)

    folder.mkdir(parents=True, exist_ok=True)
    for entry in source.iterdir():
        if entry.name in ("jobs", RECORD) or entry.name.startswith("."):
            continue
        if entry.is_dir() and not entry.is_symlink():
            remove(folder / entry.name)
            shutil.copytree(entry, folder / entry.name, symlinks=True, copy_function=link)
        else:
            link(str(entry), str(folder / entry.name))
