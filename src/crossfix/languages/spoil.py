"""Making code crash while all its text stays, so that a test which still passes has not run it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from crossfix.languages import language_of, outline_for
from crossfix.languages.syntax import parse

if TYPE_CHECKING:
    from tree_sitter import Node

SPOILED = "crossfix spoiled"
"""What the crash prints, in most languages."""
_BLOCKS = ("block", "statement_block", "compound_statement", "constructor_body")
_MUST_COME_FIRST = (
    "{", "hash_bang_line", "future_import_statement", "inner_attribute_item",
    "explicit_constructor_invocation",
)  # fmt: skip
_ABOUT_NEXT_LINE = re.compile(rb"@ts-(ignore|expect-error)|disable-next-line")


@dataclass(frozen=True)
class Function:
    names: tuple[str, ...]
    """Its own, then those of the classes and functions around it."""
    lines: range
    """From 0."""
    opening: int
    """The offset at which a statement would be its first."""


def functions(path: str, source: bytes) -> list[Function] | None:
    """Each before those inside it, and none that is a test's. None for a file that holds no
    code, or whose language has no grammar."""
    language, root = language_of(path), parse(path, source)
    if not (root and language and language.grammar):
        return None
    if language.grammar.never_run and re.search(language.grammar.never_run, path):
        return None
    found, waiting, tests = [], [root], _test_spans(path, source)
    while waiting:
        node = waiting.pop()
        body = node.type in language.grammar.functions and node.child_by_field_name("body")
        # With a macro in it, the head of a C++ class or namespace is parsed as a function's.
        is_misread = (head := node.child_by_field_name("declarator")) and "identifier" in head.type
        if body and body.type in _BLOCKS and not is_misread:
            if any(node.start_byte in span for span in tests):
                continue
            lines = range(node.start_point.row, node.end_point.row + 1)
            found.append(Function(tuple(_names(node)), lines, _opening(body)))
        waiting += reversed(node.named_children)
    return found


def spoil(
    path: str, source: bytes, chosen: Sequence[Function], *, on_load: bool, armed: bool
) -> bytes:
    """With a crash at the start of each chosen function, and `on_load` at that of the file, where
    the language allows it. Unless it is `armed`, the same statement is there and does nothing."""
    language = language_of(path)
    assert language and language.grammar
    crash = language.grammar.crash.replace("ARMED", str(int(armed))).encode()
    offsets = {function.opening for function in chosen}
    if on_load and language.grammar.runs_on_load and (root := parse(path, source)):
        offsets.add(_opening(root))
    pieces, done = [], 0
    for offset in sorted(offsets):
        before = source[source.rfind(b"\n", 0, offset) + 1 : offset]
        starts_line = not before.strip(b" \t\xef\xbb\xbf")
        gap = b"\n" + before.removeprefix(b"\xef\xbb\xbf") if starts_line else b" "
        pieces += [source[done:offset], crash.replace(b"PLACE", b"%d" % offset), gap]
        done = offset
    return b"".join([*pieces, source[done:]])


def _test_spans(path: str, source: bytes) -> list[range]:
    with suppress(ValueError, RecursionError):
        return list(outline(source).test_spans()) if (outline := outline_for(path)) else []
    return []


def _opening(body: "Node") -> int:
    """Not between the first statement and a comment that a compiler or a linter applies to it."""
    comment, braces = None, body.child_count and body.children[0].type == "{"
    for child in body.children:
        text = child.text or b""
        docstring = child.type == "expression_statement" and child.children[0].type == "string"
        if child.type in _MUST_COME_FIRST or docstring or (braces and text.startswith(b"//!")):
            comment = None
        elif "comment" not in child.type:
            return (comment or child).start_byte
        elif braces or _ABOUT_NEXT_LINE.search(text):
            comment = comment or child
    return body.children[0].start_byte if body.children else body.start_byte


def _names(function: "Node") -> Iterator[str]:
    node: Node | None = function
    while node:
        name = node.child_by_field_name("name")
        declared = node if node is function else None
        while not name and declared and (declared := declared.child_by_field_name("declarator")):
            name = declared if "identifier" in declared.type else None
        if name and name.text:
            yield name.text.decode(errors="replace")
        node = node.parent
