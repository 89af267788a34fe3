"""What a patch may do to the user's only copy.

It may edit uncommitted lines, since the bug may be there. It may not delete, revert or replace
them. `protect` is asked where a patch is captured, and again where one is applied.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from crossfix.workspace.changes import SYMLINK, File
from crossfix.workspace.edits import Edit
from crossfix.workspace.hunks import Hunk, Lines, hunks_between, line_by_line, lines_of, splice

MAX_LOST_WORDS = 60
"""Of one file's uncommitted lines. With more gone, or over half, it is replaced and not edited."""
MAX_SIMPLIFIED_LINES = 5
REPRODUCER = re.compile(r"(.*/)?(repro(duce[rd]?|duction)?|scratch)([_-][\w-]+|\d*)\.\w+")
THROWAWAY = re.compile(
    r"(bug|issue|poc|mre|mwe|demo|debug|example|try|te?mp|test)([_-][\w-]+|\d*)\.\w+"
)
"""Names that a model picks too. Its script can be so like the user's as to pass for an edit."""

DELETED = "deletes uncommitted work"
REPLACED = "replaces uncommitted work; add to it, keep wrong lines as a comment, or use a new file"
REVERTED = "reverts or removes uncommitted lines; if they are wrong, keep them as a comment"
REVIVED = "brings back a file that was taken out of the working tree"


def protect(
    edits: Mapping[str, Edit],
    committed: Mapping[str, File],
    moves: Mapping[str, Edit],
    *,
    tests: bool,
) -> tuple[dict[str, Edit], dict[str, str]]:
    """What may stand of the edits, and why the others were cut down or left out.

    `committed` has the files as HEAD has them, and `moves` what becomes of those that are moved.
    The user's uncommitted `tests` say what is wanted, so they may only be added to.
    """
    kept, reasons, moved_onto = {}, {}, set(moves.values())
    for path, edit in edits.items():
        old = _as_checked_out(committed.get(path), edit.before)
        if edit.before == old:
            after, why = edit.after, None
        elif edit.before is None:
            after, why = None, REVIVED
        elif old is None and REPRODUCER.fullmatch(path):
            after, why = edit.before, "the user's own file; keep yours in $SHARE"
        elif edit in moved_onto:
            after, why = edit.before, REPLACED
        elif edit.after is None:
            moved = moves.get(path)
            whole = moved and moved.after and not _replaces(old, edit.before, moved.after, tests)
            after, why = (None, None) if whole else (edit.before, DELETED)
        else:
            alone = len(edits) == 1
            add_only = tests or bool(not old and not alone and THROWAWAY.fullmatch(path))
            after, why = _allowed(old, edit.before, edit.after, add_only, alone=alone)
        if after != edit.before:
            kept[path] = Edit(edit.before, after)
        if why:
            reasons[path] = why if after == edit.before else f"only the part that {why}"
    return kept, reasons


def _as_checked_out(old: File | None, present: File | None) -> File | None:
    if old and present and b"\r\n" in present.data and b"\r\n" not in old.data:
        return replace(old, data=old.data.replace(b"\n", b"\r\n"))
    return old


def _allowed(
    old: File | None, before: File, after: File, add_only: bool, *, alone: bool
) -> tuple[File, str | None]:
    allowed = after
    if before.data != after.data and _is_text(before, after):
        start, end = lines_of(before.data), lines_of(after.data)
        base = lines_of(old.data) if old else []
        own, made = _uncommitted(base, start), hunks_between(start, end)
        whole_fix = alone and not add_only and len(made) == 1
        touched = set(range(made[0].start, made[0].end))
        if old and whole_fix and len(touched) <= 1 and touched <= own:
            return after, None  # That line is the bug.
        if whole_fix and _simplifies(made[0], own, start):
            return after, None
        if old:
            end = lines_of(_unrevert(base, start, end))
        if not whole_fix:
            end = lines_of(_undelete(own, start, end))
        allowed = replace(after, data=b"".join(end))
    if old and after.mode == old.mode != before.mode and _is_text(before, after):
        allowed = replace(allowed, mode=before.mode)
    if _replaces(old, before, allowed, add_only):
        return before, REPLACED
    return allowed, None if allowed == after else REVERTED


