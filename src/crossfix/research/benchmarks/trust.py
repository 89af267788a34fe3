"""A benchmark's folder is data, as a run's is.

One that this user did not make chooses no checkout, image, variable, mount or sandbox. Its
environment and each of its records count only while they bear the user's seal.
"""

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from crossfix.config import Config, Layer, build_config, flatten, preset_layers
from crossfix.config.layers import resolve
from crossfix.config.load import leaves
from crossfix.core.errors import InputError
from crossfix.core.files import read_beneath, write_atomically
from crossfix.core.text import some
from crossfix.repair.stored import CARRIED
from crossfix.research.benchmarks.datasets import KNOWN
from crossfix.research.benchmarks.folder import BenchmarkFolder, Manifest
from crossfix.research.benchmarks.records import TaskRecord
from crossfix.runs.folder import RunFolder
from crossfix.runs.seal import is_signed, sign


def seal_manifest(folder: BenchmarkFolder, manifest: Manifest, kept: str | None) -> None:
    """An environment that was taken from a folder keeps the seal that it came with."""
    manifest.seal = sign(_environment(manifest)) if kept is None else kept
    manifest.place = sign(_place(folder))


def seal_record(folder: BenchmarkFolder, record: TaskRecord) -> None:
    if not is_own_record(folder, record):
        write_atomically(folder.record_seal(record.instance_id), sign(record.line()))


def is_own_record(folder: BenchmarkFolder, record: TaskRecord) -> bool:
    file = folder.record_seal(record.instance_id)
    mark = read_beneath(file.parent, file.name, 100) or b""
    return is_signed(record.line(), mark.decode(errors="replace"))


def _trusted_environment(manifest: Manifest) -> dict[str, Any]:
    """All of the user's own; of anybody else's, what a run of theirs would carry."""
    if is_signed(_environment(manifest), manifest.seal):
        return manifest.environment
    carried: dict[str, Any] = {}
    for path, value in leaves(manifest.environment):
        if len(path) == 2 and CARRIED.match(".".join(path)):
            carried.setdefault(path[0], {})[path[1]] = value
    return carried


def grading_config(
    folder: BenchmarkFolder, layers: Sequence[Layer], notify: Callable[[str], None]
) -> Config:
    """The user's settings, under the folder's, under `layers`. Says what was not taken."""
    manifest = folder.manifest()
    taken = _trusted_environment(manifest)
    config = resolve(None, layers=[Layer(str(folder.manifest_file), taken), *layers])
    if taken != manifest.environment:
        usual = build_config(preset_layers("default"))
        same = [flatten(each.model_dump(mode="json")) for each in (config, usual)]
        named = flatten(manifest.environment).items()
        if left := [key for key, value in named if all(value != one.get(key) for one in same)]:
            notify(f"{not_yours(folder)}. Not taken from it: {some(left, 30)}; --set gives them.")
    return config


def dataset_of_unsealed(folder: BenchmarkFolder, names: Sequence[str]) -> str | None:
    """For records from before there were seals: their dataset, if it is a published one or a file
    of the user's. A relative path would reach whatever came with the folder."""
    if any(folder.record_seal(name).exists() for name in names):
        return None
    name = folder.manifest().dataset
    if not (file := Path(name)).is_file():
        return name if name.partition("@")[0] in KNOWN else None
    apart = file == file.resolve() and not file.is_relative_to(folder.path)
    return name if apart and file.stat().st_uid == os.getuid() else None


def require_no_links(folder: BenchmarkFolder) -> None:
    """Through a link, or a task's name, a read, a log or a deletion could land anywhere."""
    if not folder.manifest_file.exists():
        return
    manifest = folder.manifest()
    if any("/" in name or name.startswith(".") for name in manifest.tasks):
        raise InputError(f"{folder.manifest_file} is damaged: a task's name is a path")
    if is_signed(_place(folder), manifest.place):
        return
    for pattern in ("*", "*/*", "grading/*/*", "grading/*/*/*"):
        for link in filter(Path.is_symlink, folder.path.glob(pattern)):
            raise InputError(
                f"{link} is a link, in a folder that is a copy or not yours: "
                "delete it, or put a plain copy in its place"
            )
    for run in folder.runs_folder.glob("*/"):
        RunFolder(run).require_no_links()


def not_yours(folder: BenchmarkFolder) -> str:
    return f"Nothing shows that {folder.path} is your own and unedited"


def _environment(manifest: Manifest) -> str:
    return json.dumps(["environment", manifest.environment], sort_keys=True)


def _place(folder: BenchmarkFolder) -> str:
    return f"place {folder.path.resolve()} {folder.path.stat().st_ino}"
