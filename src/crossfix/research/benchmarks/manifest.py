"""Adding tasks to a benchmark's folder, whose runs must all share the settings that decide them."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from crossfix.config import Config
from crossfix.core.errors import InputError
from crossfix.core.files import write_atomically
from crossfix.research.benchmarks.datasets import ChosenTasks
from crossfix.research.benchmarks.folder import BenchmarkFolder, Manifest
from crossfix.research.benchmarks.predictions import lock
from crossfix.research.benchmarks.records import TaskRecord, read_record

_WAY_TO_THE_MODEL = {
    "base_url", "api", "api_key_env", "header_env", "prices", "timeout", "patience", "serve",
}  # fmt: skip
_LONGEST_SHOWN = 80
SERVED = "served model"
"""The key, among the settings, of the name that the server gave."""
UNNAMED = "crossfix"


@dataclass(frozen=True)
class RunConditions:
    """What a command is about to run under. Where a field is empty, the folder keeps its own."""

    settings: dict[str, Any] = field(default_factory=dict)
    environment: dict[str, Any] = field(default_factory=dict)
    system: str | None = None
    """The user's name for it, which replaces an earlier one."""
    default_system: str | None = None


def shared_settings(config: Config) -> dict[str, Any]:
    """By dotted key. How the model is reached, and on which engine commands run, may change."""
    values = config.model_dump(mode="json", exclude={"keep_start", "sandbox"})
    values["model"] = _choices(values["model"])
    values["model"]["routes"] = list(map(_choices, values["model"]["routes"]))
    values["sandbox"] = {"network": config.sandbox.network}
    settings = dict(_flattened("", values))
    if not config.model.name:
        del settings["model.name"]
    return settings


def environment(config: Config) -> dict[str, Any]:
    """What the tests need in order to run. Leave to run unconfined or online is not passed on."""
    values = config.model_dump(mode="json", include={"sandbox", "project"})
    del values["sandbox"]["network"], values["sandbox"]["setup_network"]
    if config.sandbox.kind == "none":
        del values["sandbox"]["kind"]
    return values


def _choices(model: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in model.items() if key not in _WAY_TO_THE_MODEL}


def _flattened(key: str, value: object) -> Iterator[tuple[str, object]]:
    # Deeper down lie names that users choose, which one side may lack altogether.
    if isinstance(value, dict) and key.count(".") < (2 if key.endswith("limits") else 1):
        for name, inner in value.items():
            yield from _flattened(f"{key}.{name}" if key else name, inner)
    elif len(text := json.dumps(value, sort_keys=True)) > _LONGEST_SHOWN and key != "model.name":
        yield key, f"#{hashlib.sha256(text.encode()).hexdigest()[:12]}"
    else:
        yield key, value


def check_out_folder(folder: BenchmarkFolder) -> None:
    if folder.path.exists() and not folder.path.is_dir():
        raise InputError(f"--out {folder.path} is a file; name a folder")
    taken = [name for name in ("runs", "run.json", "preds.jsonl") if (folder.path / name).exists()]
    if taken and not folder.manifest_file.exists():
        raise InputError(f"{folder.path} holds {taken[0]} of something else; choose another --out")


def add_tasks(
    folder: BenchmarkFolder, selected: ChosenTasks, conditions: RunConditions
) -> Manifest:
    """Add the tasks to those that the folder has. Runs with other settings are refused."""
    folder.record_file("").parent.mkdir(parents=True, exist_ok=True)
    with lock(folder):
        before = folder.manifest() if folder.manifest_file.exists() else None
        earlier = before or Manifest(dataset=selected.dataset, system=UNNAMED, tasks={})
        settings, system = conditions.settings or earlier.settings, conditions.default_system
        if _has_runs(folder):
            _require_same(folder, earlier.settings, settings)
            settings, system = earlier.settings | settings, earlier.system
        manifest = Manifest(
            dataset=earlier.dataset,
            system=conditions.system or system or earlier.system,
            settings=settings,
            environment=conditions.environment or earlier.environment,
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
