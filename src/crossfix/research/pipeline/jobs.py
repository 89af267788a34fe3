"""`crossfix stage`: one job of a plan: its claim on a folder, its work, and its receipt."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from filelock import FileLock

from crossfix.config import Config
from crossfix.config.model import LOCAL, Route
from crossfix.core.errors import CrossfixError, InfrastructureError, InputError
from crossfix.core.files import remove, write_atomically
from crossfix.models.profiles import find_profile
from crossfix.research.benchmarks import datasets, grading
from crossfix.research.benchmarks.folder import BenchmarkFolder
from crossfix.research.benchmarks.graders.sb_cli import subset_for
from crossfix.research.benchmarks.manifest import as_layer, environment
from crossfix.research.benchmarks.records import read_record
from crossfix.research.pipeline import provenance
from crossfix.research.pipeline.cluster import Placement
from crossfix.research.pipeline.plan import (
    FOLDERS,
    STATE,
    SUPERSEDED,
    Action,
    Job,
    Plan,
    digest,
    read_plan,
)
from crossfix.research.pipeline.provenance import RECORD, JobJournal, JobNote, finished
from crossfix.research.pipeline.workflow import CROSSFIX
from crossfix.research.training import data
from crossfix.research.training.data import add_training_tasks, read_training_tasks
from crossfix.research.training.settings import ADAPTERS, OVERALL
from crossfix.runs.folder import candidate_name
from crossfix.runs.turns import turns_of

_LOG_TAIL_BYTES = 50_000
_OURS = "crossfix: "
SMOKE_TURNS = 3


@dataclass(frozen=True)
class JobContext:
    plan: Plan
    plan_file: Path
    job: Job

    @property
    def folder(self) -> Path:
        return self.plan.file.out / self.job.step.folder

    @property
    def log(self) -> Path:
        return self.plan.file.out / self.job.log

    @property
    def place(self) -> Placement:
        return self.plan.place(self.job)

    @property
    def workers(self) -> int | None:
        return self.place.workers or self.plan.file.workers

    @property
    def dataset(self) -> Path:
        return BenchmarkFolder(self.inputs("tasks")[0]).pinned_dataset

    @property
    def answers(self) -> list[Path]:
        """All that holds records or runs, which no sandbox may see."""
        file = self.plan.file
        sweeps = dict.fromkeys((file.out, *file.reuse.values()))
        is_here = Path(file.dataset).is_absolute() and Path(file.dataset).exists()
        dataset = datasets.locate(file.dataset) if is_here else []
        return [*dataset, *(sweep / name for sweep in sweeps for name in FOLDERS)]

    def inputs(self, use: str) -> list[Path]:
        return [self.plan.file.out / name for name in self.job.step.inputs.get(use, [])]

    def config(self) -> Config:
        config = Config.model_validate(self.job.step.config)
        sandbox = config.sandbox.model_copy(
            update={"kind": config.sandbox.kind or self.place.sandbox}
        )
        config = config.model_copy(update={"sandbox": sandbox, "keep_start": False})
        serves_adapters = self.job.step.sharded and self.inputs("adapters")
        return with_adapters(config, serves_adapters[0]) if serves_adapters else config

    def bench(self, dataset: str | Path, config: Config, options: Mapping[str, Any]) -> None:
        with self.settings_file(as_layer(config)) as file:
            shared = {"preset": config.preset, "config": file, "workers": self.workers}
            places = {"out": self.folder, "answers": self.answers}
            self.crossfix("bench", [dataset], places | shared | dict(options))

    @contextmanager
    def settings_file(self, values: Mapping[str, Any]) -> Iterator[str]:
        with NamedTemporaryFile(suffix=".json", dir=self.plan_file.parent) as file:
            file.write(json.dumps(values, ensure_ascii=False).encode())
            file.flush()
            yield file.name

    def crossfix(self, name: str, words: Sequence[str | Path], options: Mapping[str, Any]) -> None:
        """Options that are None or False are left out, and lists are repeated."""
        command = [*CROSSFIX, name, *map(str, words)]
        for option, value in options.items():
            for one in value if isinstance(value, list | tuple) else [value]:
                if one is not None and one is not False:
                    command.append(f"--{option}" if one is True else f"--{option}={one}")
        self.run(command, lenient=self.plan.partial and self.job.step.action != "smoke")

    def run(self, command: Sequence[str], *, lenient: bool = False) -> None:
        """`lenient` accepts that some tasks were left unfinished."""
        start = self.log.stat().st_size
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
            try:
                code = process.wait()
            except KeyboardInterrupt:
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                process.send_signal(signal.SIGINT)
                process.wait()
                raise
        if code and not (lenient and code == InfrastructureError.exit_code):
            kind = InputError if code == InputError.exit_code else InfrastructureError
            raise kind("it was killed" if code < 0 else self._last_words(start))

    def _last_words(self, start: int) -> str:
        """Ours, if there are any: accelerate adds pages of its own."""
        with self.log.open("rb") as log:
            log.seek(max(start, self.log.stat().st_size - _LOG_TAIL_BYTES))
            lines = log.read().decode(errors="replace").strip().splitlines()
        ours = [line.removeprefix(_OURS) for line in lines if line.startswith(_OURS)]
        return (ours or lines or ["it printed nothing"])[-1].strip()


def with_adapters(config: Config, trained: Path) -> Config:
    """Each phase is answered by its adapter; one that has none, by the base model."""
    model = config.model
    folders = sorted((trained / ADAPTERS).iterdir())
    adapters = {f"adapter-{folder.name}": str(folder) for folder in folders}
    routes = tuple(
        Route(
            phase=None if folder.name == OVERALL else folder.name,
            name=name,
            profile=find_profile(model.name or "", model.profile).name,
            context_tokens=model.context_tokens,
        )
        for name, folder in zip(adapters, folders, strict=True)
    )
    serve = model.serve.model_copy(update={"adapters": model.serve.adapters | adapters})
    model = model.model_copy(update={"serve": serve, "routes": (*model.routes, *routes)})
    return config.model_copy(update={"model": model})


def find_work(plan_file: Path, folder: str, shard: int | None) -> JobContext:
    plan = read_plan(plan_file)
    jobs = plan.jobs(plan.steps[folder]) if folder in plan.steps else []
    for job in jobs:
        if job.shard == shard:
            work = JobContext(plan, plan_file.resolve(), job)
            os.chdir(plan.home)
            return work
    raise InputError(f"{plan_file} has no job for `{folder}`{f', shard {shard}' if shard else ''}")


def run_job(work: JobContext) -> None:
    plan, job = work.plan, work.job
    # A scheduler warns with SIGTERM; it is taken as Ctrl-C, so that servers and sandboxes stop.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A job that outlived its launcher may still be at work.
    with _lock(plan, job.label), _journalled(work):
        _log_to(work.log)
        with _lock(plan, f"claim {job.step.folder}"):
            attic = plan.file.out / SUPERSEDED / plan.launch
            record = provenance.claim(plan.file.out, job.step, attic)
            for name in job.step.reads:
                add_training_tasks(work.folder, read_training_tasks(plan.file.out / name))
        started = provenance.now()
        if not record.finished:
            (grade if job.grades else ACTIONS[job.step.action])(work)
            if job.shard is None:
                _finish(work, record)
        _write_receipt(plan, job, started)


def _lock(plan: Plan, name: str) -> FileLock:
    return FileLock(plan.file.out / STATE / "locks" / digest(name))


def _finish(work: JobContext, record: provenance.StageRecord) -> None:
    changes: dict[str, object] = {"finished": provenance.now()}
    if (source := work.job.step.source) and (made := provenance.finished(source)):
        changes = made.model_dump(include={"versions", "started", "finished"})
        changes["reused_from"] = source
    record.model_copy(update=changes).write(work.folder)


def _write_receipt(plan: Plan, job: Job, started: str) -> None:
    receipt = plan.file.out / job.receipt
    receipt.parent.mkdir(exist_ok=True)
    facts = {
        "host": socket.gethostname(),
        "started": started,
        "finished": provenance.now(),
        "versions": provenance.versions(),
    }
    write_atomically(receipt, json.dumps(facts, indent=1) + "\n")


@contextmanager
def _journalled(work: JobContext) -> Iterator[None]:
    journal, began = JobJournal(work.plan_file.parent), time.monotonic()
    entry = JobNote(job=work.job.label, log=str(work.log))
    journal.add(entry)
    try:
        yield
        entry.exit_code = 0
    except BaseException as error:
        entry.exit_code = error.exit_code if isinstance(error, CrossfixError) else 1
        stopped = isinstance(error, KeyboardInterrupt)
        entry.problem = "it was stopped" if stopped else str(error) or type(error).__name__
        raise
    finally:
        entry.seconds = time.monotonic() - began
        journal.add(entry)


def _log_to(log: Path) -> None:
    """For good, so that the process's last words are in the log too."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as file:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
            os.dup2(file.fileno(), stream.fileno())
    print(f"--- {provenance.now()} on {socket.gethostname()}", flush=True)


