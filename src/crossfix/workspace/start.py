"""What is known of the starting tree once it is frozen."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from crossfix.core.files import write_atomically
from crossfix.runs.folder import RunFolder

FILE = "crossfix.json"


@dataclass(frozen=True)
class Start:
    top: Path
    subfolder: str
    objects: Path
    head: str | None
    boundary: list[str]
    """The oldest commits that the sandbox's history holds."""
    tag: str
    clean: dict[str, int]
    """Files that equal their blobs, with their mtimes, on which build caches depend."""
    copied: list[str]
    unclean: list[str]
    """Entries of the user's index that do not describe their files."""
    ignored: list[str]
    """Folders end in a slash."""
    own: list[str]
    overview: str

    @property
    def paths(self) -> list[str]:
        return [*self.clean, *self.copied]

    def save(self, run: RunFolder) -> None:
        write_atomically(run.start / FILE, json.dumps(vars(self), default=str))

    @classmethod
    def load(cls, run: RunFolder) -> Self | None:
        if not (run.start / FILE).exists():
            return None
        values = json.loads((run.start / FILE).read_bytes())
        return cls(**values | {"top": Path(values["top"]), "objects": Path(values["objects"])})
