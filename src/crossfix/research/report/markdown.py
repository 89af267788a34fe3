"""The report as Markdown."""

from collections.abc import Iterable, Iterator

from crossfix.core.text import markdown_line
from crossfix.research.report.document import Document, Part, Table


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _table(table: Table) -> str:
    lines = [
        _row(markdown_line(column.title) for column in table.columns),
        _row("--:" if column.numeric else "---" for column in table.columns),
        *(
            _row(markdown_line(each.cell(row).text) for each in table.columns)
            for row in table.shown
        ),
    ]
    return "\n".join(lines)


def _part(part: Part) -> Iterator[str]:
    yield f"### {markdown_line(part.title)}"
    yield markdown_line(part.text)
    for table in part.tables:
        yield from (_table(table), table.remark)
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
        blocks += [block for part in section.parts for block in _part(part)]
        blocks += map(markdown_line, section.left_out)
    return "\n\n".join(filter(None, blocks)) + "\n"
