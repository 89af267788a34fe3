"""A report's content, in a form that the page, Markdown and the terminal each lay out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Row = Mapping[str, Any]
NOTHING = "\N{EN DASH}"


@dataclass(frozen=True)
class Bar:
    """A range, and perhaps an estimate within it, as fractions of the width."""

    low: float
    high: float
    at: float | None = None
    zero: float | None = None


@dataclass(frozen=True)
class TableCell:
    text: str
    bar: Bar | None = None
    heat: float | None = None
    tone: Literal["good", "bad", ""] = ""


@dataclass(frozen=True)
class Column:
    title: str
    show: Callable[[Row], str | TableCell]
    numeric: bool = True
    drawn: bool = False
    """Whether the page draws its cells' bars beside it."""

    def cell(self, row: Row) -> TableCell:
        shown = self.show(row)
        return TableCell(shown) if isinstance(shown, str) else shown


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Row]
    ours: Callable[[Row], bool] = lambda row: False
    """Which rows stand out."""
    limit: int = 200
    """The CSV files hold the rest."""
    heat_map: bool = False

    @property
    def shown(self) -> list[Row]:
        return [row for n, row in enumerate(self.rows) if n < self.limit or self.ours(row)]

    @property
    def narrow(self) -> bool:
        names = (self.columns[0].cell(row).text for row in self.shown)
        return len(self.columns) < 5 and all(len(name) < 16 for name in names)

    @property
    def remark(self) -> str:
        hidden = len(self.rows) - len(self.shown)
        return f"{hidden:,} more rows are in the CSV and JSON files." if hidden else ""


@dataclass(frozen=True)
class Series:
    label: str
    x: Sequence[Any]
    y: Sequence[float]


@dataclass(frozen=True)
class Plot:
    kind: Literal["lines", "steps", "scatter", "bars"]
    x_label: str
    y_label: str
    """Its values are shares."""
    series: Sequence[Series]
    level: tuple[str, float] | None = None
    """A labelled line across it."""

    @property
    def description(self) -> str:
        return f"{self.y_label} against {self.x_label.lower()}"


@dataclass(frozen=True)
class Names:
    title: str
    names: Sequence[str]


@dataclass
class Part:
    title: str
    text: str = ""
    tables: Sequence[Table] = ()
    plot: Plot | None = None
    lists: Sequence[Names] = ()
    small_print: str = ""
    key: str = ""

    @property
    def wide(self) -> bool:
        return bool(self.plot or self.lists) or not all(each.narrow for each in self.tables)


@dataclass
class ReportSection:
    key: str
    title: str
    parts: list[Part] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Headline:
    value: str
    label: str


@dataclass(frozen=True)
class Document:
    title: str
    headlines: Sequence[Headline]
    notes: Sequence[str]
    sections: Sequence[ReportSection]
