"""The ways to start a run, or to carry one on."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from crossfix.actions import get_format
from crossfix.agent import Observer
from crossfix.agent.prompts import Prompter
from crossfix.config import Config, Layer, build_config
from crossfix.core.errors import InputError
from crossfix.core.files import write_atomically
from crossfix.core.task import Task
from crossfix.models import Model
from crossfix.repair.driver import Driver, tidy
from crossfix.repair.folder import new_record, new_run
from crossfix.runs.folder import CandidateFolder, RunFolder, RunRecord
from crossfix.testing.candidate import read_diff
from crossfix.workspace.share import read_share, write_share

SILENT = Observer()


def check_settings(task: Task, config: Config) -> None:
    """Find the mistakes that validation cannot, before anything is made."""
    if not task.issue.strip():
        raise InputError("the issue is empty")
    if config.action_format:
        get_format(config.action_format)
    Prompter(config, config.agent, task, overview="").check()


async def start(
    run: RunFolder, record: RunRecord, config: Config, observer: Observer, model: Model | None
) -> RunRecord:
    write_atomically(run.issue, record.task.issue)
    return await Driver(run, record, config, observer, model).drive()


async def fix(
    task: Task,
    config: Config,
    out: Path,
    *,
    observer: Observer = SILENT,
    model: Model | None = None,
) -> RunRecord:
    """Without `model`, the configured one is opened for this run."""
    check_settings(task, config)
    with new_run(out) as run:
        return await start(run, new_record(task, config), config, observer, model)


async def select(
    task: Task,
    config: Config,
    out: Path,
    sources: Mapping[str, Path],
    *,
    observer: Observer = SILENT,
    model: Model | None = None,
) -> RunRecord:
    """Cross-test candidates' folders or bare patches, by name. Only `model` brings a referee."""
    with new_run(out) as run:
        for name, source in sources.items():
            _copy_candidate(source, run.candidate(name))
        record = new_record(task, config)
        record.job = "select_with_referee" if model else "select"
        return await start(run, record, config, observer, model)


def _copy_candidate(source: Path, copy: CandidateFolder) -> None:
    folder = CandidateFolder(source)
    patch = folder.patch if source.is_dir() else source
    if not patch.is_file():
        raise InputError(f"there is no patch at {patch}")
    write_share(read_share(folder.share), copy.share)
    copy.patch.write_bytes(read_diff(patch))
    if folder.tests_diff.is_file():
        shutil.copy(folder.tests_diff, copy.path)
    with suppress(InputError):  # Another agent's log may have the same name.
        if folder.log.is_file() and list(folder.events()):
            shutil.copy(folder.log, copy.path)
            if (source / "handovers").is_dir():
                shutil.copytree(source / "handovers", copy.path / "handovers", symlinks=True)


def stored_config(run: RunFolder, record: RunRecord, layers: Iterable[Layer] = ()) -> Config:
    return build_config([Layer(str(run.record_file), record.config), *layers])


async def resume(
    out: Path,
    *,
    observer: Observer = SILENT,
    model: Model | None = None,
    layers: Sequence[Layer] = (),
) -> RunRecord:
    """`layers` change the run's settings, such as where its server now is."""
    run = RunFolder(out.resolve())
    run.read()
    with run.locked():
        record = run.read()
        config = stored_config(run, record, layers)
        if record.status not in ("running", "interrupted"):
            tidy(run, record, config)
            return record
        record.config = config.model_dump(mode="json")
        return await Driver(run, record, config, observer, model).drive()
