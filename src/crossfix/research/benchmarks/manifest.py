"""Adding tasks to a benchmark's folder, whose runs must all share the settings that decide them."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from crossfix.config import Config, Layer, build_config, load_config
from crossfix.core.errors import InputError
from crossfix.core.files import write_atomically
from crossfix.core.text import some
from crossfix.research.benchmarks import trust
from crossfix.research.benchmarks.datasets import ChosenTasks
from crossfix.research.benchmarks.folder import BenchmarkFolder, Manifest
from crossfix.research.benchmarks.predictions import lock
from crossfix.research.benchmarks.records import TaskRecord, read_record
from crossfix.runs.folder import RunFolder

SERVED = "served model"
"""The key, among the settings, of the name that the server gave."""
UNNAMED = "crossfix"
_OF_PRESETS = ("agent", "selection")
"""The sections that a preset fills, and that an upgrade may therefore change."""
RESOURCES = ("memory_mb", "processes", "engine_options")
"""Keys under `sandbox` that follow the machine, so tasks may differ in them. They are not
incidental: a test's stored result, and a verdict, hold only under the same ones."""
_LONGEST_SHOWN = 80
_ABSENT = object()


@dataclass(frozen=True)
class RunConditions:
    """What a command is about to run under. Where a field is empty, the folder keeps its own."""

    settings: dict[str, Any] = field(default_factory=dict)
    environment: dict[str, Any] = field(default_factory=dict)
    system: str | None = None
    """The user's name for it, which replaces an earlier one."""
    default_system: str | None = None
    seal: str | None = None
    """Of an environment that comes from another folder, and is not the user's word."""


def shared_settings(config: Config) -> dict[str, Any]:
    """The deciding ones, by dotted key."""
    settings = dict(_flattened("", config.deciding()))
    for name in RESOURCES:
        del settings[f"sandbox.{name}"]
    if not config.model.name:
        del settings["model.name"]
    return settings


def _flattened(key: str, value: object) -> Iterator[tuple[str, object]]:
    # Not to the leaves, as `flatten` goes: down there lie names that users choose, and a key that
    # one side lacks is no difference.
    if isinstance(value, dict) and key.count(".") < (2 if key.endswith("limits") else 1):
        for name, inner in value.items():
            yield from _flattened(f"{key}.{name}" if key else name, inner)
    elif len(text := json.dumps(value, sort_keys=True)) > _LONGEST_SHOWN and key != "model.name":
        yield key, f"#{hashlib.sha256(text.encode()).hexdigest()[:12]}"
    else:
        yield key, value


