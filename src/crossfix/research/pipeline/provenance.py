"""What jobs record: `stage.json`, which says what made a folder, and when each starts and ends."""

import platform
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any
from uuid import uuid4

from pydantic import BaseModel, Field, ValidationError

from crossfix.core.errors import InputError
from crossfix.core.files import write_atomically
from crossfix.repair.stored import differing
from crossfix.research.pipeline.file import Stage
from crossfix.research.pipeline.plan import Step

RECORD = "stage.json"
_PACKAGES = (
    "crossfix", "snakemake", "swebench", "multi-swe-bench", "vllm",
    "torch", "transformers", "trl", "peft", "accelerate",
)  # fmt: skip


class StageRecord(BaseModel):
    stage: Stage
    id: str = Field(description="New whenever the folder is begun afresh, since sampling differs.")
    digest: str
    settings: dict[str, Any]
    inputs: dict[str, str] = Field(description="The id of each folder that it read.")
    versions: dict[str, str]
    started: str
    finished: str | None = None
    reused_from: Path | None = None

    def write(self, folder: Path) -> None:
        write_atomically(folder / RECORD, self.model_dump_json(indent=1) + "\n")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


def read_record(folder: Path) -> StageRecord | None:
    try:
        return StageRecord.model_validate_json((folder / RECORD).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValidationError:
        raise InputError(f"{folder / RECORD} is damaged, or is not crossfix's") from None


def finished(folder: Path) -> StageRecord | None:
    record = read_record(folder)
    return record if record and record.finished else None


def claim(out: Path, step: Step, attic: Path) -> StageRecord:
    """Keep the step's folder if it was begun from the same settings and inputs. Otherwise move
    it to `attic`, where it lies as in a sweep and can be reused, and begin a new one. If only
    the grading is to differ, the runs stay, and the step's jobs find them done."""
    folder = out / step.folder
    inputs = {name: _id(out / name) for name in step.reads}
    earlier = read_record(folder)
    if earlier and (earlier.digest, earlier.inputs) == (step.digest, inputs):
        return earlier
    if earlier and earlier.inputs == inputs and _only_grading_differs(earlier, step):
        for receipt in folder.glob("jobs/*"):
            receipt.unlink()
    elif any(path.name != "jobs" for path in folder.glob("*")):
        (attic / step.folder).parent.mkdir(parents=True, exist_ok=True)
        folder.rename(attic / step.folder)
    folder.mkdir(parents=True, exist_ok=True)
    record = StageRecord(
        stage=step.stage,
        id=uuid4().hex[:12],
        digest=step.digest,
        settings=step.settings,
        inputs=inputs,
        versions=versions(),
        started=now(),
    )
    record.write(folder)
    return record


def _only_grading_differs(earlier: StageRecord, step: Step) -> bool:
    changed = {key.partition(".")[0] for key in differing(earlier.settings, step.settings)}
    return step.sharded and changed == {"grade"}


def _id(folder: Path) -> str:
    if record := finished(folder):
        return record.id
    raise InputError(f"{folder} is not finished")


class JobNote(BaseModel):
    job: str
    log: str
    exit_code: int | None = None
    """Unset: it has started."""
    seconds: float = 0
    problem: str = ""


class JobJournal:
    """One file for each entry, because appends from several machines can tear on NFS."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._seen: set[Path] = set()

    def add(self, entry: JobNote) -> None:
        name = f"{time.time_ns()}-{uuid4().hex[:8]}.json"
        write_atomically(self._folder / name, entry.model_dump_json())

    def news(self) -> Iterator[JobNote]:
        for file in sorted(set(self._folder.glob("[0-9]*.json")) - self._seen):
            self._seen.add(file)
            yield JobNote.model_validate_json(file.read_bytes())
