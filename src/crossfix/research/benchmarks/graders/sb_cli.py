"""Grading by SWE-bench's hosted service, through its `sb-cli`."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from crossfix.core.errors import InputError
from crossfix.core.files import remove
from crossfix.research.benchmarks.folder import Grade
from crossfix.research.benchmarks.graders import GradingJob, Ungraded, read_log, run_harness
from crossfix.research.benchmarks.records import TaskRecord

KEY_VARIABLE = "SWEBENCH_API_KEY"


def check(record: TaskRecord) -> None:
    # Not in the `grade` extra: the old click that it pins breaks the `train` extra.
    if not shutil.which("sb-cli"):
        raise InputError("sb-cli is not on PATH: install it apart, as with `pipx install sb-cli`")
    if record.kind != "swebench":
        raise InputError(f"sb-cli grades SWE-bench's own tasks, and {record.instance_id} is none")
    if not os.environ.get(KEY_VARIABLE):
        raise InputError(f"sb-cli needs {KEY_VARIABLE}; `sb-cli gen-api-key EMAIL` makes one")


def subset_for(dataset: str) -> str:
    """The service's name for the dataset."""
    return "swe-bench_lite" if "lite" in Path(dataset).name.lower() else "swe-bench_verified"


async def grade(jobs: Iterable[GradingJob], subset: str, logs: Path) -> dict[str, Grade]:
    """One submission, with one patch a task. A task that the report leaves open has no entry."""
    lines = "".join(job.files()["preds.jsonl"] for job in jobs)
    # The service keeps a run's first patches for good, so other patches need another run.
    run_id = f"crossfix-{hashlib.sha256(lines.encode()).hexdigest()[:16]}"
    folder = logs / run_id
    remove(folder)
    folder.mkdir(parents=True)
    last_line = await run_harness(
        [
            *("sb-cli", "submit", subset, "test"),
            *("--predictions_path", "preds.jsonl", "--run_id", run_id, "--output_dir", "."),
        ],
        folder,
        {"preds.jsonl": lines},
    )
    report = json.loads(read_log(folder / f"{subset}__test__{run_id}.json") or "{}")
    if "resolved_ids" not in report:
        raise Ungraded(f"sb-cli gave no report: {last_line} (see {folder})")
    wrong = Grade(outcome="WRONG_FIX", detail="sb-cli does not say which tests failed")
    return dict.fromkeys(report.get("unresolved_ids", ()), wrong) | dict.fromkeys(
        report["resolved_ids"], Grade(outcome="RESOLVED")
    )
