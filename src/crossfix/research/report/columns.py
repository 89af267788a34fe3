"""How numbers are written, and the columns that many tables share."""

from collections.abc import Callable, Sequence
from typing import Any

from crossfix.research.report.document import NOTHING, Bar, Column, Row, Table, TableCell

_LABELS = {
    "calls": "model calls",
    "cost": "cost (US$)",
    "patch_lines": "lines changed",
    "patch_files": "files changed",
    "patch_hunks": "hunks",
    "giveups": "give-ups (rollbacks)",
    "reverts": "git reverts (rollbacks)",
    "rationale_to_action": "rationale to action, in characters",
    "failed_commands_per_100": "failed commands per 100",
    "error_outputs_per_100": "outputs with an error marker per 100",
}


def label(key: str) -> str:
    return _LABELS.get(key, key.replace("_", " "))


def percent(value: float) -> str:
    return f"{value:.1%}"


def points(value: float) -> str:
    return f"{100 * value:+.1f}"


def decimal(value: float) -> str:
    return f"{value:.3f}"


def quantity(value: float) -> str:
    if value == round(value) or abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:.3g}"


def p_value(value: float) -> str:
    if value < 1e-99:
        return "<1e-99"
    return f"{value:.3f}" if value >= 0.001 else f"{value:.1e}"


def span(low: float, high: float, write: Callable[[float], str] = percent) -> str:
    return f"{write(low)} to {write(high)}"


def column(title: str, key: str, write: Callable[[Any], str] = quantity) -> Column:
    return Column(title, lambda row: NOTHING if row.get(key) is None else write(row[key]))


def text(title: str, key: str, write: Callable[[Any], str] = str) -> Column:
    return Column(title, column(title, key, write).show, numeric=False)


def share(title: str, key: str) -> Column:
    def show(row: Row) -> TableCell:
        value = row[key]
        return TableCell(NOTHING) if value is None else TableCell(percent(value), Bar(0, value))

    return Column(title, show, drawn=True)


def _rate_interval(row: Row) -> TableCell:
    if row["rate"] is None:
        return TableCell(NOTHING)
    return TableCell(
        f"[{100 * row['low']:.1f}, {100 * row['high']:.1f}]",
        Bar(row["low"], row["high"], row["rate"]),
    )


def signed_interval(rows: Sequence[Row], key: str, write: Callable[[float], str]) -> Column:
    """Drawn on one scale for all rows, with a mark at zero."""
    known = [row for row in rows if row["low"] is not None]
    least = min([0, *(row["low"] for row in known)])
    width = max([0, *(row["high"] for row in known)]) - least or 1

    def show(row: Row) -> TableCell:
        if row["low"] is None:
            return TableCell(NOTHING)
        places = [(value - least) / width for value in (row["low"], row["high"], row[key], 0)]
        return TableCell(f"[{write(row['low'])}, {write(row['high'])}]", Bar(*places))

    return Column("95% interval", show, drawn=True)


RATES = (
    Column("Resolved", lambda row: f"{row['resolved']:,}/{row['total']:,}"),
    column("Rate", "rate", percent),
    Column("95% interval", _rate_interval, drawn=True),
)


def rates(first: Column, rows: Sequence[Row]) -> list[Table]:
    return [Table([first, *RATES], rows)]
