"""Parsing a file, and whether it parses. Nothing in it is run."""

import json
import tomllib
import warnings
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from crossfix.languages import language_of

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_PARSED_BYTES = 4 * 2**20


def syntax_errors(path: str, source: bytes) -> list[str]:
    """Empty too for a language that is not known."""
    suffix = PurePosixPath(path).suffix.lower()
    if len(source) > MAX_PARSED_BYTES:
        return []
    try:
        if suffix in (".py", ".pyi"):
            with warnings.catch_warnings(action="ignore"):
                compile(source, path, "exec", dont_inherit=True)
        elif suffix == ".json":
            json.loads(source)
        elif suffix == ".toml":
            tomllib.loads(source.decode("utf-8-sig"))
        # The shell's grammar refuses much that bash runs.
        elif suffix not in (".sh", ".bash") and (root := parse(path, source)):
            return _tree_errors(root, source)
    except SyntaxError as error:
        return [f"line {error.lineno}: {error.msg}"]
    except (ValueError, RecursionError, MemoryError) as error:
        return [str(error)]
    return []


def parse(path: str, source: bytes) -> "Node | None":
    """None for a language with no grammar, and for a file that is too large."""
    language = language_of(path)
    if not (language and language.grammar) or len(source) > MAX_PARSED_BYTES:
        return None
    suffix, grammar = PurePosixPath(path).suffix.lower(), language.grammar
    return grammar.parse(source, suffix)


def _tree_errors(root: "Node", source: bytes) -> list[str]:
    errors, waiting = [], [root]
    while waiting:
        node = waiting.pop()
        if node.is_missing or node.is_error:
            what = f"missing `{node.type}`" if node.is_missing else "cannot be parsed"
            line = source.count(b"\n", 0, node.start_byte) + 1
            errors.append(f"line {line}: {what}")
        elif node.has_error:
            waiting += reversed(node.children)
    return errors
