"""A plan as the rules that the Snakefile declares, and the command that starts Snakemake."""

import json
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from crossfix.research.pipeline.steps import Job, Plan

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
