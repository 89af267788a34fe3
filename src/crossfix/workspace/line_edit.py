"""`line_edit`: replace lines, but only if they read as expected."""

import codecs
import os
import re
import shlex
from dataclasses import dataclass

from crossfix.languages.syntax import syntax_errors
from crossfix.workspace.changes import UTF16_MARKS, mixes_encodings
from crossfix.workspace.hunks import lines_of
from crossfix.workspace.session import Call, ToolError

USAGE = "usage: line_edit FILE LINE[-LAST] --expect 'OLD' --with 'NEW'"
ENCODE = "A script can edit the file, if it reads and writes in the file's own encoding."
CONTEXT_LINES, MOST_SHOWN = 3, 40


@dataclass(frozen=True)
class LineEdit:
    path: str
    first: int
    last: int | None
    """Unset: as many lines as are expected."""
    expected: bytes
    replacement: bytes


def parse(args: list[str]) -> LineEdit:
    # Not argparse: it would take a text that starts with a dash for an option.
    options, plain, words = {}, [], iter(args)
    for word in words:
        name, equals, value = word.partition("=")
        if name in ("--expect", "--with"):
            options[name] = value if equals else next(words, None)
        else:
            plain.append(word)
    lines = re.fullmatch(r"(\d{1,9})(?:(?:[-:, ]|\.\.)(\d{1,9}))?", " ".join(plain[1:]))
    expected, replacement = options.get("--expect"), options.get("--with")
    if not lines or expected is None or replacement is None:
        raise ToolError(USAGE)
    last = int(lines[2]) if lines[2] else None
    return LineEdit(plain[0], int(lines[1]), last, os.fsencode(expected), os.fsencode(replacement))


def apply(edit: LineEdit, source: bytes) -> tuple[bytes, str]:
    """The new file, in which every other byte is the same, and a view of the edited lines."""
    if source.startswith(UTF16_MARKS):
        raise ToolError(f"not applied: {edit.path} is UTF-16, and the text is UTF-8. {ENCODE}")
    bom = codecs.BOM_UTF8 if source.startswith(codecs.BOM_UTF8) else b""
    lines = lines_of(source[len(bom) :])
    expected, new = _lines(edit.expected) or [b""], _lines(edit.replacement)
    start = edit.first - 1
    end = edit.last or start + len(expected)
    old = lines[max(start, 0) : end]
    indent = _omitted_indent(old, expected) if 0 <= start < end <= len(lines) else None
    if indent is None:
        raise ToolError(_mismatch(edit, lines, expected, end))
    if indent and not (new and new[0].startswith(indent)):
        new = [indent + line if line.strip() else line for line in new]
    ending = b"\r\n" if (old[0] if b"\n" in old[0] else lines[0]).endswith(b"\r\n") else b"\n"
    written = [line + ending for line in new]
    if written:
        written[-1] = new[-1] + old[-1][len(old[-1].rstrip(b"\r\n")) :]
    lines[start:end] = written
    edited = bom + b"".join(lines)
    # The old lines count too: they may be all that shows the file's encoding.
    if mixes_encodings(source, source + b"\n" + edit.replacement):
        raise ToolError(
            f"not applied: the text is in another encoding than {edit.path}, and a file can have "
            f"only one (commands are UTF-8). Keep to ASCII, with escapes. {ENCODE}"
        )
    view = _view(lines, start, start + len(written))
    errors = syntax_errors(edit.path, edited)
    if errors and len(errors) > len(syntax_errors(edit.path, source)):
        raise ToolError(
            f"not applied: it adds a syntax error ({errors[0]}). It would read:\n{view}"
        )
    return edited, view


def _lines(text: bytes) -> list[bytes]:
    return [line.removesuffix(b"\r") for line in text.removesuffix(b"\n").split(b"\n") if text]


def _omitted_indent(actual: list[bytes], expected: list[bytes]) -> bytes | None:
    """The indentation that `expected` leaves off every line, or None if they differ otherwise."""
    if len(actual) != len(expected):
        return None
    indents = set()
    for line, wanted in zip(actual, expected, strict=True):
        line, wanted = line.rstrip(), wanted.rstrip()
        if line.lstrip() != wanted.lstrip() or not line.endswith(wanted):
            return None
        if line:
            indents.add(line.removesuffix(wanted))
    return None if len(indents) > 1 else next(iter(indents), b"")


def _mismatch(edit: LineEdit, lines: list[bytes], expected: list[bytes], end: int) -> str:
    bare, wanted = [line.strip() for line in lines], [line.strip() for line in expected]
    places = [
        number + 1
        for number, line in enumerate(bare)
        if line == wanted[0] and bare[number : number + len(wanted)] == wanted
    ]
    partly = [number for number, line in enumerate(bare, 1) if wanted[0] and wanted[0] in line]
    if edit.first in places and end - edit.first + 1 != len(wanted):
        hint = f"--expect must hold every line of the range; it has {len(wanted)}."
    elif edit.first in places:
        hint = "The text is there, but its indentation differs."
    elif places:
        hint = f"The expected text is at line {_nearest(places, edit.first)}."
    elif partly:
        what = "It is only part of" if len(wanted) == 1 else "Only its start matches, at"
        hint = f"{what} line {_nearest(partly, edit.first)}; give whole lines."
    else:
        hint = "The expected text is not in the file."
    if edit.first > len(lines):
        return f"not applied: {edit.path} has only {len(lines)} lines. {hint}"
    return f"not applied. {hint} {edit.path} reads:\n{_view(lines, edit.first - 1, end)}"


def _nearest(numbers: list[int], wanted: int) -> str:
    return ", ".join(map(str, sorted(sorted(numbers, key=lambda n: abs(n - wanted))[:5])))


def _view(lines: list[bytes], start: int, end: int) -> str:
    numbers = range(max(start - CONTEXT_LINES, 0), min(end + CONTEXT_LINES, len(lines)))
    shown = [f"{n + 1:6}\t{os.fsdecode(lines[n].rstrip()[:500])}" for n in numbers]
    if len(shown) > MOST_SHOWN + CONTEXT_LINES:
        shown[MOST_SHOWN // 2 : -MOST_SHOWN // 2] = ["   ..."]
    return "\n".join(shown)


async def line_edit(call: Call) -> int:
    edit = parse(call.args)
    edited, view = apply(edit, await call.fetch(edit.path))
    call.write("edited", edited)
    if await call.run(f'cat "$CALL/edited" >{shlex.quote(edit.path)}'):
        raise ToolError(f"cannot write {edit.path}")
    call.say(f"{edit.path} now reads:\n{view}")
    return 0