# What the jobs of each kind of step do.


def pin_tasks(work: JobContext) -> None:
    tasks = work.plan.file.tasks.model_dump()
    work.bench(
        work.plan.file.dataset, work.config(), {"prepare": True, "id": tasks.pop("ids")} | tasks
    )
    graded = any(step.sharded for step in work.plan.steps.values())
    if graded and work.plan.file.grade.grader != "sb-cli":  # Now, not after hours of `bench`.
        for record in datasets.read([BenchmarkFolder(work.folder).pinned_dataset]):
            grading.check(record)


def fetch_weights(work: JobContext) -> None:
    """Those that later jobs serve or train, which then need no network."""
    from crossfix.models.serving.weights import find_weights

    async def fetch(name: str) -> str:
        return str(await (await find_weights(name)).fetch(print))

    # The path in the hub's cache names the revision, and servers take what is cached.
    paths = {name: asyncio.run(fetch(name)) for name in work.job.step.settings["weights"]}
    write_atomically(work.folder / "weights.json", json.dumps(paths, indent=1) + "\n")


def smoke(work: JobContext) -> None:
    """A few turns on the first task prove the server, the action format and the sandbox."""
    folder, config = BenchmarkFolder(work.folder), work.config()
    remove(folder.runs_folder)
    options = {"slice": "0:1", "candidate": 1, "set": f"agent.limits.turns={SMOKE_TURNS}"}
    work.bench(work.dataset, config, options)
    run = folder.run(next(iter(folder.manifest().tasks)))
    if not any(turn.result for turn in turns_of(run.candidate(1).events())):
        raise InputError(
            f"the model wrote no command that could run in {SMOKE_TURNS} turns; "
            f"try another `action_format` (its replies are in {run.path})"
        )