def changed_settings(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """A key that one side lacks, as an older version's folder does, is no difference."""
    return [key for key in now if key in earlier and earlier[key] != now[key]]


def environment(config: Config) -> dict[str, Any]:
    """What the tests need in order to run. Leave to run unconfined or online is not passed on."""
    values = config.model_dump(mode="json", include={"sandbox", "project"})
    del values["sandbox"]["network"], values["sandbox"]["setup_network"]
    if config.sandbox.kind == "none":
        del values["sandbox"]["kind"]
    return values


def as_layer(config: Config) -> dict[str, Any]:
    """It is merged over the preset, so what it removed from that must be removed again."""
    values = config.model_dump(mode="json")
    preset = load_config(config.preset).agent
    for entries in ("phases", "tools", "skills"):
        values["agent"][entries] |= {
            name: None for name in getattr(preset, entries) if name not in values["agent"][entries]
        }
    return values


def as_begun(folder: BenchmarkFolder, config: Config) -> Config:
    """What the user leaves to the preset stays as the folder's runs had it, upgrade or not."""
    begun = _recorded(folder)
    if not begun or begun.preset != config.preset:
        return config
    now, preset, earlier = (
        each.model_dump(mode="json", include=set(_OF_PRESETS))
        for each in (config, load_config(config.preset), begun)
    )
    carried = build_config([Layer(str(folder.path), _with_overrides(earlier, preset, now))])
    return config.model_copy(update={name: getattr(carried, name) for name in _OF_PRESETS})


def _recorded(folder: BenchmarkFolder) -> Config | None:
    """A run's own copy, since the manifest has only digests of its prompts."""
    if not (run := next(folder.runs(), None)):
        return None
    config = run.read().config
    values = {name: config[name] for name in ("preset", *_OF_PRESETS) if name in config}
    return build_config([Layer(str(run.record_file), values)])


def _with_overrides(earlier: Any, preset: Any, now: Any) -> Any:
    """`earlier`, changed wherever `now` departs from `preset`."""
    sides = (earlier, preset, now)
    if now == preset or not all(isinstance(side, dict) for side in sides):
        return earlier if now == preset else now
    merged = {
        key: _with_overrides(*(side.get(key, _ABSENT) for side in sides)) for key in earlier | now
    }
    return {key: value for key, value in merged.items() if value is not _ABSENT}


def check_out_folder(folder: BenchmarkFolder) -> None:
    if folder.path.exists() and not folder.path.is_dir():
        raise InputError(f"--out {folder.path} is a file; name a folder")
    ours = (folder.runs_folder, RunFolder(folder.path).record_file, folder.predictions)
    taken = [path.name for path in ours if path.exists()]
    if taken and not folder.manifest_file.exists():
        raise InputError(f"{folder.path} holds {taken[0]} of something else; choose another --out")
    trust.require_no_links(folder)


def add_tasks(folder: BenchmarkFolder, chosen: ChosenTasks, conditions: RunConditions) -> Manifest:
    """Several jobs may do this at once. Settings other than those of its runs are refused."""
    folder.record_file("").parent.mkdir(parents=True, exist_ok=True)
    with lock(folder):
        before = folder.manifest() if folder.manifest_file.exists() else None
        earlier = before or Manifest(dataset=chosen.dataset, system=UNNAMED, tasks={})
        settings, system = conditions.settings or earlier.settings, conditions.default_system
        if any(folder.runs()):
            _require_same(folder, earlier.settings, conditions.settings)
            settings, system = earlier.settings | settings, earlier.system
        manifest = Manifest(
            dataset=earlier.dataset,
            system=conditions.system or system or earlier.system,
            settings=settings,
            environment=conditions.environment or earlier.environment,
            tasks=earlier.tasks | chosen.tasks,
        )
        seal = conditions.seal if conditions.environment else earlier.seal
        trust.seal_manifest(folder, manifest, seal)
        if (manifest.system, manifest.tasks) != (earlier.system, earlier.tasks):
            folder.results_file.unlink(missing_ok=True)
        if manifest != before:
            write_atomically(folder.manifest_file, manifest.model_dump_json(indent=1) + "\n")
    for record in chosen.own_records():
        store_record(folder, record)
    return manifest


def _require_same(folder: BenchmarkFolder, earlier: dict[str, Any], now: dict[str, Any]) -> None:
    if begun := _recorded(folder):  # As this version spells them, which may have more fields.
        recorded = shared_settings(begun).items()
        earlier = earlier | {k: v for k, v in recorded if k.partition(".")[0] in _OF_PRESETS}
    differences = [
        f"another `{key}`"
        if "#" in (str(earlier[key])[:1], str(now[key])[:1])
        else f"`{key}` set to {earlier[key]!r}, not {now[key]!r}"
        for key in changed_settings(earlier, now)
    ]
    if differences:
        raise InputError(
            f"{folder.path} has runs with {some(differences, 6)}. A score needs one set of "
            "settings: to carry on, give those that each run's run.json shows; "
            "to measure the new ones, choose another --out"
        )


def store_record(folder: BenchmarkFolder, record: TaskRecord) -> None:
    """`record` is from a dataset that the user named."""
    file, line = folder.record_file(record.instance_id), record.line().encode()
    if file.exists() and file.read_bytes() == line:
        return trust.seal_record(folder, record)
    if file.exists() and (run := folder.run(record.instance_id)).record_file.exists():
        earlier = read_record(file)
        if (earlier.issue, earlier.base_commit) != (record.issue, record.base_commit):
            raise InputError(
                f"the issue or commit of {record.instance_id} has changed since it ran: "
                f"delete {run.path}, or choose another --out"
            )
    folder.results_file.unlink(missing_ok=True)
    write_atomically(file, line)
    return trust.seal_record(folder, record)


def pin(folder: BenchmarkFolder, names: Sequence[str]) -> None:
    """Write the records as one dataset, which no later change on the hub can move."""
    lines = b"".join(folder.record_file(name).read_bytes() for name in names)
    write_atomically(folder.pinned_dataset, lines)
