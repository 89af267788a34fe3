"""A patch as files and numbered lines."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

MOST_LINES, MOST_LINE_CHARS = 5000, 5000
HUNK = re.compile(r"@@ -(\d{1,12})(?:,(\d{1,12}))? \+(\d{1,12})(?:,(\d{1,12}))? @@")
FACTS = ("new file", "deleted file", "old mode", "new mode", "rename ", "copy ", "GIT binary")
QUOTED = re.compile(rb'\\(?:([0-3][0-7]{2})|(["\\]))')
KINDS = {"+": "added", "-": "removed"}


class Line(NamedTuple):
    kind: str
    text: str
    old: int | None = None
    new: int | None = None


@dataclass
class FileDiff:
    name: str = ""
    lines: list[Line] = field(default_factory=list)
    added: int = 0
    removed: int = 0


class Diff:
    def __init__(self, patch: str) -> None:
        self.files: list[FileDiff] = []
        self.omitted = 0
        """Lines that are not shown, or not whole."""
        self._lines_left = MOST_LINES
        self._old = self._new = range(0)
        """The line numbers that the hunk still owes."""
        self._named = True
        for line in patch.removesuffix("\n").split("\n"):
            (self._in_hunk if self._old or self._new else self._between_hunks)(line)

    @property
    def added(self) -> int:
        return sum(file.added for file in self.files)

    @property
    def removed(self) -> int:
        return sum(file.removed for file in self.files)

    def _between_hunks(self, line: str) -> None:
        if line.startswith("diff --git "):
            both = line.removeprefix("diff --git ")
            self.files.append(FileDiff(_name(both[len(both) // 2 + 1 :])))
            self._named = False
        elif line.startswith(("--- ", "+++ ")):
            if not self.files or (line[0] == "-" and self._named):
                self.files.append(FileDiff())
            self._named = True
            if not line[4:].startswith("/dev/null"):
                self.files[-1].name = _name(line[4:])
        elif self.files and (hunk := HUNK.match(line)):
            old, olds, new, news = (int(number) for number in hunk.groups("1"))
            self._old, self._new = range(old, old + olds), range(new, new + news)
            self._show(Line("hunk", line))
        elif self.files and line.startswith((*FACTS, "\\")):
            if line.startswith(("rename to ", "copy to ")):
                self.files[-1].name = _name(line.split(" ", 2)[2], prefixed=False)
            self._show(Line("hunk", line))

    def _in_hunk(self, line: str) -> None:
        sign, old, new = line[:1], None, None
        if sign == "\\":
            return self._show(Line("hunk", line))
        if sign != "+":
            old, self._old = self._old.start, self._old[1:]
        if sign != "-":
            new, self._new = self._new.start, self._new[1:]
        self.files[-1].added += sign == "+"
        self.files[-1].removed += sign == "-"
        return self._show(Line(KINDS.get(sign, ""), line, old, new))

    def _show(self, line: Line) -> None:
        self._lines_left -= 1
        self.omitted += self._lines_left < 0 or len(line.text) > MOST_LINE_CHARS
        if self._lines_left >= 0:
            # `printable` would drop a colour code, and here every character is under review.
            text = line.text[:MOST_LINE_CHARS].replace("\x1b", r"\x1b")
            self.files[-1].lines.append(line._replace(text=text))


def _name(written: str, *, prefixed: bool = True) -> str:
    name = written.partition("\t")[0]
    if name.startswith('"'):
        name = QUOTED.sub(_unquote, name[1:-1].encode()).decode(errors="replace")
    return name[2:] if prefixed and name[:2] in ("a/", "b/") else name


def _unquote(escape: re.Match[bytes]) -> bytes:
    return escape[2] or bytes([int(escape[1], 8)])
