"""A report's folder: the page, Markdown, JSON, and a file for each table and plot."""

import csv
import io
import json
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from crossfix.core.errors import InputError
from crossfix.core.files import write_atomically
from crossfix.core.text import markdown_line, printable
from crossfix.research.report.document import Document, Part, Row, Table
from crossfix.research.report.html import render
from crossfix.research.report.outline import compose

PAGE, DATA = "index.html", "report.json"
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def write_report(report: Row, out: Path) -> Path:
    """Replaces an earlier report there, and no other file. Returns the page."""
    files = _files(report)
    earlier = _earlier_files(out)
    if taken := [name for name in files if name not in earlier and (out / name).exists()]:
        raise InputError(f"{out / taken[0]} is not part of an earlier report: choose another --out")
    for name, text in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out / name, text)
    for file in (*out.glob("tables/*.csv"), *out.glob("plots/*.svg")):
        if (name := file.relative_to(out).as_posix()) in earlier and name not in files:
            file.unlink()
    return out / PAGE


def _files(report: Row) -> dict[str, str]:
    document = compose(report)
    plots = {}
    for part in (part for section in document.sections for part in section.parts):
        if part.plot:
            from crossfix.research.report.plots import draw

            plots[part.key] = draw(part.plot)
    images = {key: b64encode(svg.encode()).decode() for key, svg in plots.items()}
    files = {
        # Excel reads a CSV file as UTF-8 only if it has the byte order mark.
        **{f"tables/{key}.csv": _marked(as_csv(rows)) for key, rows in tables(report) if rows},
        **{f"plots/{key}.svg": svg for key, svg in plots.items()},
        "report.md": as_markdown(document),
        PAGE: render("report.html", document=document, images=images),
    }
    # First, so that even a report that was cut short is known as ours.
    return {DATA: json.dumps({**report, "files": list(files)}, indent=1) + "\n", **files}


def _marked(text: str) -> str:
    return text if text.isascii() else f"\ufeff{text}"


def _earlier_files(out: Path) -> set[str]:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and --out takes a folder")
    try:
        return {DATA, *json.loads((out / DATA).read_bytes())["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def _markdown_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _markdown_table(table: Table) -> str:
    lines = [
        _markdown_row(markdown_line(column.title) for column in table.columns),
        _markdown_row("--:" if column.numeric else "---" for column in table.columns),
        *(
            _markdown_row(markdown_line(each.cell(row).text) for each in table.columns)
            for row in table.shown
        ),
    ]
    return "\n".join(lines)


def _markdown_part(part: Part) -> Iterator[str]:
    yield f"### {markdown_line(part.title)}"
    yield markdown_line(part.text)
    for table in part.tables:
        yield from (_markdown_table(table), table.remark)
    if part.plot:
        yield f"![{part.plot.description}](plots/{part.key}.svg)"
    for listed in part.lists:
        if listed.names:
            yield f"{listed.title}: {', '.join(map(markdown_line, listed.names))}."
    yield markdown_line(part.small_print)


def as_markdown(document: Document) -> str:
    blocks = [
        f"# {markdown_line(document.title)}",
        "\n".join(f"- **{each.value}** {markdown_line(each.label)}" for each in document.headlines),
        *(f"> {markdown_line(note)}" for note in document.notes),
    ]
    for section in document.sections:
        blocks.append(f"## {section.title}")
        blocks += [block for part in section.parts for block in _markdown_part(part)]
        blocks += map(markdown_line, section.left_out)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _cell(value: object) -> object:
    """Text that no spreadsheet takes for a formula."""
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
