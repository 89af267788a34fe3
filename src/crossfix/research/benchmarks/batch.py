"""Giving each task its run: repaired, selected or copied. A rerun does only what is missing."""

import asyncio
import re
import shutil
import traceback
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from crossfix import repair, sandboxes
from crossfix.agent import State
from crossfix.config import Config, Layer
from crossfix.core.errors import CrossfixError, InputError
from crossfix.core.events import Event, Replied
from crossfix.core.files import remove
from crossfix.core.messages import Usage
from crossfix.core.task import Task
from crossfix.core.text import some
from crossfix.models import Caller, Model, open_model
from crossfix.repair import Observer
from crossfix.repair.commands import check_settings
from crossfix.research.benchmarks import environments
from crossfix.research.benchmarks.datasets import ChosenTasks
from crossfix.research.benchmarks.environments import checked_out, config_for
from crossfix.research.benchmarks.folder import BenchmarkFolder
from crossfix.research.benchmarks.manifest import (
    SERVED,
    RunConditions,
    add_tasks,
    as_begun,
    as_layer,
    changed_settings,
    check_out_folder,
    environment,
    pin,
    shared_settings,
)
from crossfix.research.benchmarks.predictions import (
    add_prediction,
    make_portable,
    refuse_foreign_predictions,
    write_predictions,
)
from crossfix.research.benchmarks.records import TaskRecord, read_record
from crossfix.research.benchmarks.workers import Watcher, claim, for_each
from crossfix.runs.folder import RunFolder, RunRecord, candidate_name

DEFAULT_WORKERS = 4
NOT_STARTED = "not started, after others had failed"
_PULL_LIMIT = re.compile(r"(?is)could not pull .*(toomanyrequests|too many requests|rate limit)")
PULL_LIMIT_ADVICE = (
    "the registry's pull limit is reached, so no more were tried. Wait for it to pass (6 hours "
    "on Docker Hub), log in with your engine, or name a mirror: --image 'MIRROR/{image}'"
)
INTERRUPTIONS_IN_A_ROW = 3
"""For each worker. Past them the server or the engine is down, and no further task starts."""


@dataclass(frozen=True)
class BatchPlan:
    chosen: ChosenTasks
    folder: BenchmarkFolder
    config: Config
    workers: int | None = None
    system: str | None = None
    select_from: Sequence[BenchmarkFolder] = ()
    referee: bool = False
    """With `select_from`: ask the model to settle ties."""
    partial: bool = False
    merge: Sequence[BenchmarkFolder] = ()
    more_answers: Sequence[Path] = ()
    """A pipeline's: the dataset that this one was pinned from, and its other steps."""

    @property
    def answers(self) -> list[Path]:
        folders = (self.folder, *self.select_from)
        return [*self.chosen.files, *self.more_answers, *(folder.path for folder in folders)]


@dataclass
class Summary:
    statuses: Counter[str] = field(default_factory=Counter)
    """Of the tasks that have an answer, from this call or an earlier one."""
    unfinished: dict[str, str] = field(default_factory=dict)
    """Each with the reason."""
    ran: int = 0
    usage: Usage = field(default_factory=Usage)
    pulls_refused: bool = False
    """A registry's limit is reached, so every further pull would fail too."""

    def fail(self, name: str, reason: str) -> None:
        self.unfinished[name] = reason
        self.pulls_refused |= bool(_PULL_LIMIT.search(reason))

    def first_failure(self) -> str:
        if self.pulls_refused:
            return PULL_LIMIT_ADVICE
        name, reason = min(self.unfinished.items(), key=lambda item: item[1] == NOT_STARTED)
        return f"{name}: {reason}"


def for_batch(config: Config, candidate: int | None, task_timeout: float | None) -> Config:
    if "keep_start" not in config.model_fields_set:  # A copy of the repository for every task.
        config = config.model_copy(update={"keep_start": False})
    if candidate:
        config = config.model_copy(update={"k": 1, "first_candidate": candidate})
    if not task_timeout:
        return config
    # Candidates end by their own limit, which keeps their work. Two waves share the time.
    waves = 2 if config.selection.early_stop and config.k > config.selection.first_wave else 1
    limits = config.agent.limits.model_copy(update={"seconds": task_timeout / waves})
    return config.model_copy(update={"agent": config.agent.model_copy(update={"limits": limits})})


