"""Entering a dataset's tasks in a benchmark's folder, which several jobs may do at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from crossfix.core.errors import InputError
from crossfix.core.files import write_atomically
from crossfix.research.benchmarks import datasets
from crossfix.research.benchmarks.folder import BenchmarkFolder, Manifest, TaskInfo
from crossfix.research.benchmarks.predictions import lock
from crossfix.research.benchmarks.records import TaskRecord, read_record
from crossfix.research.benchmarks.subset import Shard, Subset
from crossfix.research.benchmarks.terms import Terms

UNNAMED = "crossfix"


@dataclass(frozen=True)
class Selected:
    dataset: str
    files: list[Path]
    tasks: dict[str, TaskInfo]
    own: list[str]
    """This shard's part of the tasks."""

    @classmethod
    def of(cls, dataset: str, subset: Subset, shard: Shard) -> Self:
        files = datasets.locate(dataset)
        every = {record.instance_id: record.info for record in datasets.read(files)}
        taken = subset.take(list(every))
        return cls(dataset, files, {name: every[name] for name in taken}, shard.take(taken))

    def own_records(self) -> Iterator[TaskRecord]:
        """Read again rather than kept: a dataset can be gigabytes."""
        own = set(self.own)
        return (record for record in datasets.read(self.files) if record.instance_id in own)


def check_out_folder(folder: BenchmarkFolder) -> None:
    if folder.path.exists() and not folder.path.is_dir():
        raise InputError(f"--out {folder.path} is a file; name a folder")
    taken = [name for name in ("runs", "run.json", "preds.jsonl") if (folder.path / name).exists()]
    if taken and not folder.manifest_file.exists():
        raise InputError(f"{folder.path} holds {taken[0]} of something else; choose another --out")


def enrol(folder: BenchmarkFolder, selected: Selected, terms: Terms) -> Manifest:
    """Add the tasks to those that the folder has. Runs with other settings are refused."""
    folder.record_file("").parent.mkdir(parents=True, exist_ok=True)
    with lock(folder):
        before = folder.manifest() if folder.manifest_file.exists() else None
        earlier = before or Manifest(dataset=selected.dataset, system=UNNAMED, tasks={})
        settings, system = terms.settings or earlier.settings, terms.default_system
        if _has_runs(folder):
            _require_same(folder, earlier.settings, settings)
            settings, system = earlier.settings | settings, earlier.system
        manifest = Manifest(
            dataset=earlier.dataset,
            system=terms.system or system or earlier.system,
            settings=settings,
            environment=terms.environment or earlier.environment,
            tasks=earlier.tasks | selected.tasks,
        )
        if manifest != before:
            folder.results_file.unlink(missing_ok=True)
            write_atomically(folder.manifest_file, manifest.model_dump_json(indent=1) + "\n")
    for record in selected.own_records():
        _store(folder, record)
    return manifest


def pin(folder: BenchmarkFolder, names: Sequence[str]) -> None:
    """Write the records as one dataset, which no later change on the hub can move."""
    lines = b"".join(folder.record_file(name).read_bytes() for name in names)
    write_atomically(folder.pinned_dataset, lines)


def _store(folder: BenchmarkFolder, record: TaskRecord) -> None:
    file, line = folder.record_file(record.instance_id), record.line().encode()
    if file.exists() and file.read_bytes() == line:
        return
    if file.exists() and (run := folder.run(record.instance_id)).record_file.exists():
        earlier = read_record(file)
        if (earlier.issue, earlier.base_commit) != (record.issue, record.base_commit):
            raise InputError(
                f"the issue or commit of {record.instance_id} has changed since it ran: "
                f"delete {run.path}, or choose another --out"
            )
    folder.results_file.unlink(missing_ok=True)
    write_atomically(file, line)


def _has_runs(folder: BenchmarkFolder) -> bool:
    return next(folder.path.glob("runs/*/run.json"), None) is not None


def _require_same(folder: BenchmarkFolder, earlier: dict[str, Any], now: dict[str, Any]) -> None:
    for key in now:
        if key in earlier and earlier[key] != now[key]:
            raise InputError(
                f"{folder.path} has runs with `{key}` set to {earlier[key]!r}, not {now[key]!r}; "
                "a score needs one setting, so choose another --out"
            )
