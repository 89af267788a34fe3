"""The ways in which one task gets its run: repaired, selected from other runs, or copied."""

import asyncio
import shutil
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

from crossfix import repair
from crossfix.config import Config, Layer
from crossfix.core.errors import InputError
from crossfix.core.files import remove
from crossfix.models import Model
from crossfix.repair import Observer
from crossfix.research.benchmarks.checkouts import checked_out
from crossfix.research.benchmarks.folder import BenchmarkFolder
from crossfix.research.benchmarks.places import config_for
from crossfix.research.benchmarks.portable import make_portable
from crossfix.research.benchmarks.records import TaskRecord
from crossfix.runs.folder import RunFolder, RunRecord, candidate_name


async def solve(
    record: TaskRecord,
    config: Config,
    run: RunFolder,
    scratch: Path,
    *,
    model: Model | None,
    observer: Observer,
    answers: Sequence[Path] = (),
    candidates: Mapping[str, Path] | None = None,
) -> RunRecord:
    """Start or resume the record's run. With `candidates`, only select among them.

    `scratch` is a path for the checkout, the same at every call. `answers` are masked.
    """
    config = config_for(record, config, answers)
    async with checked_out(record, config, scratch, answers) as task:
        if run.record_file.exists():
            present = Layer("bench", config.model_dump(mode="json", include={"model", "sandbox"}))
            done = await repair.resume(run.path, observer=observer, model=model, layers=[present])
        else:
            await asyncio.to_thread(remove, run.path)
            if candidates is None:
                done = await repair.fix(task, config, run.path, observer=observer, model=model)
            else:
                done = await repair.select(
                    task, config, run.path, candidates, observer=observer, model=model
                )
        await make_portable(run, task.repo)
    return done


def candidates_in(
    sources: Sequence[BenchmarkFolder], record: TaskRecord, partial: bool
) -> dict[str, Path]:
    """A candidate keeps its number, unless an earlier source has taken it."""
    found: dict[str, Path] = {}
    for source in sources:
        if _has_answer(source, record):
            for candidate in source.run(record.instance_id).candidates():
                names = map(candidate_name, count(int(candidate.name)))
                found[next(name for name in names if name not in found)] = candidate.path
        elif not partial:
            raise InputError(f"{source.path} has not finished it; finish it, or pass --partial")
    if not found:
        raise InputError("none of the folders has finished it")
    return found


async def adopt(
    sources: Sequence[BenchmarkFolder], record: TaskRecord, run: RunFolder, scratch: Path
) -> RunRecord:
    source = next((source for source in sources if _has_answer(source, record)), None)
    if not source:
        raise InputError("none of the folders has finished it")
    await asyncio.to_thread(_copy_run, source.run(record.instance_id).path, run.path, scratch)
    return run.read()


def _has_answer(source: BenchmarkFolder, record: TaskRecord) -> bool:
    finished = source.finished(record.instance_id)
    if finished and finished.task.issue != record.issue:
        raise InputError(f"{source.path} has a run with its id, but for another issue")
    return finished is not None


def _copy_run(source: Path, target: Path, scratch: Path) -> None:
    def copy_plain(file: str, copy: str) -> None:
        if Path(file).is_file():  # A command may have left a pipe or a socket.
            shutil.copy2(file, copy)

    remove(scratch)
    shutil.copytree(source, scratch, symlinks=True, copy_function=copy_plain)
    remove(target)
    scratch.rename(target)