def _simplifies(hunk: Hunk, own: set[int], start: Lines) -> bool:
    """Whether it puts a few lines in the midst of the user's new code into fewer of their words."""
    within = own.issuperset(range(hunk.start - 1, hunk.end + 1))
    few = hunk.end - hunk.start <= MAX_SIMPLIFIED_LINES
    return (
        within
        and few
        and bool(_written(hunk.lines))
        and _alike(start[hunk.start : hunk.end], hunk.lines)
    )


def _unrevert(base: Lines, start: Lines, end: Lines) -> bytes:
    """`end`, with the user's edits put back where it has the committed lines again."""
    made = line_by_line(hunks_between(base, end))
    gone, new = Counter(start) - Counter(end), Counter(end) - Counter(start)
    users = line_by_line(hunks_between(base, start))
    undone = [
        hunk
        for hunk in users
        # Two diffs may place one insertion differently, so the lines must really be gone.
        if Counter(_written(hunk.lines)) <= gone
        and Counter(_written(base[hunk.start : hunk.end])) <= new
        and _written(hunk.lines + base[hunk.start : hunk.end])
        and not any(_may_rewrite(other, hunk) for other in made)
    ]
    if len(undone) < len(users):
        # The rest of the user's work is there, so a line that changed back was meant to.
        undone = [hunk for hunk in undone if not len(hunk.lines) == hunk.end - hunk.start == 1]
    return splice(base, undone + made)


def _may_rewrite(made: Hunk, users: Hunk) -> bool:
    grows = len(made.lines) > made.end - made.start
    touches = made.start <= users.end and users.start <= made.end
    return made.overlaps(users) or (grows and touches and _alike(made.lines, users.lines))


def _undelete(own: set[int], start: Lines, end: Lines) -> bytes:
    """`end`, with the uncommitted lines that it merely drops."""
    made = hunks_between(start, end)
    added = [line for hunk in made for line in hunk.lines]

    def drops(hunk: Hunk) -> bool:
        lines = _written(start[at] for at in range(hunk.start, hunk.end) if at in own)
        # One line may go with an edit elsewhere in the file, as an import does with its last use.
        return not hunk.lines and len(lines) > bool(added) and not _alike(added, lines)

    return splice(start, [hunk for hunk in made if not drops(hunk)])


def _replaces(old: File | None, before: File, after: File, add_only: bool) -> bool:
    if before.data in (after.data, old and old.data):
        return False
    if not _is_text(before, after):
        return True
    start = lines_of(before.data)
    own = _uncommitted(lines_of(old.data) if old else [], start)
    end = lines_of(after.data)
    written = {line.strip() for line in _written(start)}
    if len(written) > 2 and written.isdisjoint(map(bytes.strip, end)):
        return True
    made = hunks_between(start, end)
    removed = _words(start[at] for hunk in made for at in range(hunk.start, hunk.end) if at in own)
    lost = (removed - _words(line for hunk in made for line in hunk.lines)).total()
    half = _words(start[at] for at in own).total() / 2
    return lost > (0 if add_only else min(half, MAX_LOST_WORDS))


def _uncommitted(base: Lines, start: Lines) -> set[int]:
    return {at for hunk in hunks_between(start, base) for at in range(hunk.start, hunk.end)}


def _is_text(*files: File) -> bool:
    return not any(file.is_binary or file.mode == SYMLINK for file in files)


def _written(lines: Iterable[bytes]) -> Lines:
    return [line for line in lines if line.strip()]


def _words(lines: Iterable[bytes]) -> Counter[bytes]:
    return Counter(
        word for line in lines for word in re.findall(rb"[\w\x80-\xff]+", line) or line.split()
    )


def _alike(new: Lines, old: Lines) -> bool:
    """Whether `new` has at least half of the words of `old`."""
    words = _words(old)
    return (words - _words(new)).total() * 2 <= words.total()
