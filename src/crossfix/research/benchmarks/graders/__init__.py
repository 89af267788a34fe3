"""What the graders share. Each gives a patch its verdict, or raises `Ungraded`."""

import asyncio
import importlib.util
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from crossfix.core.errors import InfrastructureError, MissingExtra
from crossfix.core.files import write_atomically
from crossfix.research.benchmarks.folder import Grade, Outcome, Tally
from crossfix.research.benchmarks.predictions import prediction
from crossfix.research.benchmarks.records import TaskRecord

SYSTEM = "crossfix"
HARNESS_LOG = "harness.log"
TEST_OUTPUT = "test_output.txt"
PYTHON = (sys.executable, "-P")


class Ungraded(InfrastructureError):
    """The grader failed, which says nothing about the patch. It is never stored."""


@dataclass(frozen=True)
class GradingJob:
    record: TaskRecord
    patch: str
    folder: Path
    """Empty at first; it keeps the logs."""
    timeout: float

    def files(self) -> dict[str, str]:
        """A dataset of one task and its prediction, for an official harness."""
        line = prediction(self.record, self.patch, SYSTEM)
        return {"dataset.jsonl": self.record.line(), "preds.jsonl": line}


def tally(names: Collection[str], passed: Collection[str]) -> Tally:
    failed = [name for name in names if name not in passed]
    return Tally(passed=len(names) - len(failed), total=len(names), failed=failed)


def verdict_from(fail_to_pass: Tally, pass_to_pass: Tally, detail: str = "") -> Grade:
    outcome: Outcome = "REGRESSION" if pass_to_pass.failed else "RESOLVED"
    return Grade(
        outcome="WRONG_FIX" if fail_to_pass.failed else outcome,
        fail_to_pass=fail_to_pass,
        pass_to_pass=pass_to_pass,
        detail=detail,
    )


def require(package: str, purpose: str) -> None:
    if not importlib.util.find_spec(package):
        raise MissingExtra("grade", purpose)


async def run_harness(command: Sequence[str], folder: Path, files: dict[str, str]) -> str:
    """Run it in `folder`, beside `files`, and return its output's last line for messages.

    The harnesses are slow to import, and they change the limits and logging of their process.
    """
    for name, text in files.items():
        write_atomically(folder / name, text)
    with (folder / HARNESS_LOG).open("wb") as log:
        process = await asyncio.create_subprocess_exec(
            *command,
            cwd=folder,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    try:
        await process.wait()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    return read_log(folder / HARNESS_LOG).strip().rpartition("\n")[2][:300]


def read_log(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
