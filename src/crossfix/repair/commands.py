"""The ways to start a run, or to carry one on."""

import platform
import shutil
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from crossfix.actions import get_format
from crossfix.agent import Observer
from crossfix.agent.prompts import Prompter
from crossfix.config import Config, Layer
from crossfix.core.errors import InputError
from crossfix.core.files import remove, write_atomically
from crossfix.core.task import Task
from crossfix.models import Model
from crossfix.repair.driver import Driver
from crossfix.repair.recorded import Recorded, store_replies
from crossfix.repair.stored import asks_a_model, keep_only_data, rebuild_start, rescue_work, take_up
from crossfix.runs.folder import CandidateFolder, RunFolder, RunRecord, new_run
from crossfix.runs.seal import trust_in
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


def new_record(task: Task, config: Config) -> RunRecord:
    record = RunRecord(
        task=task.model_copy(update={"repo": task.repo.resolve()}),
        config=config.model_dump(mode="json"),
        k_settled="k" in config.model_fields_set,
        versions={"crossfix": version("crossfix"), "python": platform.python_version()},
        started=time.time(),
    )
    try:
        record.model_dump_json()
    except ValueError:
        raise InputError("a command, a setting or the repository's path is not UTF-8") from None
    return record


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
    replies: Iterable[Recorded] | None = None,
    delivery: Mapping[str, Any] = {},
) -> RunRecord:
    """Without `model` or `replies`, the configured model is opened for this run. `delivery` is
    kept in the record, for whoever sees the run end."""
    check_settings(task, config)
    with new_run(out) as run:
        if replies is not None:
            store_replies(replies, run)
        record = new_record(task, config)
        record.delivery = dict(delivery)
        return await start(run, record, config, observer, model)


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
    if (home := RunFolder(source.absolute().parent.parent)).record_file.exists():
        home.require_no_links()
    if folder.share.is_symlink():
        raise InputError(f"{folder.share} is a link: put a plain folder in its place")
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
            if folder.handovers.is_dir() and not folder.handovers.is_symlink():
                shutil.copytree(folder.handovers, copy.handovers, symlinks=True)


async def resume(
    out: Path,
    *,
    observer: Observer = SILENT,
    model: Model | None = None,
    layers: Sequence[Layer] = (),
    place: Task | None = None,
) -> RunRecord:
    """`layers` change the run's settings, such as where its server now is. `place` gives the
    checkout, if the run turns out to be somebody else's."""
    run, notify = RunFolder(out.resolve()), observer.notify
    if (record := run.read()).finished and not run.work.exists():
        return record
    run.require_no_links()
    with run.locked():
        if (record := run.read()).finished:
            remove(run.work)
            return record
        stored, opens_model = record, not model and asks_a_model(run, record)
        record, config = take_up(
            run,
            stored,
            layers,
            notify,
            place=place,
            opens_model=opens_model,
            needs_dependencies=True,
        )
        record.k_settled |= any("k" in layer.values for layer in layers)
        if trust_in(run, stored).intact and record.task == stored.task:
            keep_only_data(run)
        else:
            await rebuild_start(run, record.task, config)
            await rescue_work(run, record.task, config, notify)
        return await Driver(run, record, config, observer, model).drive()
