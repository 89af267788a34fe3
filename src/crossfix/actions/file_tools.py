"""The file tools that open models were trained on, each as one bash command that does the same."""

import json
import posixpath
import re
from collections.abc import Callable, Mapping
from shlex import quote
from typing import Any

_EDITORS = ("str_replace_editor", "str_replace_based_edit_tool", "file_editor", "text_editor")
"""Their argument `command` names the operation."""
_SPELLINGS = {
    "path": "path filepath file filename absolutepath targetfile dirpath directory",
    "text": "filetext content contents text inserttext",
    "old": "oldstr oldstring oldtext",
    "new": "newstr newstring newtext",
    "all": "replaceall",
    "after": "insertline",
    "range": "viewrange",
    "first": "startline linestart offset",
    "last": "endline lineend",
    "count": "limit",
    "patch": "input patch patchtext",
    "remark": "description explanation instruction summary securityrisk",
}
_ARGUMENTS = {spelling: name for name, all_ in _SPELLINGS.items() for spelling in all_.split()}


class BadArguments(Exception):
    """Says what the call should have had."""


class _Arguments:
    """Each is taken once, so that one which nothing took is noticed."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.left = {
            _ARGUMENTS.get(key.replace("_", "").lower(), key): value
            for key, value in given.items()
            if value is not None
        }
        self.left.pop("remark", None)

    def text(self, name: str, usual: str) -> str:
        if not isinstance(value := self.left.pop(name, None), str):
            raise BadArguments(f"it needs the string {usual}")
        return value

    def path(self) -> str:
        if not (path := self.text("path", "path").strip()):
            raise BadArguments("its path is empty")
        # The one variable that prompts show in paths.
        if shared := re.fullmatch(r"\$(?:SHARE|\{SHARE\})(/.*)?", path):
            return '"$SHARE"' + (quote(shared[1]) if shared[1] else "")
        return quote(posixpath.join(".", path) if path.startswith("-") else path)

    def numbers(self, name: str) -> list[int]:
        """XML carries numbers and lists as text."""
        value = self.left.pop(name, [])
        value = value if isinstance(value, str) else json.dumps(value)
        if not re.fullmatch(r'(?>(?:[\[\]\s,"]|-?\d{1,9}+(?!\d))*)', value):
            raise BadArguments("line numbers must be whole numbers")
        return [int(number) for number in re.findall(r"-?\d+", value)]


def _view(arguments: _Arguments) -> str:
    path = arguments.path()
    first, last, *_ = [*arguments.numbers("range"), 0, 0]
    first = max([first, *arguments.numbers("first"), 1])
    ends = [first + count - 1 for count in arguments.numbers("count") if count > 0]
    last = max([last, *arguments.numbers("last"), *ends])
    if first > 1 or last > 0:
        lines = f"{first},{last if last > 0 else '$'}p"
        return f"(set -o pipefail; cat -n {path} | sed -n '{lines}')"
    listing = f"find {path} -mindepth 1 -maxdepth 2 -name '.*' -prune -o -print | sort"
    return f"if [ -d {path} ]; then {listing}; else cat -n {path}; fi"


def _create(arguments: _Arguments) -> str:
    path, text = arguments.path(), quote(arguments.text("text", "file_text"))
    return f'mkdir -p "$(dirname {path})" && printf %s {text} > {path}'


def _replace(arguments: _Arguments) -> str:
    path, old = arguments.path(), arguments.text("old", "old_str")
    new = arguments.text("new", "new_str") if "new" in arguments.left else ""
    everywhere = str(arguments.left.pop("all", "")).strip().lower() == "true"
    return f"text_edit {path} --expect {quote(old)} --with {quote(new)}{' --all' * everywhere}"


def _insert(arguments: _Arguments) -> str:
    path, after = arguments.path(), arguments.numbers("after")
    if len(after) != 1:
        raise BadArguments("it needs the number insert_line")
    text = arguments.text("new" if "new" in arguments.left else "text", "insert_text")
    return f"text_edit {path} --after {after[0]} --with {quote(text)}"


def _patch(arguments: _Arguments) -> str:
    patch, end = arguments.text("patch", "input").strip("\n"), "PATCH"
    while end in patch:
        end += "_" * len(end)
    return f"apply_patch <<'{end}'\n{patch}\n{end}"


_OPERATIONS: dict[str, Callable[[_Arguments], str]] = {
    name: operation
    for operation, names in (
        (_view, "view view_file read read_file open_file list_dir list_directory"),
        (_create, "create create_file write write_file write_to_file"),
        (_replace, "str_replace replace edit edit_file search_replace"),
        (_insert, "insert"),
        (_patch, "apply_patch"),
    )
    for name in names.split()
}
FILE_TOOLS = (*_EDITORS, *_OPERATIONS)


def as_command(tool: str, given: Mapping[str, Any]) -> str:
    """`tool` is one of `FILE_TOOLS`. No argument that might change the meaning is ignored."""
    arguments = _Arguments(given)
    if tool in _EDITORS:
        tool = arguments.text("command", "command").strip()
        if tool not in _OPERATIONS:
            raise BadArguments("its command must be view, create, str_replace or insert")
    command = _OPERATIONS[tool](arguments)
    if arguments.left:
        raise BadArguments(f"it takes no {next(iter(arguments.left))[:40]!r} here")
    return command
