"""The user's state folder, where runs go unless `--out` says otherwise."""

import os
import re
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_state_path

from crossfix.core.errors import InputError
from crossfix.core.files import remove
from crossfix.core.git import checkout_top
from crossfix.runs.folder import ISSUE_TESTS, RunFolder, RunRecord

_TIME = "%Y%m%d-%H%M%S"
SHORTEST_NAME = 4
"""`crossfix apply 3`, meant for a candidate, must not take some run whose name ends in 3."""


@dataclass(frozen=True)
class StoredRun:
    entry: Path
    """In the state folder: the run itself, or a link to one that was written elsewhere."""
    record: RunRecord

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.entry.resolve())

    def delete(self) -> None:
        """A run outside the state folder is the user's own, and is only forgotten."""
        with self.folder.locked():
            remove(self.entry)


def runs_folder() -> Path:
    return user_state_path("crossfix") / "runs"


def run_names() -> list[str]:
    """Newest first, without reading any."""
    entries = runs_folder().glob("*")
    return sorted(
        (one.name for one in entries if RunFolder(one).record_file.exists()), reverse=True
    )


def was_made_in_state_folder(run: RunFolder, record: RunRecord) -> bool:
    """It lies there itself, under a name that was given just before it began."""
    path = run.path.resolve()
    with suppress(ValueError):
        named = time.mktime(time.strptime("-".join(path.name.split("-")[:2]), _TIME))
        return path.parent == runs_folder().resolve() and 0 <= record.started - named < 600
    return False


def new_run_folder(repo: Path) -> Path:
    """A path that is not there yet, so that refused input leaves nothing behind."""
    folder = runs_folder()
    try:
        # Runs hold copies of private code.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create {folder} ({error.strerror}): pass --out DIR") from None
    name = re.sub(r"[^A-Za-z0-9]+", "-", repo.resolve().name).strip("-")[:24] or "repo"
    return folder / f"{time.strftime(_TIME)}-{name}-{secrets.token_hex(2)}"


def remember_run(run: Path, repo: Path) -> None:
    """Lets a run that was written elsewhere be listed, and be the latest."""
    run = run.resolve()
    with suppress(InputError, OSError):
        known = {entry.resolve() for entry in runs_folder().glob("*")}
        if run not in known and run.parent != runs_folder().resolve():
            new_run_folder(repo).symlink_to(run)


def stored_runs() -> list[StoredRun]:
    """Newest first. What is not a readable run is passed over."""
    runs = []
    for entry in runs_folder().glob("*"):
        with suppress(InputError, OSError):
            runs.append(StoredRun(entry, RunFolder(entry).read()))
    return sorted(runs, key=lambda run: run.record.started, reverse=True)


def find_run(name: str | Path | None) -> Path:
    """A folder, or a name that `crossfix runs` lists, or its start or end. None is the latest."""
    if name is not None and os.path.lexists(name):
        return Path(name).resolve()
    runs = stored_runs()
    if name is None:
        if not runs:
            raise InputError(f"there is no run in {runs_folder()} yet: name a run's folder")
        return runs[0].folder.path
    part = str(name)
    found = [
        run for run in runs if run.entry.name.startswith(part) or run.entry.name.endswith(part)
    ]
    if not found or len(part) < SHORTEST_NAME:
        raise InputError(f"there is no run or folder {name}; `crossfix runs` lists the runs")
    if len(found) > 1:
        raise InputError(f"{name} fits {len(found)} runs; give more of the name")
    return found[0].folder.path


def prune(keep: int, days: float) -> list[str]:
    """Deletes the runs that are older than `days` and not among the newest `keep`."""
    pruned = []
    for run in stored_runs()[keep:]:
        if run.record.started < time.time() - days * 86400:
            with suppress(InputError):
                run.delete()
                pruned.append(run.entry.name)
    for entry in runs_folder().glob("*"):
        if entry.is_symlink() and not os.path.lexists(RunFolder(entry).record_file):
            entry.unlink()
    return pruned


def _is_check(record: RunRecord) -> bool:
    return record.job != "fix" and len(record.candidates.keys() - {ISSUE_TESTS}) == 1


def latest_run_in(folder: Path | None) -> Path | None:
    """The latest run on the checkout that holds `folder`, or on any. A replay or a check is passed
    over: it only examines what the user has already."""
    top = folder and checkout_top(folder)
    runs = (run for run in stored_runs() if not (run.record.replay or _is_check(run.record)))
    here = (run for run in runs if not top or checkout_top(run.record.task.repo) == top)
    return next((run.folder.path for run in here), None)
