"""Grading by SWE-bench's own harness, in Docker."""

import asyncio
import json
from contextlib import suppress
from math import ceil
from typing import Any
from uuid import uuid4

from crossfix.core.errors import InputError, SandboxError
from crossfix.core.files import remove
from crossfix.research.benchmarks.folder import Grade, Tally
from crossfix.research.benchmarks.graders import (
    PYTHON,
    SYSTEM,
    GradingJob,
    Ungraded,
    read_log,
    require,
    run_harness,
    verdict_from,
)
from crossfix.research.benchmarks.records import TaskRecord
from crossfix.sandboxes.process import call

_FIELDS = ("image", "eval_script", "log_parser", "eval_type", "version", "FAIL_TO_PASS")


def check(record: TaskRecord) -> None:
    require("swebench", "grading SWE-bench")
    if missing := [field for field in _FIELDS if field not in record.row]:
        raise InputError(
            f"{record.instance_id} has no `{missing[0]}`, which SWE-bench's harness needs: run "
            "`crossfix bench` again with a current dataset, such as `verified` (finished runs "
            "are kept), or use `--grader sb-cli`"
        )


async def grade(job: GradingJob) -> Grade:
    # The harness names its container after the run, and removes any other of that name.
    run_id, name = uuid4().hex[:12], job.record.instance_id
    arguments = [
        *("-m", "swebench.harness.run_evaluation", "--run_id", run_id, "--max_workers", "1"),
        *("--dataset_name", "dataset.jsonl", "--predictions_path", "preds.jsonl"),
        *("--timeout", str(ceil(job.timeout))),
    ]
    try:
        last_line = await run_harness([*PYTHON, *arguments], job.folder, job.files())
    except asyncio.CancelledError:
        with suppress(SandboxError):  # The container would idle for ever.
            await call(["docker", "rm", "--force", f"sweb.eval.{name.lower()}.{run_id}"], 30)
        raise
    for file in (job.folder / "logs/run_evaluation" / run_id / SYSTEM / name).glob("*"):
        file.replace(job.folder / file.name)
    remove(job.folder / "logs")
    if report := read_log(job.folder / "report.json"):
        return _from_report(json.loads(report)[name])
    log = read_log(job.folder / "run_instance.log")
    if ">>>>> Patch Apply Failed" in log:
        return Grade(outcome="PATCH_DID_NOT_APPLY")
    if "Test timed out after" in log:
        return Grade(outcome="WRONG_FIX", detail=f"the tests ran past {job.timeout:g} s")
    errors = [line.partition(" - ERROR - ")[2] for line in log.splitlines()]
    reason = next(filter(None, errors), last_line)
    raise Ungraded(f"SWE-bench's harness, which needs Docker, gave no report: {reason}")


def _from_report(report: dict[str, Any]) -> Grade:
    if report.get("infra_failure"):
        raise Ungraded(f"the tests' environment failed: {report.get('infra_failure_reason')}")
    if not (status := report.get("tests_status")):
        return Grade(outcome="WRONG_FIX", detail="the tests gave no results")
    verdict = verdict_from(_tally(status["FAIL_TO_PASS"]), _tally(status["PASS_TO_PASS"]))
    if verdict.resolved != report["resolved"]:
        raise Ungraded("the harness's report.json disagrees with its own list of tests")
    return verdict


def _tally(tests: dict[str, list[str]]) -> Tally:
    passed, failed = len(tests["success"]), tests["failure"]
    return Tally(passed=passed, total=passed + len(failed), failed=failed)