async def run_batch(plan: BatchPlan, watcher: Watcher) -> Summary:
    check_out_folder(plan.folder)
    refuse_foreign_predictions(plan.folder)
    plan = plan if plan.merge else _as_begun(plan, watcher)
    summary = Summary()
    for name in plan.chosen.own:
        if finished := plan.folder.finished(name):
            summary.statuses[finished.status] += 1
        else:
            summary.unfinished[name] = NOT_STARTED
    if plan.folder in (*plan.select_from, *plan.merge):
        raise InputError("--out must not be one of the folders that it is made from")
    if summary.unfinished and not plan.merge:
        _check(plan, set(summary.unfinished))
    async with AsyncExitStack() as stack:
        model = None
        if summary.unfinished and (plan.referee or not (plan.select_from or plan.merge)):
            wanted = plan.config.k * (plan.workers or 1)
            opening = open_model(plan.config.model, watcher.notify, candidates=wanted)
            model = await stack.enter_async_context(opening)
        manifest = add_tasks(plan.folder, plan.chosen, _conditions(plan, model))
        # Before, for what a killed job left out; after, for the dataset's order.
        write_predictions(plan.folder)
        stack.callback(write_predictions, plan.folder)
        watcher.planned(len(summary.unfinished), summary.statuses.total())
        await _Batch(plan, model, manifest.system, watcher, summary).run()
    return summary


async def prepare(plan: BatchPlan, pull: bool, watcher: Watcher) -> Summary:
    """Pin the selected records and fetch their images, with no model."""
    check_out_folder(plan.folder)
    if pull:
        _check(plan, set(plan.chosen.own))
    add_tasks(plan.folder, plan.chosen, RunConditions(environment=environment(plan.config)))
    pin(plan.folder, plan.chosen.own)
    summary = Summary(unfinished=dict.fromkeys(plan.chosen.own if pull else (), NOT_STARTED))

    async def fetch(name: str) -> None:
        record = read_record(plan.folder.record_file(name))
        watcher.started(name)
        try:
            await sandboxes.pull(environments.config_for(record, plan.config, ()).sandbox)
            del summary.unfinished[name]
        except CrossfixError as error:
            summary.fail(name, str(error))
        watcher.ended(name, summary.unfinished.get(name, "ready"), name in summary.unfinished)

    if pull:
        watcher.planned(len(plan.chosen.own), 0)
        names = (name for name in plan.chosen.own if not summary.pulls_refused)
        await for_each(names, fetch, plan.workers or DEFAULT_WORKERS)
    summary.statuses["ready"] = len(plan.chosen.own) - len(summary.unfinished)
    return summary


def _as_begun(plan: BatchPlan, watcher: Watcher) -> BatchPlan:
    config = as_begun(plan.folder, plan.config)
    if kept := changed_settings(shared_settings(config), shared_settings(plan.config)):
        watcher.notify(
            f"Carrying on with the {some(kept, 6)} that this folder's runs began with, so that "
            "its score has one meaning. For the preset as it is now, choose another --out."
        )
    return replace(plan, config=config)


def _check(plan: BatchPlan, names: set[str]) -> None:
    check_settings(Task(issue="An issue.", repo=plan.folder.path), plan.config)
    for source in plan.select_from:
        source.manifest()
    for record in plan.chosen.own_records():
        if record.instance_id in names:
            environments.check(record, plan.config, plan.answers)


