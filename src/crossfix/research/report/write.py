"""A report's folder: the page, Markdown, JSON, and a file for each table and plot."""

import json
from base64 import b64encode
from pathlib import Path

from crossfix.core.errors import InputError
from crossfix.core.files import write_atomically
from crossfix.research.report.document import Row
from crossfix.research.report.html import render
from crossfix.research.report.markdown import as_markdown
from crossfix.research.report.outline import compose
from crossfix.research.report.spreadsheet import as_csv, tables

PAGE, DATA = "index.html", "report.json"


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
