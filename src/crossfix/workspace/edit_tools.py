"""`text_edit` and `apply_patch`: edits that find their place by text, with no line number."""

import codecs
import os
import re
import shlex
from dataclasses import dataclass, field

from crossfix.languages.syntax import syntax_errors
from crossfix.workspace.line_edit import LineEdit, apply
from crossfix.workspace.session import Call, HostTool, ToolError

TEXT_USAGE = "usage: text_edit FILE (--expect 'OLD' [--all] | --after LINE) --with 'NEW'"
PATCH_USAGE = """expected, on standard input:
*** Begin Patch
*** Update File: PATH
@@
 a line that stays
-an old line
+a new line
*** End Patch"""
_HEADER = re.compile(rb"\*\*\* (Add|Update|Delete) File: *(\S.*?)\s*")


@dataclass
class _Text:
    """A file's lines without their endings, which are put back as they were."""

    bom: bytes
    lines: list[bytes]
    endings: list[bytes]

    @classmethod
    def of(cls, source: bytes) -> "_Text":
        bom = codecs.BOM_UTF8 if source.startswith(codecs.BOM_UTF8) else b""
        whole = re.findall(rb"[^\n]*\n|[^\n]+", source[len(bom) :])
        lines = [re.sub(rb"\r?\n", b"", line) for line in whole]
        return cls(bom, lines, [a[len(b) :] for a, b in zip(whole, lines, strict=True)])

    def __bytes__(self) -> bytes:
        return self.bom + b"".join(a + b for a, b in zip(self.lines, self.endings, strict=True))

    def replace(self, start: int, end: int, new: list[bytes]) -> None:
        near = self.endings[max(start - 1, 0) : start + 1]
        ending = next(filter(None, reversed(near)), b"\n")
        unended = self.endings[-1:] == [b""]
        if unended:
            self.endings[-1] = ending
        self.lines[start:end], self.endings[start:end] = new, [ending] * len(new)
        if unended and self.endings:
            self.endings[-1] = b""


def _checked(path: str, source: bytes, edited: bytes, added: bytes) -> bytes:
    if not added.isascii() and source.decode(errors="ignore").encode() != source:
        raise ToolError(
            f"not applied: {path} is not UTF-8, so the new text would mix two encodings; "
            "write its other characters as escapes"
        )
    errors = syntax_errors(path, edited)
    if errors and len(errors) > len(syntax_errors(path, source)):
        raise ToolError(f"not applied: it adds a syntax error to {path} ({errors[0]})")
    return edited


def _numbered(source: bytes, first: int, count: int) -> str:
    """From the line `first`, counted from 0, with two on either side."""
    lines = _Text.of(source).lines
    shown = range(max(first - 2, 0), min(first + min(count, 30) + 2, len(lines)))
    return "\n".join(f"{number + 1:6}\t{os.fsdecode(lines[number][:500])}" for number in shown)


def replace_text(
    path: str, source: bytes, old: bytes, new: bytes, *, everywhere: bool = False
) -> tuple[bytes, str]:
    """The new file, in which every other byte is the same, and a view of the edit."""
    if not old:
        raise ToolError("not applied: the old text is empty")
    old, new = old.replace(b"\r\n", b"\n"), new.replace(b"\r\n", b"\n")
    pattern = re.compile(rb"\r?\n".join(map(re.escape, old.split(b"\n"))))
    if not (found := pattern.search(source)):
        return _replace_lines(path, source, old, new)
    first = source.count(b"\n", 0, found.start())
    later = source.index(b"\n", found.start()) if old.startswith(b"\n") else found.start()
    if not everywhere and (again := pattern.search(source, later + 1)):
        second = source.count(b"\n", 0, again.start())
        raise ToolError(
            f"not applied: the old text occurs more than once, first at lines {first + 1} and "
            f"{second + 1}; give more of the text around it"
        )
    crlf = source[: source.find(b"\n", found.start()) + 1 or source.rfind(b"\n") + 1]
    written = new.replace(b"\n", b"\r\n") if crlf.endswith(b"\r\n") else new
    edited = _checked(path, source, pattern.sub(lambda _: written, source), new)
    return edited, _numbered(edited, first, new.count(b"\n") + 1)


