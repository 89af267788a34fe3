"""Plans a sweep, hands it to Snakemake, and follows its jobs."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager, suppress
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from crossfix.config import Layer
from crossfix.core import watchdog
from crossfix.core.errors import InfrastructureError, InputError, MissingExtra
from crossfix.core.text import counted
from crossfix.research.pipeline import workflow
from crossfix.research.pipeline.cluster import load_cluster
from crossfix.research.pipeline.file import read_pipeline
from crossfix.research.pipeline.plan import FOLDERS, STATE, Plan
from crossfix.research.pipeline.planning import plan_steps
from crossfix.research.pipeline.provenance import JobJournal, JobNote

STOPS = (signal.SIGINT, signal.SIGTERM)


def make_plan(
    path: Path,
    cluster: str | None,
    overrides: Sequence[Layer] = (),
    only: Sequence[str] = (),
    *,
    partial: bool = False,
) -> Plan:
    if not find_spec("snakemake"):
        raise MissingExtra("pipeline", "`crossfix pipeline`")
    file, layers = read_pipeline(path, overrides)
    _check_out_folder(file.out)
    home = path.parent.resolve()
    with chdir(home):
        steps, tasks = plan_steps(file, layers, only)
    return Plan(
        launch=datetime.now(UTC).strftime("%Y%m%d-%H%M%S-%f")[:-3],
        home=home,
        file=file,
        cluster=load_cluster(cluster or os.environ.get("ENV_NAME") or "local", path.parent),
        shards=min(file.shards, tasks or file.shards),
        partial=partial,
        steps=steps,
    )


def _check_out_folder(out: Path) -> None:
    """Folders with a stage's name get moved, so they must be ours."""
    if out.exists() and not out.is_dir():
        raise InputError(f"`out` is the file {out}; name a folder")
    if not (out / STATE).exists():
        taken = [name for name in FOLDERS if (out / name).exists()]
        if taken and not any(out.glob("**/stage.json")):
            raise InputError(f"{out} holds `{taken[0]}` of something else; choose another `out`")


@contextmanager
def locked(out: Path) -> Iterator[None]:
    (out / STATE).mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / STATE / "lock", blocking=False).acquire()
    except Timeout:
        raise InputError(f"another `crossfix pipeline` is running in {out}") from None
    with lock:
        yield


def run(plan: Plan, show: Callable[[JobNote], None]) -> None:
    """Raises KeyboardInterrupt once the jobs have been stopped."""
    _require_programs(plan)
    folder = plan.file.out / STATE / plan.launch
    folder.mkdir(parents=True)
    (folder / "plan.json").write_text(plan.model_dump_json(), encoding="utf-8")
    workflow.write_rules(plan, folder / "plan.json", folder / "rules.json")
    command = workflow.snakemake(plan, folder / "rules.json", plan.file.out)
    log = plan.file.out / "logs" / "snakemake.log"
    log.parent.mkdir(exist_ok=True)
    journal, last = JobJournal(folder), dict[str, JobNote]()
    with _catching_stops() as signals, _start(command, log) as process:
        ended = told = False
        while not ended:
            with suppress(subprocess.TimeoutExpired):
                ended = process.wait(0.5) is not None
            told = told or (bool(signals) and _interrupt(process))
            for entry in journal.news():
                last[entry.job] = entry
                if not signals:
                    show(entry)
    if signals:
        raise KeyboardInterrupt
    if process.returncode:
        raise _failure([entry for entry in last.values() if entry.exit_code != 0], log)


def _require_programs(plan: Plan) -> None:
    """What a job would miss only after hours, where jobs share this environment."""
    trains = any(step.action in ("sft", "rl") for step in plan.steps.values())
    if trains and not find_spec("trl"):
        raise MissingExtra("train", "training")
    if plan.cluster.executor == "slurm" and not shutil.which("sbatch"):
        raise InputError("the profile submits to SLURM, but this machine has no `sbatch`")


def _start(command: Sequence[str], log: Path) -> subprocess.Popen[bytes]:
    """Under the watchdog, Snakemake and its local jobs end even if this process is killed."""
    with log.open("ab") as output:
        return subprocess.Popen(
            [sys.executable, "-I", "-S", watchdog.__file__, *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )


def _interrupt(watching: subprocess.Popen[bytes]) -> bool:
    """As Ctrl-C, which is the one signal on which Snakemake cancels what it has submitted."""
    with suppress(psutil.Error, ProcessLookupError):
        for snakemake in psutil.Process(watching.pid).children():
            os.killpg(snakemake.pid, signal.SIGINT)
            return True
    return False


@contextmanager
def _catching_stops() -> Iterator[list[int]]:
    """Entered before Snakemake starts, which would inherit a shell's `&` ignoring SIGINT."""
    caught: list[int] = []
    before = {stop: signal.signal(stop, lambda number, _: caught.append(number)) for stop in STOPS}
    try:
        yield caught
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)


def _failure(failed: Sequence[JobNote], log: Path) -> Exception:
    if not failed:
        return InfrastructureError(f"Snakemake failed; see {log}")
    first = failed[0]
    others = f" ({counted(len(failed) - 1, 'other job')} failed too)" if failed[1:] else ""
    message = f"{first.job} failed{others}: {first.problem or 'it was killed'}; see {first.log}"
    if first.exit_code == InputError.exit_code:
        return InputError(message)
    return InfrastructureError(f"{message}. The same command carries on")
