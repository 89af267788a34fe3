"""Where a patch changes each file: its hunks, and the functions that hold them."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from os.path import commonprefix

from crossfix.languages.base import SourceTree
from crossfix.languages.spoil import Function, functions
from crossfix.workspace.changes import PLAIN, SYMLINK, Changes, File

_COMMENT_MARKS = (b"# ", b"//", b"/*", b"* ", b"*/")


@dataclass(frozen=True)
class Hunk:
    old: range
    new: range
    """Lines, from 0. Either may be empty."""


@dataclass(frozen=True)
class ChangedFile:
    path: str
    before: bytes
    after: File | None

    @property
    def file(self) -> File:
        """As the patch leaves it; if that is deleted, as it was."""
        return self.after or File(PLAIN, self.before)

    @cached_property
    def old_lines(self) -> list[bytes]:
        return self.before.splitlines(keepends=True)

    @cached_property
    def new_lines(self) -> list[bytes]:
        return self.after.data.splitlines(keepends=True) if self.after else []

    @cached_property
    def hunks(self) -> list[Hunk]:
        """Without those that change only comments and blank lines."""
        old, new = self.old_lines, self.new_lines
        head = len(commonprefix([old, new]))
        tail = len(commonprefix([old[head:][::-1], new[head:][::-1]]))
        matcher = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
        hunks = (
            Hunk(range(head + a, head + b), range(head + c, head + d))
            for tag, a, b, c, d in matcher.get_opcodes()
            if tag != "equal"
        )
        return [hunk for hunk in hunks if any(map(_is_code, self.text_of(hunk)))]

    @cached_property
    def functions(self) -> list[Function] | None:
        """All that it has. None if it is not code in a language with a grammar."""
        return None if self.file.mode == SYMLINK else functions(self.path, self.file.data)

    @cached_property
    def _holders(self) -> list[Function | None]:
        """For each changed line of code, the innermost function around it."""
        by_line = {line: function for function in self.functions or () for line in function.lines}
        holders = []
        for hunk in self.hunks if self.after else ():
            lines = [line for line in hunk.new if _is_code(self.new_lines[line])]
            above, below = by_line.get(hunk.new.start - 1), by_line.get(hunk.new.stop)
            holders += [by_line.get(line) for line in lines] or [below if above is below else None]
        return holders

    @property
    def changed_functions(self) -> list[Function]:
        return list(dict.fromkeys(filter(None, self._holders)))

    @property
    def changed_outside_functions(self) -> bool:
        return None in self._holders or not self._holders

    def text_of(self, hunk: Hunk) -> list[bytes]:
        return [*(self.old_lines[n] for n in hunk.old), *(self.new_lines[n] for n in hunk.new)]

    def without(self, hunk: Hunk) -> File:
        lines = [*self.new_lines]
        lines[hunk.new.start : hunk.new.stop] = self.old_lines[hunk.old.start : hunk.old.stop]
        return File(self.file.mode, b"".join(lines))

    def place_of(self, hunk: Hunk) -> str:
        first, last = hunk.new.start + 1, hunk.new.stop
        return f"{self.path}:{first}" + (f"-{last}" if last > first else "")


def changed_files(tree: SourceTree, fix: Changes) -> list[ChangedFile]:
    return [ChangedFile(path, tree.read(path), file) for path, file in fix.items()]


def _is_code(line: bytes) -> bool:
    text = line.strip()
    return bool(text) and not (text + b" ").startswith(_COMMENT_MARKS)
