"""Where a patch changes each file: its hunks, and the functions that hold them."""

from dataclasses import dataclass
from functools import cached_property

from crossfix.languages.base import SourceTree
from crossfix.languages.spoil import Function, functions
from crossfix.workspace.changes import PLAIN, SYMLINK, Changes, File
from crossfix.workspace.hunks import Hunk, Lines, hunks_between, lines_of, splice

_COMMENT_MARKS = (b"# ", b"//", b"/*", b"* ", b"*/")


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
    def _old(self) -> Lines:
        return lines_of(self.before)

    @cached_property
    def _placed(self) -> dict[int, Hunk]:
        """Every hunk, by the line at which it begins in the new file, from 0."""
        placed, shift = {}, 0
        for hunk in hunks_between(self._old, lines_of(self.after.data if self.after else b"")):
            placed[hunk.start + shift] = hunk
            shift += len(hunk.lines) - (hunk.end - hunk.start)
        return placed

    @cached_property
    def hunks(self) -> dict[int, Hunk]:
        """Without those that change only comments and blank lines."""
        return {
            at: hunk for at, hunk in self._placed.items() if any(map(_is_code, self.text_of(hunk)))
        }

    @cached_property
    def functions(self) -> list[Function] | None:
        """All that it has. None if it is not code in a language with a grammar."""
        return None if self.file.mode == SYMLINK else functions(self.path, self.file.data)

    @cached_property
    def _holders(self) -> list[Function | None]:
        """For each changed line of code, the innermost function around it."""
        by_line = {line: function for function in self.functions or () for line in function.lines}
        holders = []
        for at, hunk in self.hunks.items() if self.after else ():
            lines = [line for line, text in enumerate(hunk.lines, at) if _is_code(text)]
            above, below = by_line.get(at - 1), by_line.get(at + len(hunk.lines))
            holders += [by_line.get(line) for line in lines] or [below if above is below else None]
        return holders

    @property
    def changed_functions(self) -> list[Function]:
        return list(dict.fromkeys(filter(None, self._holders)))

    @property
    def changed_outside_functions(self) -> bool:
        return None in self._holders or not self._holders

    def text_of(self, hunk: Hunk) -> Lines:
        return self._old[hunk.start : hunk.end] + hunk.lines

    def without(self, at: int) -> File:
        others = (hunk for line, hunk in self._placed.items() if line != at)
        return File(self.file.mode, splice(self._old, others))

    def place_of(self, at: int) -> str:
        last = at + len(self.hunks[at].lines)
        return f"{self.path}:{at + 1}" + (f"-{last}" if last > at + 1 else "")


def changed_files(tree: SourceTree, fix: Changes) -> list[ChangedFile]:
    return [ChangedFile(path, tree.read(path), file) for path, file in fix.items()]


def _is_code(line: bytes) -> bool:
    text = line.strip()
    return bool(text) and not (text + b" ").startswith(_COMMENT_MARKS)
