"""`crossfix report`, and what it is asked to cover.

`study` reads the sources, `outline` computes and words the `sections`, and `files` and `terminal`
lay them out. All but this module, `html` and `document` need the `report` extra.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Source:
    """A benchmark's folder or an outcome table."""

    path: Path
    name: str | None = None


@dataclass(frozen=True)
class ReportRequest:
    sources: Sequence[Source]
    """Earliest first: each is compared with those before it."""
    system: str | None = None
    """Whom the report is about; by default the last source."""
    columns: Sequence[Path] = ()
    """Tables with more columns for that system's tasks."""
    peers: Sequence[Path] = ()
    about: Sequence[Path] = ()
    """Tables that describe systems."""
    shortlist: Path | None = None
    """One more such table; only its systems get paired tests."""
    exclude: Collection[str] = ()
    """Tasks to leave out of every source; `@FILE` stands for the ids in that file."""
    notes: Sequence[str] = ()
