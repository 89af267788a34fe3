"""Looking at history is not an edit.

A fix may well restore an old line, so the bytes alone cannot tell the two apart. A hook in the
sandbox's repository notes what git itself wrote, and only what was done to a file after that
counts. A command can defeat the hook; `uncommitted` protects the user's work without it.
"""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from crossfix.core.files import read_beneath
from crossfix.core.git import GitError, git, split_paths
from crossfix.runs.folder import RunFolder
from crossfix.workspace.changes import SYMLINK, File
from crossfix.workspace.edits import Conflict, Edit
from crossfix.workspace.hunks import hunks_between, line_by_line, lines_of, splice
from crossfix.workspace.patches import ABSENT, GITLINK

MAX_BYTES = 256 * 2**20
HOOKS = ("post-checkout", "post-index-change")
HOOK = r"""#!/bin/sh
# Keeps a copy of the index whenever git has written to the working tree.
case "$0 $1" in *post-index-change\ 0) exit 0 ;; esac
given() { tr '\0' '\n' <"/proc/$PPID/cmdline" | grep -Eqx -- "$1"; }
{
    given 'stash|commit' && exit 0
    folder=$(git rev-parse --absolute-git-dir)
    export GIT_INDEX_FILE="$folder/checked-out"
    cp "$folder/index" "$GIT_INDEX_FILE"
    # Neither what `restore` wrote nor a conflict's markers are in the index.
    given restore && given '-s.*|--source.*' && git add -A
    if given revert; then
        git diff --name-only --diff-filter=U -z | git update-index -z --add --remove --stdin
        cp "$GIT_INDEX_FILE" "$folder/reverted"
    fi
} >/dev/null 2>&1
exit 0
"""

Entry = tuple[str, str]
"""A mode and a blob's id."""


def install_hooks(repository: Path) -> None:
    (repository / "hooks").mkdir(exist_ok=True)
    for name in HOOKS:
        (repository / "hooks" / name).write_text(HOOK)
        (repository / "hooks" / name).chmod(0o755)


async def without_history(
    edits: Mapping[str, Edit], root: Path, run: RunFolder
) -> tuple[dict[str, Edit], dict[str, str]]:
    """The edits as if they had been made to the starting tree, and why some are left out."""
    noted = await _noted("checked-out", root, run) if edits else {}
    if not noted.keys() & edits.keys():
        return dict(edits), {}
    own = partial(git, cwd=run.start, env={"GIT_DIR": str(run.start)})
    log = ("-c", "log.showRoot=false", "log", "--raw", "--no-abbrev", "-z", "--no-renames", "-m")
    past = defaultdict[str, set[Entry]](set)
    for path, old, new in _records(await own(*log, "--format=", "HEAD", "--")):
        past[path] |= {old, new}
    reverted = await _noted("reverted", root, run)
    start = (await own("rev-parse", "--short", "HEAD")).decode().strip()
    why = f"an old version from git; to edit this file, first `git checkout {start} -- FILE`"
    kept, left_out = dict(edits), {}
    for path in noted.keys() & edits.keys():
        entry, edit = noted[path], edits[path]
        if entry not in past[path] and entry != reverted.get(path):
            continue  # The model staged or committed it.
        try:
            after = _carry(await _old_file(entry, root, run), edit)
        except Conflict:
            after = edit.before
        if after == edit.before:
            del kept[path]
            left_out[path] = why
        elif after != edit.after:
            kept[path] = Edit(edit.before, after)
            left_out[path] = "only the old lines that git put there; later edits are kept"
    return kept, left_out


async def _noted(name: str, root: Path, run: RunFolder) -> dict[str, Entry]:
    """Where that copy of the index differs from the starting tree."""
    if not (index := read_beneath(root, f".git/{name}", MAX_BYTES)):
        return {}
    with TemporaryDirectory(dir=run.work) as folder, suppress(GitError):
        Path(folder, "index").write_bytes(index)
        env = {"GIT_DIR": str(run.start), "GIT_INDEX_FILE": f"{folder}/index"}
        compare = ("diff-index", "--cached", "--raw", "-z", "--no-renames", "HEAD")
        records = _records(await git(*compare, cwd=run.start, env=env))
        return {path: new for path, _, new in records if new[0] != GITLINK}
    return {}


def _records(raw: bytes) -> list[tuple[str, Entry, Entry]]:
    fields = split_paths(raw)
    about = (summary.strip().removeprefix(":").split() for summary in fields[::2])
    return [
        (path, (old_mode, old), (new_mode, new))
        for (old_mode, new_mode, old, new, _), path in zip(about, fields[1::2], strict=True)
    ]


async def _old_file(entry: Entry, root: Path, run: RunFolder) -> File | None:
    mode, blob = entry
    if mode == ABSENT:
        return None
    with suppress(GitError):
        env = {"GIT_DIR": str(run.start)}
        return File(mode, await git("cat-file", "blob", blob, cwd=run.start, env=env))
    # A revert merges, and so makes a blob that only the sandbox has.
    loose = read_beneath(root, f".git/objects/{blob[:2]}/{blob[2:]}", MAX_BYTES) or b"none"
    try:
        return File(mode, zlib.decompressobj().decompress(loose, MAX_BYTES).partition(b"\0")[2])
    except zlib.error:
        raise Conflict from None


def _carry(old: File | None, edit: Edit) -> File | None:
    """The starting tree's file, with what was done to `old`."""
    before, after = edit.before, edit.after
    if after == old:
        return before
    if after is None or (old is None and before and _shares_lines(before, after)):
        return after
    if old is None or before is None or SYMLINK in (old.mode, before.mode, after.mode):
        raise Conflict
    if _distance(before, after) <= _distance(old, after):
        return after  # Git moved only the index, or the file was put back by hand.
    mode = before.mode if after.mode == old.mode else after.mode
    base, end = old.data, after.data
    if b"\r\n" in before.data and b"\r\n" not in base:
        base, end = (re.sub(rb"\r?\n", b"\r\n", data) for data in (base, end))
    for pieces in (lines_of, _tokens):
        made = line_by_line(hunks_between(pieces(base), pieces(end)))
        since = line_by_line(hunks_between(pieces(base), pieces(before.data)))
        since = [hunk for hunk in since if hunk not in made]
        if not any(one.overlaps(other) for one in made for other in since):
            return File(mode, splice(pieces(base), since + made, whole_lines=pieces is lines_of))
    raise Conflict


def _shares_lines(one: File, other: File) -> bool:
    return not set(lines_of(one.data)).isdisjoint(lines_of(other.data))


def _tokens(data: bytes) -> list[bytes]:
    return re.findall(rb"(?s)[\w\x80-\xff]+|[ \t]+|.", data)


def _distance(one: File, other: File) -> tuple[int, int]:
    """The tokens that only one has, and, since lines may merely have moved, the hunks."""
    counts = Counter(_tokens(one.data))
    counts.subtract(_tokens(other.data))
    hunks = hunks_between(lines_of(one.data), lines_of(other.data))
    return sum(map(abs, counts.values())), len(hunks)
