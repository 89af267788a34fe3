"""Which trajectories are exported, and to which files."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from crossfix.core.errors import InputError
from crossfix.core.events import Opened
from crossfix.core.files import write_atomically
from crossfix.research.benchmarks.folder import BenchmarkFolder
from crossfix.runs.folder import CandidateFolder, RunFolder
from crossfix.viewer import atif, mini
from crossfix.viewer.folders import authors_of, runs_of

Format = Literal["atif", "mini"]
WINNER = "winner"
FORMATS = {"atif": (atif.trajectory, ".atif.json"), "mini": (mini.trajectory, ".traj.json")}


def conversations(run: RunFolder, wanted: str | None = None) -> dict[str, CandidateFolder]:
    """Those that have begun, by name. `winner` is the first of them where none has won."""
    begun = {
        name: folder
        for name, folder in authors_of(run).items()
        if isinstance(next(folder.events(), None), Opened)
    }
    if wanted is None:
        return begun
    if wanted == WINNER:
        wanted = run.read().winner or next(iter(begun), WINNER)
    return {name: folder for name, folder in begun.items() if name in (wanted, wanted.zfill(2))}


def write_trajectories(
    source: RunFolder | BenchmarkFolder, kind: Format, out: Path, wanted: str | None = None
) -> int:
    """One file if `out` ends in `.json`, else a folder of them. Returns how many."""
    convert, suffix = FORMATS[kind]
    count = 0
    for task, run, candidate, file in _plan(source, out, wanted, suffix):
        document = convert(run, candidate)
        if task:
            (document if kind == "mini" else document["extra"]["crossfix"])["instance_id"] = task
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, json.dumps(document) + "\n")
        count += 1
    if not count:
        which = f" of candidate {wanted}" if wanted else ""
        raise InputError(f"{source.path} holds no conversation{which} to export")
    return count


def is_one_file(out: Path) -> bool:
    return out.suffix.lower() == ".json" and not out.is_dir()


def _plan(
    source: RunFolder | BenchmarkFolder, out: Path, wanted: str | None, suffix: str
) -> Iterator[tuple[str | None, RunFolder, CandidateFolder, Path]]:
    single = is_one_file(out)
    if isinstance(source, RunFolder):
        for name, folder in conversations(source, wanted or (WINNER if single else None)).items():
            yield None, source, folder, out if single else out / f"{name}{suffix}"
        return
    if single:
        raise InputError(f"a benchmark has many trajectories: --out must be a folder, not {out}")
    for task, run in runs_of(source).items():
        for name, folder in conversations(run, wanted).items():
            stem = task if wanted == WINNER else f"{task}.{name}"
            yield task, run, folder, out / task / f"{stem}{suffix}"
