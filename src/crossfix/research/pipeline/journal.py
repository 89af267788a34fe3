"""Jobs note when they start and end, and the launcher follows that from any machine."""

import time
from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

from pydantic import BaseModel

from crossfix.core.files import write_atomically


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
