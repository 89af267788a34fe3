"""The report's tables as CSV files, whose text no spreadsheet takes for a formula."""

import csv
import io
from collections.abc import Iterator, Sequence

from crossfix.core.text import printable
from crossfix.research.report.document import Row

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def as_csv(rows: Sequence[Row]) -> str:
    """Text is quoted, so that no choice of delimiter can split a formula out of it."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    file = io.StringIO()
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return file.getvalue()


def tables(report: Row) -> Iterator[tuple[str, Sequence[Row]]]:
    """Every list of records, by name; and `summary`, with every single value."""
    summary: list[Row] = []
    for path, value in _leaves(report, ()):
        if not isinstance(value, list):
            summary.append({"name": ".".join(path), "value": value})
        elif value and isinstance(value[0], dict):
            yield "_".join(path), [_flat(row) for row in value]
        else:
            summary += [{"name": ".".join(path), "value": each} for each in value]
    yield "summary", summary
    if changes := report.get("changes"):
        yield "flipped", _flipped(changes)


def _leaves(record: Row, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*path, key))
        else:
            yield (*path, key), value


def _flat(row: Row) -> Row:
    return {"_".join(path): each for path, each in _leaves(row, ()) if not isinstance(each, list)}


def _flipped(changes: Sequence[Row]) -> list[Row]:
    return [
        {"before": pair["before"], "after": pair["after"], "instance_id": task, "change": change}
        for pair in changes
        for change in ("gained", "lost")
        for task in pair[f"{change}_tasks"]
    ]
