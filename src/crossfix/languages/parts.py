"""Tests inside other files: outlining a file, and giving one version the test parts of another."""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class FilePart:
    """A stretch of a file, which begins with the blank space before it."""

    key: object
    """What it is known by among its siblings, in any version of the file."""
    text: bytes = b""
    """With `inner`, only what comes before those."""
    is_test: bool = False
    inner: Sequence["FilePart"] | None = None
    end: bytes = b""
    separator: bytes = b""
    owns_tests: bool = False
    """Its tests come and go with it, as a function's doctest does."""

    def __bytes__(self) -> bytes:
        return self.text + self.separator.join(map(bytes, self.inner or ())) + self.end

    @property
    def has_tests(self) -> bool:
        return self.is_test or any(part.has_tests for part in self.inner or ())

    def test_spans(self, start: int = 0) -> Iterator[range]:
        """The offsets of its tests."""
        if self.is_test:
            yield range(start, start + len(bytes(self)))
            return
        start += len(self.text)
        for part in self.inner or ():
            yield from part.test_spans(start)
            start += len(bytes(part)) + len(self.separator)


Outline = Callable[[bytes], FilePart]
"""Gives a part whose bytes are the file's. May raise ValueError for a file that is malformed."""


def graft(outline: Outline, source: bytes, tests: bytes) -> bytes | None:
    """`source` with the test parts of `tests`. None if neither has any, or one is malformed."""
    # With a line break in front, the first part is like any other, and can change places.
    newline = b"\r\n" if b"\r\n" in source + tests else b"\n"
    try:
        ours, theirs = (outline(newline + data.removeprefix(BOM_UTF8)) for data in (source, tests))
        if not (ours.has_tests or theirs.has_tests):
            return None
        whole = bytes(_graft(ours, theirs) if source else _tests_of(theirs) or b"")
    except (ValueError, RecursionError):
        return None
    return BOM_UTF8 * source.startswith(BOM_UTF8) + re.sub(rb"\A\r?\n", b"", whole)


def _graft(source: FilePart, tests: FilePart) -> FilePart:
    if source.is_test or tests.is_test:
        return tests
    if source.inner is None:
        return source
    ours, theirs = _keyed(source.inner), _keyed(tests.inner or ())
    before: dict[object, list[FilePart]] = {}
    added: list[FilePart] = []
    for key, part in theirs.items():
        if key in ours:
            before[key], added = added, []
        elif only_tests := _tests_of(part):
            added.append(only_tests)
    inner = []
    for key, part in ours.items():
        inner += before.get(key, [])
        if kept := _graft(part, theirs[key]) if key in theirs else _source_of(part):
            inner.append(kept)
    return replace(source, inner=inner + added)


def _keyed(parts: Iterable[FilePart]) -> dict[object, FilePart]:
    seen, keyed = Counter[object](), dict[object, FilePart]()
    for part in parts:
        keyed[part.key, seen[part.key]] = part
        seen[part.key] += 1
    return keyed


def _tests_of(part: FilePart) -> FilePart | None:
    if part.is_test:
        return part
    inner = [] if part.owns_tests else list(filter(None, map(_tests_of, part.inner or ())))
    return replace(part, inner=inner) if inner else None


def _source_of(part: FilePart) -> FilePart | None:
    if part.owns_tests or not part.has_tests:
        return part
    inner = [] if part.is_test else list(filter(None, map(_source_of, part.inner or ())))
    return replace(part, inner=inner) if inner else None


def cut(data: bytes, starts: Iterable[int]) -> tuple[list[bytes], bytes]:
    """Into pieces, each with the blank space before its start; and the blank space at the end."""
    edges, last = [0], len(data.rstrip())
    for start in starts:
        while start > edges[-1] and data[start - 1 : start].isspace():
            start -= 1
        if edges[-1] < start < last:
            edges.append(start)
    ends = [*edges[1:], last]
    return [data[a:b] for a, b in zip(edges, ends, strict=True) if a < b], data[last:]


def sections(is_test: str, *, indented_keys: bool) -> Outline:
    """For TOML and INI. `is_test` matches the start of `section.` or `section.key`."""
    header = re.compile(rb"""(?m)^[ \t]*\[\[?([\w"' .:(){},=-]+)\]\]?[ \t]*(?:[#;].*)?\r?$""")
    entry = re.compile(rb"""(?m)^%s([\w"'.-]+)[ \t]*[=:]""" % (rb"[ \t]*" * indented_keys))

    def named(*words: bytes) -> bool:
        return bool(re.match(is_test.encode(), re.sub(rb"""["' ]""", b"", b".".join(words))))

    def section(text: bytes) -> FilePart:
        found = header.search(text)
        name, body = (found[1], found.start() + len(found[0].rstrip())) if found else (b"", 0)
        if named(name, b""):
            return FilePart(name, text, is_test=True)
        pieces, end = cut(text[body:], (key.start() for key in entry.finditer(text[body:])))
        keys = [key[1] if (key := entry.search(piece)) else b"" for piece in pieces]
        inner = [FilePart(k, p, named(name, k)) for k, p in zip(keys, pieces, strict=True)]
        return FilePart(name, text[:body], inner=inner, end=end)

    def outline(data: bytes) -> FilePart:
        pieces, end = cut(data, (found.start() for found in header.finditer(data)))
        return FilePart("", inner=list(map(section, pieces)), end=end)

    return outline


def statements(key: str, is_test: str) -> Outline:
    """For a script whose statements end with their line, unless a bracket is open. The two
    patterns match the start of a statement."""
    token = re.compile(rb""""(?:\\.|[^"\\\n])*"|'[^'\n]*'|(?:#|//).*|[\[\](){}\n]""")

    def statement(text: bytes) -> FilePart:
        name = found[0] if (found := re.match(key.encode(), text.lstrip())) else text.strip()
        if re.match(is_test.encode(), text.lstrip()):
            return FilePart(name, text, is_test=True)
        if block := re.fullmatch(rb"(?s)(\s*[^\n]*\{)([ \t\r]*\n.*)\}", text):
            body = outline(block[2])
            return FilePart(name, block[1], inner=body.inner, end=body.end + b"}")
        return FilePart(name, text)

    def outline(data: bytes) -> FilePart:
        depth, starts = 0, []
        for found in token.finditer(data):
            depth += (found[0] in (b"(", b"[", b"{")) - (found[0] in (b")", b"]", b"}"))
            if found[0] == b"\n" and depth <= 0:
                starts.append(found.start())
        pieces, end = cut(data, starts)
        return FilePart("", inner=list(map(statement, pieces)), end=end)

    return outline
