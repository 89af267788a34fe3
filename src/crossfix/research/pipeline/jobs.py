"""`crossfix stage`: one job of a plan, from its claim on the folder to its receipt."""

import json
import os
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from crossfix.core.errors import CrossfixError, InputError
from crossfix.core.files import write_atomically
from crossfix.research.pipeline import provenance
from crossfix.research.pipeline.actions import ACTIONS, grade
from crossfix.research.pipeline.journal import JobJournal, JobNote
from crossfix.research.pipeline.steps import STATE, SUPERSEDED, Job, Plan, digest, read_plan
from crossfix.research.pipeline.work import JobContext
from crossfix.research.training.synth import add_training_tasks, read_training_tasks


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