def _replace_lines(path: str, source: bytes, old: bytes, new: bytes) -> tuple[bytes, str]:
    """For whole lines that lack their indentation, which `line_edit` knows how to restore."""
    lines = [line.strip() for line in _Text.of(source).lines]
    wanted = [line.strip() for line in old.removesuffix(b"\n").split(b"\n")]
    if len(places := _places(lines, wanted, 0)) == 1:
        edited, view = apply(LineEdit(path, places[0] + 1, None, old, new), source)
        return _checked(path, source, edited, new), view
    problem = f"not applied: the old text is not in {path} exactly so"
    if (start := next(filter(None, wanted), None)) in lines:
        view = _numbered(source, lines.index(start or b""), len(wanted))
        problem += f". Where it begins, the file reads:\n{view}"
    raise ToolError(problem)


def _places(lines: list[bytes], wanted: list[bytes], start: int) -> list[int]:
    return [
        number
        for number in range(start, len(lines))
        if lines[number] == wanted[0] and lines[number : number + len(wanted)] == wanted
    ]


def insert_text(path: str, source: bytes, after: int, new: bytes) -> tuple[bytes, str]:
    text, added = _Text.of(source), _Text.of(new).lines
    if after > len(text.lines):
        raise ToolError(f"not applied: {path} has only {len(text.lines)} lines")
    text.replace(after, after, added)
    edited = _checked(path, source, bytes(text), new)
    return edited, _numbered(edited, after, len(added))


async def _write(call: Call, path: str, data: bytes, name: str = "edited") -> None:
    call.write(name, data)
    file = shlex.quote(path)
    if await call.run(f'mkdir -p -- "$(dirname -- {file})" && cat "$CALL/{name}" >{file}'):
        raise ToolError(f"cannot write {path}")


async def text_edit(call: Call) -> int:
    # Not argparse: it would take a text that starts with a dash for an option.
    options, plain, words = {}, [], iter(call.args)
    for word in words:
        name, equals, value = word.partition("=")
        if name in ("--expect", "--with", "--after"):
            options[name] = value if equals else next(words, None)
        elif word != "--all":
            plain.append(word)
        else:
            options[word] = ""
    new, old, after = (options.get(name) for name in ("--with", "--expect", "--after"))
    if len(plain) != 1 or new is None or (old is None) == (after is None):
        raise ToolError(TEXT_USAGE)
    path, source, added = plain[0], await call.fetch(plain[0]), os.fsencode(new)
    if old is not None:
        everywhere = "--all" in options
        edited, view = replace_text(path, source, os.fsencode(old), added, everywhere=everywhere)
    elif after and re.fullmatch("[0-9]{1,9}", after):
        edited, view = insert_text(path, source, int(after), added)
    else:
        raise ToolError(TEXT_USAGE)
    await _write(call, path, edited)
    call.say(f"{path} now reads:\n{view}")
    return 0


@dataclass
class PatchHunk:
    anchors: list[bytes] = field(default_factory=list)
    """Lines that come before it, such as a class's and then a method's."""
    lines: list[bytes] = field(default_factory=list)
    """Each begins with a space, + or -."""
    at_end: bool = False


@dataclass
class FilePatch:
    operation: str
    path: str
    moved_to: str = ""
    hunks: list[PatchHunk] = field(default_factory=lambda: [PatchHunk()])


def parse_patch(patch: bytes) -> list[FilePatch]:
    """The V4A format, which OpenAI's models write."""
    lines = _Text.of(patch.strip()).lines
    if [line.strip() for line in (*lines[:1], *lines[-1:])] != [
        b"*** Begin Patch",
        b"*** End Patch",
    ]:
        raise ToolError(PATCH_USAGE)
    files: list[FilePatch] = []
    for number, line in enumerate(lines[1:-1], 2):
        if header := _HEADER.fullmatch(line):
            files.append(FilePatch(header[1].decode(), os.fsdecode(header[2])))
        elif not (files and _extend(files[-1], line)) and line.strip():
            raise ToolError(
                f"not applied: line {number} of the patch is out of place; {PATCH_USAGE}"
            )
    if not files:
        raise ToolError(PATCH_USAGE)
    return files


