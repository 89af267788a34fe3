"""Grading by Multi-SWE-bench's own harness, in Docker, which `python -m` of this file drives."""

import importlib
import json
import re
import sys
from math import ceil
from typing import Any

from crossfix.core.errors import InputError
from crossfix.core.files import remove
from crossfix.research.benchmarks.folder import Category, Grade, Outcome
from crossfix.research.benchmarks.graders import (
    PYTHON,
    TEST_OUTPUT,
    GradingJob,
    Ungraded,
    read_log,
    require,
    run_harness,
    tally,
    verdict_from,
)
from crossfix.research.benchmarks.records import TaskRecord

_FIELDS = ("base", "fix_patch", "test_patch", "run_result", "test_patch_result", "fix_patch_result")
_REFUSALS: dict[str, tuple[Outcome, Category]] = {
    "no test results were captured": ("WRONG_FIX", "no_fix_test_results"),
    "Before applying the fix patch, the test passed": ("REGRESSION", "regressed_passing_tests"),
    "no test cases transitioned": ("WRONG_FIX", "no_fixed_tests"),
    "anomalous pattern": ("REGRESSION", "anomalous_test_pattern"),
}
_NOT_APPLIED = re.compile(
    r"^error: (?:corrupt patch|No valid patches|.*(?:patch does not apply|already exists in "
    r"working directory))",
    re.MULTILINE,
)


def check(record: TaskRecord) -> None:
    require("multi_swe_bench", "grading Multi-SWE-bench")
    if missing := [field for field in _FIELDS if field not in record.row]:
        raise InputError(
            f"{record.instance_id} has no `{missing[0]}`, which Multi-SWE-bench's harness needs"
        )


async def grade(job: GradingJob) -> Grade:
    (job.folder / "work").mkdir()
    driver = ["-m", __name__, str(ceil(job.timeout))]
    last_line = await run_harness([*PYTHON, *driver], job.folder, job.files())
    kept = {"fix-patch-run.log": TEST_OUTPUT, "fix.patch": "patch.diff"}
    for file in job.folder.glob("work/*/*/evals/*/*"):
        file.replace(job.folder / kept.get(file.name, file.name))
    remove(job.folder / "work")
    summary, report = (read_log(job.folder / name) for name in ("final_report.json", "report.json"))
    if not (summary and report):
        raise Ungraded(
            f"Multi-SWE-bench's harness, which needs Docker, gave no report: {last_line}"
        )
    return _from_report(job, json.loads(report), bool(json.loads(summary)["resolved_ids"]))


def _from_report(job: GradingJob, report: dict[str, Any], resolved: bool) -> Grade:
    row, passed = job.record.row, set(report["fix_patch_result"]["passed_tests"])
    fixed = [name for kind in ("f2p", "s2p", "n2p") for name in row.get(f"{kind}_tests") or ()]
    tallied = verdict_from(tally(fixed, passed), tally(row.get("p2p_tests") or (), passed))
    outcome: Outcome = "REGRESSION" if tallied.outcome == "REGRESSION" else "WRONG_FIX"
    category: Category | None = "report_valid_not_leaderboard_resolved"
    # A valid report is not enough: only the summary checks the dataset's lists of tests.
    if resolved:
        outcome, category = "RESOLVED", None
    for words, refusal in _REFUSALS.items():
        if words in (report["error_msg"] or ""):
            outcome, category = refusal
    if category == "no_fix_test_results" and _NOT_APPLIED.search(
        read_log(job.folder / TEST_OUTPUT)
    ):
        outcome, category = "PATCH_DID_NOT_APPLY", "patch_apply_failed"
    return tallied.model_copy(update={"outcome": outcome, "category": category})


def _step(module: str, *arguments: str) -> Any:
    harness = importlib.import_module(f"multi_swe_bench.harness.{module}")
    shared = ["--workdir", "work", "--dataset_files", "dataset.jsonl", "--log_dir", "."]
    parsed = harness.get_parser().parse_args(use_config=False, args=[*shared, *arguments])
    return harness.CliArgs.from_dict(vars(parsed))


def _drive_harness(seconds: str) -> None:
    """On the one task in the current folder. The harness's own command line has no time limit,
    and first clones every repository and builds base images, which no published image needs."""
    tests = _step("run_evaluation", "--mode", "instance_only", "--patch_files", "preds.jsonl")
    if not tests.instances:
        sys.exit("this version of multi-swe-bench does not know the repository")
    tests.fix_patch_run_cmd = f"timeout {seconds} {tests.instances[0].fix_patch_run()}"
    tests.run()
    _step("gen_report", "--mode", "evaluation", "--output_dir", ".").run()


if __name__ == "__main__":
    _drive_harness(sys.argv[1])
