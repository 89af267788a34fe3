"""What the jobs of each kind of step do."""

import sys
from collections.abc import Callable

from crossfix.config.model import LOCAL
from crossfix.core.errors import InputError
from crossfix.core.events import Observed
from crossfix.core.files import remove
from crossfix.research.benchmarks import datasets, grading
from crossfix.research.benchmarks.folder import BenchmarkFolder
from crossfix.research.benchmarks.graders.sb_cli import subset_for
from crossfix.research.benchmarks.records import read_record
from crossfix.research.pipeline import reuse
from crossfix.research.pipeline.provenance import finished
from crossfix.research.pipeline.steps import Action
from crossfix.research.pipeline.weights import fetch_weights
from crossfix.research.pipeline.work import JobContext
from crossfix.research.training import synth
from crossfix.research.training.settings import ADAPTERS, OVERALL
from crossfix.runs.folder import candidate_name

SMOKE_TURNS = 3


def pin_tasks(work: JobContext) -> None:
    tasks = work.plan.file.tasks.model_dump()
    work.bench(
        work.plan.file.dataset, work.config(), {"prepare": True, "id": tasks.pop("ids")} | tasks
    )
    graded = any(step.sharded for step in work.plan.steps.values())
    if graded and work.plan.file.grade.grader != "sb-cli":  # Now, not after hours of `bench`.
        for record in datasets.read([BenchmarkFolder(work.folder).pinned_dataset]):
            grading.check(record)


def smoke(work: JobContext) -> None:
    """A few turns on the first task prove the server, the action format and the sandbox."""
    folder, config = BenchmarkFolder(work.folder), work.config()
    remove(folder.path / "runs")
    options = {"slice": "0:1", "candidate": 1, "set": f"agent.limits.turns={SMOKE_TURNS}"}
    work.bench(work.dataset, config, options)
    run = folder.run(next(iter(folder.manifest().tasks)))
    if not any(isinstance(event, Observed) for event in run.candidate(1).events()):
        raise InputError(
            f"the model wrote no command that could run in {SMOKE_TURNS} turns; "
            f"try another `action_format` (its replies are in {run.path})"
        )


def _evaluation(work: JobContext) -> dict[str, object]:
    trained_on = work.folder / synth.TRAINING_TASKS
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
                reuse.copy_folder(verdict.parent, copy.parent)
    options = {"candidates": True, "workers": work.workers, "sandbox": work.config().sandbox.kind}
    # The folder knows only the pinned file, whose name does not say which dataset it is.
    chosen = work.plan.file.grade.model_dump() | {"subset": subset_for(work.plan.file.dataset)}
    work.crossfix("grade", [work.folder], options | chosen)


def _training_tasks(work: JobContext) -> list[str]:
    ids = list(BenchmarkFolder(work.inputs("tasks")[0]).manifest().tasks)
    return synth.training_tasks(ids, work.plan.file.train)


def synthesize(work: JobContext) -> None:
    settings = work.plan.file.synth
    synth.synthesize(work.inputs("candidates"), _training_tasks(work), settings, work.folder)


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

        data = work.inputs("data")[0]
        return fine_tune(settings["base"], data, file.sft, settings["template"], work.folder)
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
    if trained_on := synth.read_training_tasks(work.folder):
        options["exclude"] = f"@{work.folder / synth.TRAINING_TASKS}"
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
    reuse.copy_folder(work.job.step.source, work.folder)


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
