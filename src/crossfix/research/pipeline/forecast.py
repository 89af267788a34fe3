"""What will run, what is reused, and why. Snakemake decides; the records supply the reasons."""

import csv
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from crossfix.core.errors import InfrastructureError
from crossfix.core.text import some
from crossfix.research.pipeline import workflow
from crossfix.research.pipeline.provenance import read_record
from crossfix.research.pipeline.steps import Plan, Step, differing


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
        workflow.write_rules(plan, Path("plan.json"), rules)
        # A sweep that does not exist yet is not created by asking about it.
        folder = plan.file.out if plan.file.out.exists() else Path(scratch)
        command = workflow.snakemake(plan, rules, folder, summary=True)
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        said = " ".join(done.stderr.strip().splitlines()[-3:])
        raise InfrastructureError(f"Snakemake could not plan the sweep: {said}")
    rows = csv.reader(done.stdout.splitlines(), delimiter="\t")
    return {row[0] for row in rows if row and row[-1] == "update pending"}