def _evaluation(work: JobContext) -> dict[str, object]:
    trained_on = work.folder / data.TRAINING_TASKS
    return {
        "shard": f"{work.job.shard}/{work.job.shards}",
        "exclude": f"@{trained_on}" if trained_on.exists() else None,
    }


def generate(work: JobContext) -> None:
    config = work.config()
    trained = (
        f"{config.model.name} trained".removeprefix(LOCAL) if work.inputs("adapters") else None
    )
    options = {"task-timeout": work.plan.file.task_timeout, "system": trained}
    work.bench(work.dataset, config, _evaluation(work) | options)


def select(work: JobContext) -> None:
    config, referee = work.config(), work.plan.file.tts.referee
    if referee and not config.model.name:
        raise InputError("`tts.referee` needs `model.name`")
    options = {
        "from": work.inputs("candidates"),
        "model": config.model.name if referee else None,
        "partial": True,
    }
    work.bench(work.dataset, config, _evaluation(work) | options)


def grade(work: JobContext) -> None:
    # Verdicts are kept by record and patch, so those of the candidates need not be found again.
    for source in work.inputs("candidates"):
        for verdict in BenchmarkFolder(source).grading.glob("*/*/verdict.json"):
            if not (copy := work.folder / verdict.relative_to(source)).exists():
                copy_folder(verdict.parent, copy.parent)
    options = {"candidates": True, "workers": work.workers, "sandbox": work.config().sandbox.kind}
    chosen = work.plan.file.grade.model_dump()
    if chosen["grader"] == "sb-cli":
        # The folder knows only the pinned file, whose name does not say which dataset it is.
        chosen["subset"] = subset_for(work.plan.file.dataset)
    # This machine may not have the key with which the folder was sealed.
    with work.settings_file(environment(work.config())) as file:
        own = {"dataset": work.dataset, "config": file}
        work.crossfix("grade", [work.folder], options | chosen | own)


