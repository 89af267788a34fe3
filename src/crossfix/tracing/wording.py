"""What the reports share: their size, and how they spell untrusted text."""

from collections.abc import Iterable, Sequence

from crossfix.core.text import printable
from crossfix.tracing.records import Values

MAX_CHARS = 4_600
"""With its heading and notes, a report survives in the tail of a command's shortened output."""
MAX_NOTES = 4


def short(text: str, width: int) -> str:
    text = printable(text[: width + 1]).replace("\n", "\\n")
    return text if len(text) <= width else f"{text[: width - 3]}..."


def assignments(values: Values, width: int) -> str:
    pairs = (f"{short(name, 40)}={short(value, width)}" for name, value in values.items())
    return short(", ".join(pairs), 3 * width)


def signature(function: str, arguments: Values, width: int) -> str:
    """A probe may list the receiver's fields, as `self.total`, beside the receiver."""
    plain = {name: value for name, value in arguments.items() if "." not in name}
    return f"{short(function, 80)}({assignments(plain, width)})"


def fits(rows: Iterable[str]) -> bool:
    return sum(len(row) + 1 for row in rows) <= MAX_CHARS


def report(heading: str, rows: Sequence[str], notes: Sequence[str]) -> str:
    remarks = [f"note: {short(note, 280)}" for note in notes[:MAX_NOTES]]
    return "\n".join([f"\n== {short(heading, 240)}", *rows, *remarks])
