"""How long `crossfix pipeline` takes to plan a large sweep, and to find that nothing is to do.

The peer is Snakemake alone, on a workflow of one finished rule: the floor for anything built on it.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from crossfix.research.pipeline import provenance
from crossfix.research.pipeline.launch import make_plan
from tests.benchmarks.tasks import record, write_lines

PIPELINE = """\
dataset: tasks.jsonl
out: sweep
model: {name: Qwen/Qwen3.5-27B, base_url: "http://127.0.0.1:8000/v1"}
k: 8
shards: 50
stages: [prepare, test, bench, synth, sft, rl, bench_post, tts, report]
"""
TASKS = 500
RECORD_BYTES = 15_000


def fastest(folder: Path, *module: str) -> tuple[float, str]:
    times = []
    for _ in range(3):
        started = time.perf_counter()
        command = [sys.executable, "-m", *module]
        done = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
        times.append(time.perf_counter() - started)
    return min(times), done.stdout


def mark_finished(file: Path) -> None:
    """Leave the records and receipts of a finished sweep, which is all that planning reads."""
    plan = make_plan(file, "local")
    for step in plan.steps.values():
        made = provenance.claim(plan.file.out, step, plan.file.out)
        made.model_copy(update={"finished": provenance.now()}).write(plan.file.out / step.folder)
        for job in plan.jobs(step):
            (plan.file.out / job.receipt).parent.mkdir(exist_ok=True)
            (plan.file.out / job.receipt).write_text("{}")


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rows = (record(f"task-{n}", folder, hints_text="x" * RECORD_BYTES) for n in range(TASKS))
        write_lines(folder / "tasks.jsonl", rows)
        (folder / "sweep.yaml").write_text(PIPELINE)
        (folder / "Snakefile").write_text("rule all:\n    input: 'sweep.yaml'\n")
        pipeline = ("crossfix", "pipeline", "sweep.yaml", "--cluster", "local", "--json")
        floor, _ = fastest(folder, "snakemake", "--cores", "1")
        planning, planned = fastest(folder, *pipeline, "--dry-run")
        mark_finished(folder / "sweep.yaml")
        again, left = fastest(folder, *pipeline)
    print(f"Snakemake alone, one finished rule       {floor:5.1f} s")
    print(f"planning {json.loads(planned)['jobs']} jobs (target 10 s)          {planning:5.1f} s")
    print(f"the same sweep, finished (target 5 s)    {again:5.1f} s")
    return int(planning >= 10 or again >= 5 or json.loads(left)["jobs"] > 0)


if __name__ == "__main__":
    sys.exit(main())