def _training_tasks(work: JobContext) -> list[str]:
    ids = list(BenchmarkFolder(work.inputs("tasks")[0]).manifest().tasks)
    return data.training_tasks(ids, work.plan.file.train)


def synthesize(work: JobContext) -> None:
    settings = work.plan.file.synth
    data.synthesize(work.inputs("candidates"), _training_tasks(work), settings, work.folder)


def train(work: JobContext) -> None:
    from crossfix.models.serving.machine import inspect_machine

    place = work.place
    if len(inspect_machine().gpus) <= 1 and not place.accelerate:
        return train_here(work)
    launch = (sys.executable, "-P", "-m", "accelerate.commands.launch", *place.accelerate)
    job = ("stage", str(work.plan_file), work.job.step.folder, "--worker")
    return work.run([*launch, "--module", "crossfix", *job])


def train_here(work: JobContext) -> None:
    """In this process, which may be one of several that accelerate started."""
    file, settings = work.plan.file, work.job.step.settings
    if work.job.step.action == "sft":
        from crossfix.research.training.sft import fine_tune

        rows = work.inputs("data")[0]
        return fine_tune(settings["base"], rows, file.sft, settings["template"], work.folder)
    from crossfix.research.training.rl import reinforce
    from crossfix.research.training.rollouts import Arena

    tasks = BenchmarkFolder(work.inputs("tasks")[0])
    records = [read_record(tasks.record_file(name)) for name in _training_tasks(work)]
    adapter = next((one / ADAPTERS / OVERALL for one in work.inputs("adapters")), None)
    if adapter and not adapter.is_dir():
        raise InputError("`rl` trains one adapter, so it cannot follow `sft.per_phase`")
    arena = Arena(work.config(), file.rl, work.answers)
    return reinforce(settings["base"], adapter, records, arena, work.folder)


def report(work: JobContext) -> None:
    step = work.job.step
    systems = [f"{name}={work.inputs(name)[0]}" for name in step.settings["systems"]]
    options = {"system": step.settings["system"], "out": work.folder, "note": step.settings["note"]}
    if trained_on := data.read_training_tasks(work.folder):
        options["exclude"] = f"@{work.folder / data.TRAINING_TASKS}"
        options["note"] = [
            f"The tasks used for training ({len(trained_on):,}) are kept out of the evaluation: "
            "no figure here includes them.",
            *_toy_warning(work),
        ]
    work.crossfix("report", systems, options)


def _toy_warning(work: JobContext) -> list[str]:
    out = work.plan.file.out
    rl, post = finished(out / "rl"), finished(out / "bench_post" / candidate_name(1))
    if rl and post and rl.id in post.inputs.values() and rl.settings["rl"]["reward"] == "toy":
        return ["GRPO used a toy reward, which checks the machinery and does not teach repair."]
    return []


def copy(work: JobContext) -> None:
    assert work.job.step.source
    copy_folder(work.job.step.source, work.folder)


def copy_folder(source: Path, folder: Path) -> None:
    """By hard links where possible: a finished step's files are never written again."""

    def link(old: str, new: str) -> None:
        Path(new).unlink(missing_ok=True)
        try:
            os.link(old, new, follow_symlinks=False)
        except OSError:
            if Path(old).is_file():
                shutil.copy2(old, new)

    folder.mkdir(parents=True, exist_ok=True)
    for entry in source.iterdir():
        if entry.name in ("jobs", RECORD) or entry.name.startswith("."):
            continue
        if entry.is_dir() and not entry.is_symlink():
            remove(folder / entry.name)
            shutil.copytree(entry, folder / entry.name, symlinks=True, copy_function=link)
        else:
            link(str(entry), str(folder / entry.name))


ACTIONS: dict[Action, Callable[[JobContext], None]] = {
    "tasks": pin_tasks,
    "weights": fetch_weights,
    "smoke": smoke,
    "generate": generate,
    "synth": synthesize,
    "sft": train,
    "rl": train,
    "select": select,
    "report": report,
    "copy": copy,
}
