"""Which lines differ between two versions of a file, down to neighbouring lines.

Git's merge gives up on two edits that merely touch, and a fix often lies next to the user's edit.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher

MAX_COMPARED_LINES = 20_000
"""Between the first difference and the last. A longer stretch counts as one hunk."""

Lines = list[bytes]


@dataclass(frozen=True)
class Hunk:
    """`lines` take the place of the old version's `[start:end]`."""

    start: int
    end: int
    lines: Lines

    def overlaps(self, other: "Hunk") -> bool:
        return self.start < other.end and other.start < self.end


def lines_of(data: bytes) -> Lines:
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def hunks_between(old: Lines, new: Lines) -> list[Hunk]:
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if max(len(old), len(new)) > MAX_COMPARED_LINES:
        return [Hunk(head, head + len(old), new)]
    return [
        Hunk(head + start, head + end, new[first:last])
        for tag, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes()
        if tag != "equal"
    ]


def line_by_line(hunks: Iterable[Hunk]) -> list[Hunk]:
    """A hunk that keeps its length is taken as an edit of each of its lines."""
    found = []
    for hunk in hunks:
        if len(hunk.lines) == hunk.end - hunk.start:
            found += [Hunk(at, at + 1, [line]) for at, line in enumerate(hunk.lines, hunk.start)]
        else:
            found.append(hunk)
    return found


def splice(old: Lines, hunks: Iterable[Hunk], *, whole_lines: bool = True) -> bytes:
    """The hunks must not overlap."""
    lines, at = [], 0
    for hunk in sorted(hunks, key=lambda hunk: (hunk.start, hunk.end)):
        lines += old[at : hunk.start] + hunk.lines
        at = hunk.end
    *most, last = lines + old[at:] or [b""]
    if whole_lines:  # What was the last line may lack its ending.
        most = [line.removesuffix(b"\n") + b"\n" for line in most]
    return b"".join(most) + last


def _shared(one: Lines, other: Lines) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
