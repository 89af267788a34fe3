"""The report's main findings, for a terminal."""

from collections.abc import Collection
from dataclasses import replace

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from crossfix.core.text import printable
from crossfix.research.report.document import Part, Row, Table
from crossfix.research.report.outline import compose

SHOWN = ("changes", "wilson", "by_repo", "taxonomy", "graph_audit", "oracle", "ablations", "tracks")
AMONG_PEERS = ("ranking", "comparisons")
WITHOUT_TABLES = ("ranking",)
WIDE_COLUMNS = {
    "comparisons": ("95% interval", "Won:lost", "Odds ratio [95%]"),
    "taxonomy": ("Meaning",),
}
MOST_ROWS, MOST_NAMES, WIDE = 25, 20, 130


def _text(text: str, style: str = "") -> Text:
    return Text(printable(" ".join(text.split())), style)


def _table(table: Table, without: Collection[str]) -> RichTable:
    columns = [each for each in table.columns if each.title not in without]
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for column in columns:
        cells = [column.cell(row).text for row in table.shown]
        shown.add_column(
            _text(column.title),
            justify="right" if column.numeric else "left",
            overflow="fold",
            min_width=max(map(len, cells), default=0) if column.numeric else None,
        )
    for row in table.shown:
        shown.add_row(*(_text(column.cell(row).text) for column in columns))
    return shown


def _print_part(console: Console, part: Part) -> None:
    console.print()
    console.print(_text(part.title, "bold"))
    if part.text:
        console.print(_text(part.text))
    for table in () if part.key in WITHOUT_TABLES else part.tables:
        short = replace(table, limit=min(table.limit, MOST_ROWS))
        console.print(_table(short, WIDE_COLUMNS.get(part.key, ()) if console.width < WIDE else ()))
        if short.remark:
            console.print(short.remark, style="dim")
    for listed in part.lists:
        if listed.names:
            more = ", ..." if len(listed.names) > MOST_NAMES else ""
            console.print(_text(f"{listed.title}: {', '.join(listed.names[:MOST_NAMES])}{more}"))
    if part.small_print:
        console.print(_text(part.small_print, "dim"))


def print_summary(report: Row) -> None:
    document = compose(report)
    has_peers = any(row["system"] not in report["sources"] for row in report["comparisons"])
    # Among our own sources alone, rank and paired tests only repeat the changes.
    shown = {*SHOWN, *(AMONG_PEERS if has_peers else ())}
    console = Console(highlight=False)
    console.print(_text(document.title, "bold"))
    for headline in document.headlines:
        console.print(_text(headline.value, "bold"), _text(headline.label))
    for note in document.notes:
        console.print(_text(f"Note: {note}", "yellow"))
    for section in document.sections:
        for part in section.parts:
            if part.key in shown:
                _print_part(console, part)
    console.print()
    for section in document.sections:
        if not section.parts and section.left_out:
            console.print(_text(section.left_out[0], "dim"))
