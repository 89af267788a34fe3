"""A run's folder: where everything lies, and `run.json`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from crossfix.core.errors import InputError
from crossfix.core.events import Event, read_events
from crossfix.core.files import read_beneath
from crossfix.core.messages import Usage
from crossfix.core.task import Task
from crossfix.runs.matrix import Matrix, read_matrix
from crossfix.runs.selection import Selection

FORMAT_VERSION = 1
RESERVE, RESERVE_BYTES = ".reserve", 2**18
_FORMAT_1_HEARING = "candidates/00"
"""Where format 1 has the referee's latest hearing. It takes the first number that is free."""
Status = Literal["running", "verified", "unverified", "no_patch", "interrupted"]


def candidate_name(number: int) -> str:
    return f"{number:02}"


class CandidateSummary(BaseModel):
    turns: int = 0
    usage: Usage = Usage()
    usage_by_phase: dict[str, Usage] = {}
    ending: str | None = None
    reason: str = ""
    report: str = Field("", description="The last memo: the cause and the fix, in its own words.")
    left_out: dict[str, str] = {}
    retired: dict[str, str] = Field({}, description="Tests that it withdrew, with its reasons.")


class RunRecord(BaseModel):
    format_version: int = FORMAT_VERSION
    status: Status = "running"
    reason: str = Field("", description="Why the run has that status, in a sentence.")
    job: Literal["fix", "select", "select_with_referee"] = "fix"
    task: Task
    config: dict[str, Any]
    versions: dict[str, str]
    head: str | None = Field(None, description="The commit that was checked out at the start.")
    started: float
    seconds: float = 0
    winner: str | None = None
    totals: Usage = Usage()
    candidates: dict[str, CandidateSummary] = {}
    referee: CandidateSummary | None = None


@dataclass(frozen=True)
class CandidateFolder:
    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def log(self) -> Path:
        return self.path / "events.jsonl"

    @property
    def patch(self) -> Path:
        return self.path / "patch.diff"

    @property
    def tests_diff(self) -> Path:
        return self.path / "tests.diff"

    @property
    def share(self) -> Path:
        """Written by the sandbox: read it with `crossfix.core.files` only."""
        return self.path / "share"

    def handover(self, name: str) -> "CandidateFolder":
        return CandidateFolder(self.path / "handovers" / name)

    def events(self) -> Iterator[Event]:
        return read_events(self.log)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def record_file(self) -> Path:
        return self.path / "run.json"

    @property
    def issue(self) -> Path:
        return self.path / "issue.md"

    @property
    def matrix(self) -> Path:
        return self.path / "matrix.json"

    @property
    def selection(self) -> Path:
        return self.path / "selection.json"

    @property
    def patch(self) -> Path:
        return self.path / "patch.diff"

    @property
    def tests_diff(self) -> Path:
        return self.path / "tests.diff"

    @property
    def report(self) -> Path:
        return self.path / "report.md"

    @property
    def replies(self) -> Path:
        """Recorded replies. A run that has them asks no model."""
        return self.path / "replies.jsonl"

    @property
    def test_runs(self) -> Path:
        """Each execution of a test: its result and its log."""
        return self.path / "test-runs"

    @property
    def start(self) -> Path:
        """A bare git repository whose HEAD is the starting tree."""
        return self.path / "start.git"

    @property
    def work(self) -> Path:
        """Working copies; deleted when the run is over."""
        return self.path / "work"

    @property
    def base(self) -> Path:
        """The starting tree as files."""
        return self.work / "base"

    @property
    def candidates_folder(self) -> Path:
        return self.path / "candidates"

    def candidate(self, which: int | str) -> CandidateFolder:
        """By its number or its name."""
        name = candidate_name(which) if isinstance(which, int) else which
        return CandidateFolder(self.candidates_folder / name)

    def candidates(self) -> list[CandidateFolder]:
        folders = set(self.candidates_folder.glob("*/")) - {self.path / _FORMAT_1_HEARING}
        in_order = sorted(folders, key=lambda path: path.name.zfill(8))
        return [CandidateFolder(path) for path in in_order]

    def hearings(self) -> list[CandidateFolder]:
        """One for each set of patches that the referee was asked about, oldest first."""
        folders = {path.name: path for path in self.path.glob("referee/*/")}
        if (self.path / _FORMAT_1_HEARING).is_dir():
            free = next(name for name in map(candidate_name, count(1)) if name not in folders)
            folders[free] = self.path / _FORMAT_1_HEARING
        return [CandidateFolder(folders[name]) for name in sorted(folders)]

    def new_hearing(self) -> CandidateFolder:
        return CandidateFolder(self.path / "referee" / candidate_name(len(self.hearings()) + 1))

    def read_matrix(self) -> Matrix | None:
        return read_matrix(self.matrix) if self.matrix.exists() else None

    def read_selection(self) -> Selection | None:
        if (data := read_beneath(self.path, self.selection.name)) is None:
            return None
        try:
            return Selection.model_validate_json(data)
        except ValidationError:
            raise InputError(f"{self.selection} is damaged, or is not crossfix's") from None

    def read(self) -> RunRecord:
        try:
            record = json.loads(self.record_file.read_bytes())
            if record["format_version"] > FORMAT_VERSION:
                raise InputError(f"{self.path} was written by a newer crossfix; upgrade to open it")
            return RunRecord.model_validate(record)
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{self.path} is not a run's folder: it has no run.json") from None
        except (ValidationError, ValueError, KeyError, TypeError):
            raise InputError(f"{self.record_file} is damaged, or is not crossfix's") from None

    def write(self, record: RunRecord) -> None:
        """Into the space that `reserve` took, if it took any."""
        data, spare = record.model_dump_json(indent=2).encode() + b"\n", self.path / RESERVE
        with spare.open("r+b" if spare.exists() else "wb") as file:
            file.write(data)
            file.truncate()
        spare.replace(self.record_file)

    def reserve(self) -> None:
        """Take the space for the next `write` now, so that it can record a full disk."""
        (self.path / RESERVE).write_bytes(bytes(self.record_file.stat().st_size + RESERVE_BYTES))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held by the one command that may write the run. A killed command lets go."""
        lock = FileLock(self.path / ".lock", blocking=False, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"another crossfix command is using {self.path}") from None
        try:
            yield
        finally:
            lock.release()
