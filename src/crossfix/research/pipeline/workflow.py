"""A plan as Snakemake sees it: its rules, the command that runs them, and what that would run."""

import csv
import json
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from crossfix.core.errors import InfrastructureError
from crossfix.core.text import some
from crossfix.repair.stored import differing
from crossfix.research.pipeline.plan import Job, Plan, Step
from crossfix.research.pipeline.provenance import read_record

SNAKEFILE = Path(__file__).parent / "Snakefile"
CROSSFIX = (sys.executable, "-P", "-m", "crossfix")


def write_rules(plan: Plan, plan_file: Path, rules_file: Path) -> None:
    declared = []
    for number, step in enumerate(plan.steps.values()):
        if not (jobs := plan.jobs(step)):
            continue
        name = re.sub(r"\W", "_", step.folder) + f"_{number}"
        first = {"input": _receipts(plan, step.reads), "after": _receipts(plan, step.after)}
        declared.append(_rule(plan, plan_file, jobs[0], name) | first)
        if step.sharded:
            shards = {"input": [job.receipt for job in jobs[:-1]], "after": []}
            declared.append(_rule(plan, plan_file, jobs[-1], f"grade_{name}") | shards)
    config = {"targets": _receipts(plan, list(plan.steps)), "rules": declared}
    rules_file.write_text(json.dumps(config), encoding="utf-8")


def _receipts(plan: Plan, folders: list[str]) -> list[str]:
    """A kept step has no job, and its record stands for it."""
    steps = [plan.steps[folder] for folder in folders]
    return [f"{s.folder}/stage.json" if s.action == "keep" else Job(s).receipt for s in steps]


def _rule(plan: Plan, plan_file: Path, job: Job, name: str) -> dict[str, Any]:
    place = plan.place(job)
    own_model = job.step.own_model and not job.grades
    resources = {
        "slurm_partition": place.partition,
        "slurm_account": place.account,
        "mem_mb": place.memory_mb,
        "runtime": place.minutes,
        "gpu": place.gpus * own_model,
        "own_model": int(own_model),
    } | place.resources
    words = [*place.prefix, *CROSSFIX, "stage", str(plan_file), job.step.folder]
    modules = f"module load {shlex.join(place.modules)} && " if place.modules else ""
    output = job.receipt
    if job.shard:
        output = output.replace(f"-{job.name}.", f"-{{shard}}-of-{job.shards}.")
    return {
        "name": name,
        "output": output,
        "command": modules + shlex.join(words),
        "threads": place.cpus,
        "resources": {key: value for key, value in resources.items() if value is not None},
        "local": place.local,
    }


def snakemake(plan: Plan, rules_file: Path, folder: Path, *, summary: bool = False) -> list[str]:
    command = [
        *(sys.executable, "-P", "-m", "snakemake", "--snakefile", str(SNAKEFILE)),
        *("--directory", str(folder), "--configfile", str(rules_file)),
        # Settings are in the names of the outputs. The sweep's lock is ours, and dies with us.
        *("--rerun-triggers", "mtime", "--rerun-incomplete", "--nolock", "--nocolor"),
    ]
    if summary:
        return [*command, "--summary"]
    cluster = plan.cluster
    options = {
        "executor": cluster.executor,
        "cores" if cluster.executor == "local" else "jobs": cluster.jobs,
        "retries": cluster.retries,
        "scheduler": "greedy",
        "keep-going": True,
    } | cluster.snakemake
    for option, value in options.items():
        if value is not None and value is not False:
            command.append(f"--{option}" if value is True else f"--{option}={value}")
    return command


@dataclass(frozen=True)
class Forecast:
    folder: str
    stage: str
    action: Literal["run", "reuse"]
    jobs: int
    """How many are to run."""
    reason: str


def forecast(plan: Plan) -> list[Forecast]:
    pending = _pending_receipts(plan)
    found: dict[str, Forecast] = {}
    for step in plan.steps.values():
        jobs = sum(job.receipt in pending for job in plan.jobs(step))
        if step.action in ("copy", "keep") or not jobs:
            reason = step.note or "up to date"
            found[step.folder] = Forecast(step.folder, step.stage, "reuse", jobs, reason)
        else:
            reason = _why(step, plan.file.out, [name for name in step.reads if found[name].jobs])
            found[step.folder] = Forecast(step.folder, step.stage, "run", jobs, reason)
    return list(found.values())


def _why(step: Step, out: Path, running_inputs: list[str]) -> str:
    if not (record := read_record(out / step.folder)):
        return "not made yet"
    if changed := differing(record.settings, step.settings):
        return f"{some(changed, 3)} changed"
    if running_inputs:
        return f"it reads {some(running_inputs, 3)}"
    if record.digest != step.digest:
        return "it was reused before" if record.reused_from else "its inputs changed"
    return "its inputs are newer" if record.finished else "unfinished; it resumes"


def _pending_receipts(plan: Plan) -> set[str]:
    with TemporaryDirectory() as scratch:
        rules = Path(scratch, "rules.json")
        write_rules(plan, Path("plan.json"), rules)
        # A sweep that does not exist yet is not created by asking about it.
        folder = plan.file.out if plan.file.out.exists() else Path(scratch)
        command = snakemake(plan, rules, folder, summary=True)
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        said = " ".join(done.stderr.strip().splitlines()[-3:])
        raise InfrastructureError(f"Snakemake could not plan the sweep: {said}")
    rows = csv.reader(done.stdout.splitlines(), delimiter="\t")
    return {row[0] for row in rows if row and row[-1] == "update pending"}