def _extend(file: FilePatch, line: bytes) -> bool:
    hunk = file.hunks[-1]
    if file.operation != "Update":
        if fits := file.operation == "Add" and line[:1] in (b"+", b""):
            hunk.lines.append(line)
        return fits
    if line.startswith(b"*** Move to:"):
        file.moved_to = os.fsdecode(line.partition(b":")[2].strip())
    elif line.strip() == b"*** End of File":
        hunk.at_end = True
    elif line.startswith(b"@@"):
        if hunk.lines:
            file.hunks.append(hunk := PatchHunk())
        # Models mix in the line numbers of a unified diff, and those are seldom right.
        if anchor := re.sub(rb"^@@( -[\d,]+ \+[\d,]+ @@.*)?", b"", line).strip():
            hunk.anchors.append(anchor)
    elif line[:1] in (b" ", b"+", b"-", b""):
        hunk.lines.append(line)
    else:
        return False
    return True


def _body(hunk: PatchHunk) -> list[bytes]:
    """An empty line is one whose mark was left off, unless it only parts two sections."""
    joined = b"\n".join(hunk.lines).rstrip(b"\n")
    return [line or b" " for line in joined.split(b"\n")] if joined else []


def _locate(path: str, lines: list[bytes], hunk: PatchHunk, old: list[bytes], start: int) -> int:
    for anchor in hunk.anchors:
        later = range(start, len(lines))
        whole = (number for number in later if lines[number].strip() == anchor)
        partly = (number for number in later if anchor in lines[number])
        if (start := next(whole, next(partly, -1))) < 0:
            raise ToolError(f"not applied: {path} has no line {os.fsdecode(anchor)!r} there")
    if not old:
        return start + 1 if hunk.anchors and not hunk.at_end else len(lines)
    start = max(start, len(lines) - len(old)) if hunk.at_end else start
    for trim in (bytes, bytes.rstrip):
        if places := _places(list(map(trim, lines)), list(map(trim, old)), start):
            return places[0]
    shown = os.fsdecode(b"\n".join(old[:20]))
    raise ToolError(f"not applied: {path} does not have these lines, so indented:\n{shown}")


def patched(file: FilePatch, source: bytes) -> bytes:
    """Hunks apply in order, each at the first place that fits after the one before."""
    text, position = _Text.of(source), 0
    for hunk in file.hunks:
        body = _body(hunk)
        old = [line[1:] for line in body if line[:1] != b"+"]
        position = _locate(file.path, text.lines, hunk, old, position)
        for line in body:
            if line[:1] == b"+":
                text.replace(position, position, [line[1:]])
            elif line[:1] == b"-":
                text.replace(position, position + 1, [])
            position += line[:1] != b"-"
    added = b"".join(line for hunk in file.hunks for line in hunk.lines if line[:1] == b"+")
    return _checked(file.path, source, bytes(text), added)


async def apply_patch(call: Call) -> int:
    """Nothing is written unless every part fits."""
    if not call.args:
        await call.run('cat >"$CALL/patch"')
    files = parse_patch(os.fsencode(call.args[0]) if call.args else call.read("patch") or b"")
    contents: dict[str, bytes | None] = {}
    moves = {}
    for file in files:
        path = os.path.normpath(file.path)
        if file.operation == "Add":
            contents[path] = b"".join(line[1:] + b"\n" for line in _body(file.hunks[0]))
            continue
        if (source := contents[path] if path in contents else await call.fetch(path)) is None:
            raise ToolError(f"not applied: the patch has already removed {path}")
        contents[path] = None
        if file.operation == "Update":
            target = os.path.normpath(file.moved_to or path)
            contents[target], moves[target] = patched(file, source), path
    for number, (path, data) in enumerate(contents.items()):
        if data is not None:
            await _write(call, path, data, f"edited-{number}")
            if (origin := moves.get(path, path)) != path:
                await call.run(f"[ ! -x {shlex.quote(origin)} ] || chmod +x -- {shlex.quote(path)}")
            call.say(f"wrote {path}")
    for path in (path for path, data in contents.items() if data is None):
        if await call.run(f"rm -f -- {shlex.quote(path)}"):
            raise ToolError(f"cannot remove {path}")
        call.say(f"removed {path}")
    return 0


TOOLS: dict[str, HostTool] = {"text_edit": text_edit, "apply_patch": apply_patch}
