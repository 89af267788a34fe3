"""Starting a run's folder, and keeping `run.json` true."""

import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from crossfix.agent import State
from crossfix.config import Config
from crossfix.core.errors import InputError
from crossfix.core.files import remove
from crossfix.core.messages import Usage
from crossfix.core.task import Task
from crossfix.runs.folder import CandidateFolder, CandidateSummary, RunFolder, RunRecord
from crossfix.testing import Suite
from crossfix.workspace.share import read_share

MARK = ".crossfix-run"
"""Made first, so that a folder left by a start that was killed may be used again."""


@contextmanager
def new_run(out: Path) -> Iterator[RunFolder]:
    """A locked, empty run folder. Bad input that is found before any work leaves none behind."""
    run, existed = RunFolder(out.resolve()), out.exists()
    _require_free(run)
    try:
        run.path.mkdir(parents=True, exist_ok=True)
        (run.path / MARK).touch()
    except OSError as error:
        raise InputError(f"cannot make the run's folder {out}: {error.strerror}") from None
    with run.locked():
        _require_free(run)
        try:
            _empty(run)
            # A run inside a checkout is then in no later starting tree, and in no commit.
            (run.path / ".gitignore").write_text("*\n")
            yield run
        except BaseException as error:
            refused = isinstance(error, InputError)
            if not run.record_file.exists() or (refused and not _asked_a_model(run)):
                for child in [run.path] if not existed else run.path.iterdir():
                    remove(child)
            raise


def _asked_a_model(run: RunFolder) -> bool:
    return run.read().job == "fix" and any(State.of(f.events()).turns for f in run.candidates())


def _require_free(run: RunFolder) -> None:
    if run.record_file.exists():
        raise InputError(
            f"{run.path} already holds a run: carry it on with `crossfix resume`, "
            "or choose another --out"
        )
    if run.path.is_dir() and not (run.path / MARK).exists() and any(run.path.iterdir()):
        raise InputError(f"{run.path} is not empty: choose another --out")


def _empty(run: RunFolder) -> None:
    for name in (run.start, run.work, run.replies, run.candidates_folder):
        remove(name)


def new_record(task: Task, config: Config) -> RunRecord:
    record = RunRecord(
        task=task.model_copy(update={"repo": task.repo.resolve()}),
        config=config.model_dump(mode="json"),
        versions={"crossfix": version("crossfix"), "python": platform.python_version()},
        started=time.time(),
    )
    try:
        record.model_dump_json()
    except ValueError:
        raise InputError("a command, a setting or the repository's path is not UTF-8") from None
    return record


def tally(run: RunFolder, record: RunRecord, states: dict[str, State]) -> None:
    """Bring the totals up to date. `states` spares reading the events of those it holds."""
    record.candidates = {
        folder.name: _summary(folder, states.get(folder.name) or State.of(folder.events()))
        for folder in run.candidates()
    }
    if rounds := [State.of(folder.events()) for folder in run.hearings()]:
        usage = sum((state.usage for state in rounds), Usage())
        record.referee = CandidateSummary(
            turns=sum(state.turns for state in rounds),
            usage=usage,
            usage_by_phase={"referee": usage},
        )
    everyone = [*record.candidates.values(), *filter(None, [record.referee])]
    record.totals = sum((summary.usage for summary in everyone), Usage())


def _summary(folder: CandidateFolder, state: State) -> CandidateSummary:
    ended = state.ended
    finished = ended and ended.ending == "finished" and state.handovers
    return CandidateSummary(
        turns=state.turns,
        usage=state.usage,
        usage_by_phase=state.usage_by_phase,
        ending=ended.ending if ended else None,
        reason=ended.reason if ended else state.interruption,
        report=state.handovers[-1].memo if finished else "",
        left_out=ended.left_out if ended else {},
        retired=Suite(folder.name, share=read_share(folder.share)).retired,
    )
