"""Giving every task of a shard its run. A rerun does only what is missing."""

import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

from crossfix import sandboxes
from crossfix.agent import State
from crossfix.config import Config
from crossfix.core.errors import CrossfixError, InputError
from crossfix.core.events import Event, Replied
from crossfix.core.messages import Usage
from crossfix.core.task import Task
from crossfix.models import Caller, Model, open_model
from crossfix.repair import Observer
from crossfix.repair.commands import check_settings
from crossfix.research.benchmarks import places, solving
from crossfix.research.benchmarks.enrolment import Selected, check_out_folder, enrol, pin
from crossfix.research.benchmarks.folder import BenchmarkFolder
from crossfix.research.benchmarks.predictions import add_prediction, write_predictions
from crossfix.research.benchmarks.records import TaskRecord, read_record
from crossfix.research.benchmarks.terms import SERVED, Terms, environment, shared_settings
from crossfix.research.benchmarks.workers import Watcher, claim, for_each
from crossfix.runs.folder import RunRecord

DEFAULT_WORKERS = 4
NOT_STARTED = "not started, after too many interruptions in a row"
INTERRUPTIONS_IN_A_ROW = 3
"""For each worker. Past them the server or the engine is down, and no further task starts."""


@dataclass(frozen=True)
class BatchPlan:
    selected: Selected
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
        return [*self.selected.files, *self.more_answers, *(folder.path for folder in folders)]


@dataclass
class Summary:
    statuses: Counter[str] = field(default_factory=Counter)
    """Of the tasks that have an answer, from this call or an earlier one."""
    unfinished: dict[str, str] = field(default_factory=dict)
    """Each with the reason."""
    ran: int = 0
    usage: Usage = field(default_factory=Usage)

    def first_failure(self) -> str:
        name, reason = min(self.unfinished.items(), key=lambda item: item[1] == NOT_STARTED)
        return f"{name}: {reason}"


async def run_batch(plan: BatchPlan, watcher: Watcher) -> Summary:
    check_out_folder(plan.folder)
    summary = Summary()
    for name in plan.selected.own:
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
        manifest = enrol(plan.folder, plan.selected, _terms(plan, model))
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
        _check(plan, set(plan.selected.own))
    enrol(plan.folder, plan.selected, Terms(environment=environment(plan.config)))
    pin(plan.folder, plan.selected.own)
    summary = Summary()

    async def fetch(name: str) -> None:
        record = read_record(plan.folder.record_file(name))
        watcher.started(name)
        try:
            await sandboxes.pull(places.config_for(record, plan.config, ()).sandbox)
        except CrossfixError as error:
            summary.unfinished[name] = str(error)
        watcher.ended(name, summary.unfinished.get(name, "ready"), name in summary.unfinished)

    if pull:
        watcher.planned(len(plan.selected.own), 0)
        await for_each(plan.selected.own, fetch, plan.workers or DEFAULT_WORKERS)
    summary.statuses["ready"] = len(plan.selected.own) - len(summary.unfinished)
    return summary


def _check(plan: BatchPlan, names: set[str]) -> None:
    check_settings(Task(issue="An issue.", repo=plan.folder.path), plan.config)
    for source in plan.select_from:
        source.manifest()
    for record in plan.selected.own_records():
        if record.instance_id in names:
            places.check(record, plan.config, plan.answers)


def _terms(plan: BatchPlan, model: Model | None) -> Terms:
    sources = [source.manifest() for source in (*plan.select_from, *plan.merge)]
    if plan.merge:
        if any(other.settings != sources[0].settings for other in sources):
            raise InputError("--merge takes shards of one benchmark, and these differ in settings")
        return Terms(sources[0].settings, sources[0].environment, plan.system, sources[0].system)
    settings = shared_settings(plan.config)
    if model:
        settings[SERVED] = model.traits(Caller(1, plan.config.agent.start, "planner")).name
    system = settings.get(SERVED)
    if plan.select_from:
        settings = {key: value for key, value in settings.items() if key.startswith("selection.")}
        system = "+".join(dict.fromkeys(source.system for source in sources))
    settings["--from"] = sorted(source.path.name for source in plan.select_from)
    return Terms(settings, environment(plan.config), plan.system, system)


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
        for name in sorted(self.summary.unfinished, key=self._last_interrupted):
            if self.interruptions >= patience:
                return
            yield name

    def _last_interrupted(self, name: str) -> float:
        """Tasks that fail every time go last, so that they cannot hold up the others."""
        run = self.plan.folder.run(name)
        failed = run.record_file.exists() and run.read().status == "interrupted"
        return run.record_file.stat().st_mtime if failed else 0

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
        run.path.parent.mkdir(exist_ok=True)
        if plan.merge:
            return await solving.adopt(plan.merge, record, run, scratch)
        sources = plan.select_from
        return await solving.solve(
            *(record, plan.config, run, scratch),
            model=self.model,
            observer=_TaskObserver(name, self.watcher, self.summary),
            answers=plan.answers,
            candidates=solving.candidates_in(sources, record, plan.partial) if sources else None,
        )

    def _fail(self, name: str, reason: str) -> None:
        self.summary.unfinished[name] = reason
        self.watcher.ended(name, reason, failed=True)