def _conditions(plan: BatchPlan, model: Model | None) -> RunConditions:
    sources = [source.manifest() for source in (*plan.select_from, *plan.merge)]
    if plan.merge:
        for other in sources:
            if changed := changed_settings(sources[0].settings, other.settings):
                raise InputError(
                    f"--merge takes shards of one benchmark, and these differ in {some(changed, 6)}"
                )
        first = sources[0]
        return RunConditions(
            first.settings, first.environment, plan.system, first.system, first.seal
        )
    settings = shared_settings(plan.config)
    if model:
        settings[SERVED] = model.traits(Caller(1, plan.config.agent.start, "planner")).name
    system = settings.get(SERVED)
    if plan.select_from:
        settings = {key: value for key, value in settings.items() if key.startswith("selection.")}
        system = "+".join(dict.fromkeys(source.system for source in sources))
    settings["--from"] = sorted(source.path.name for source in plan.select_from)
    return RunConditions(settings, environment(plan.config), plan.system, system)


class _TaskObserver(Observer):
    def __init__(self, name: str, watcher: Watcher, summary: Summary) -> None:
        self._name, self._watcher, self._summary = name, watcher, summary

    def notify(self, text: str) -> None:
        self._watcher.doing(self._name, text)

    def event(self, number: int, event: Event, state: State) -> None:
        if isinstance(event, Replied):
            self._summary.usage += event.reply.usage
            self._watcher.spent(self._name, event.reply.usage)


@dataclass
class _Batch:
    plan: BatchPlan
    model: Model | None
    system: str
    watcher: Watcher
    summary: Summary
    interruptions: int = 0

    async def run(self) -> None:
        served_here = self.model is not None and self.model.most_candidates is not None
        workers = self.plan.workers or (1 if served_here else DEFAULT_WORKERS)
        await for_each(self._waiting(INTERRUPTIONS_IN_A_ROW * workers), self._do, workers)

    def _waiting(self, patience: int) -> Iterator[str]:
        for name in sorted(self.summary.unfinished, key=self._failures):
            if self.interruptions >= patience or self.summary.pulls_refused:
                return
            yield name

    def _failures(self, name: str) -> int:
        """Tasks that fail every time go last, so that they cannot hold up the others."""
        file = self.plan.folder.failures(name)
        return file.stat().st_size if file.exists() else 0

    async def _do(self, name: str) -> None:
        folder = self.plan.folder
        self.watcher.started(name)
        try:
            async with claim(folder.scratch(name)):
                if not (run := folder.finished(name)):
                    run = await self._answer(read_record(folder.record_file(name)))
                    self.summary.ran += 1
                    add_prediction(folder, name, self.system)
        except (CrossfixError, OSError) as error:
            return self._fail(name, str(error))
        except Exception as error:  # One task's fault must not end the others' hours of work.
            self.watcher.notify(traceback.format_exc())
            return self._fail(name, f"{type(error).__name__}: {error}")
        if run.status == "interrupted":
            self.interruptions += 1
            return self._fail(name, run.reason)
        self.interruptions = 0
        del self.summary.unfinished[name]
        self.summary.statuses[run.status] += 1
        return self.watcher.ended(name, run.status)

    async def _answer(self, record: TaskRecord) -> RunRecord:
        plan, name = self.plan, record.instance_id
        run, scratch = plan.folder.run(name), plan.folder.scratch(name)
        plan.folder.runs_folder.mkdir(exist_ok=True)
        if plan.merge:
            return await adopt(plan.merge, record, run, scratch)
        sources = plan.select_from
        return await solve(
            *(record, plan.config, run, scratch),
            model=self.model,
            observer=_TaskObserver(name, self.watcher, self.summary),
            answers=plan.answers,
            candidates=candidates_in(sources, record, plan.partial) if sources else None,
        )

    def _fail(self, name: str, reason: str) -> None:
        self.summary.fail(name, reason)
        with suppress(OSError), self.plan.folder.failures(name).open("a") as tally:
            tally.write("\n")
        self.watcher.ended(name, reason, failed=True)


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
            # All of them, for a run that is not sealed; but the model may have lowered its `k`.
            present = Layer(
                "bench", {key: each for key, each in as_layer(config).items() if key != "k"}
            )
            done = await repair.resume(
                run.path, observer=observer, model=model, layers=[present], place=task
            )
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
    (theirs := source.run(record.instance_id)).require_no_links()
    await asyncio.to_thread(_copy_run, theirs.path, run.path, scratch)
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
