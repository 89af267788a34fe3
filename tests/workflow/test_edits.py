"""Edits carried into a working tree that has moved on, and onto a commit."""

import errno
from pathlib import Path

import pytest

from crossfix.delivery import Obstacle
from crossfix.delivery.branch import build_tree
from crossfix.delivery.undo import ApplyJournal
from crossfix.delivery.worktree import merge_with_present
from crossfix.workspace.changes import EXECUTABLE, PLAIN, SYMLINK, File
from crossfix.workspace.checkout import find_checkout
from crossfix.workspace.edits import Edit
from tests.example import write
from tests.workflow.checkouts import commit, files_of, git, state_of

TEXT = "a\nb\nc\nd\ne\n"
FIXED, MINE, BOTH = TEXT.replace("a", "A"), TEXT.replace("e", "E"), "A\nb\nc\nd\nE\n"


async def apply_edits(top, edits):
    with (journal := ApplyJournal(top)).locked():
        journal.apply(needed := await merge_with_present(top, edits), top / "run")
    return list(needed)


def edit(before, after, mode=PLAIN):
    old = None if before is None else File(PLAIN, before.encode())
    return Edit(old, None if after is None else File(mode, after.encode()))


async def test_an_edit_made_meanwhile_is_kept_even_on_a_context_line(tmp_path):
    write(tmp_path, {"é m.py": TEXT.replace("c", "C")})
    (tmp_path / "é m.py").chmod(0o600)
    assert await apply_edits(tmp_path, {"é m.py": edit(TEXT, FIXED)}) == ["é m.py"]
    assert files_of(tmp_path) == {"é m.py": "A\nb\nC\nd\ne\n"}
    assert (tmp_path / "é m.py").stat().st_mode & 0o777 == 0o600
    assert await apply_edits(tmp_path, {"é m.py": edit(TEXT, FIXED)}) == []


@pytest.mark.parametrize(
    ("present", "change"),
    [
        ({"m": TEXT.replace("a", "x")}, edit(TEXT, FIXED)),
        ({}, edit(TEXT, FIXED)),
        ({"m": MINE}, edit(TEXT, None)),
        ({"m": MINE}, edit(None, FIXED)),
        ({"m/mine": MINE}, edit(None, FIXED)),
        ({"m": "\0"}, edit(TEXT, FIXED)),
    ],
)
async def test_a_conflict_changes_nothing(present, change, tmp_path):
    write(tmp_path, present | {"a": TEXT})
    with pytest.raises(Obstacle, match="changes made to m "):
        await apply_edits(tmp_path, {"a": edit(TEXT, FIXED), "m": change})
    assert files_of(tmp_path) == present | {"a": TEXT}


async def test_files_folders_links_and_modes_change_places(tmp_path):
    write(tmp_path, {"file": TEXT, "folder/x": TEXT, "run": TEXT, "old/deep/x": TEXT})
    edits = {
        "file/x": edit(None, "new"),
        "file": edit(TEXT, None),
        "folder": edit(None, "run", SYMLINK),
        "folder/x": edit(TEXT, None),
        "run": edit(TEXT, TEXT, EXECUTABLE),
        "old/deep/x": edit(TEXT, None),
    }
    await apply_edits(tmp_path, edits)
    assert files_of(tmp_path) == {"file/x": "new", "folder": "-> run", "run": TEXT}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "folder", "run"]
    assert (tmp_path / "run").stat().st_mode & 0o100
    assert await apply_edits(tmp_path, edits) == []


async def test_nothing_is_written_through_a_link(tmp_path):
    write(tmp_path, {"outside/m": TEXT, "top/a": ""})
    (tmp_path / "top/src").symlink_to("../outside")
    with pytest.raises(Obstacle):
        await apply_edits(tmp_path / "top", {"src/m": edit(TEXT, FIXED)})
    assert files_of(tmp_path / "outside") == {"m": TEXT}


async def test_a_failure_half_way_is_undone(tmp_path, monkeypatch):
    write(tmp_path, {"a": TEXT, "b": TEXT})
    rename = Path.rename

    def failing(source, target):
        if target.name == "last":
            raise OSError(errno.ENOSPC, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", failing)
    edits = {"a": edit(TEXT, FIXED), "b": edit(TEXT, None), "new/last": edit(None, TEXT)}
    with pytest.raises(Obstacle, match="nothing was applied: No space"):
        await apply_edits(tmp_path, edits)
    assert files_of(tmp_path) == {"a": TEXT, "b": TEXT}
    assert not (tmp_path / "new").exists()


async def tree_with(folder, edits):
    before = state_of(folder)
    tree = await build_tree(await find_checkout(folder), git(folder, "rev-parse", "HEAD"), edits)
    assert state_of(folder) == before
    names = git(folder, "ls-tree", "-r", "-z", "--name-only", tree).split("\0")[:-1]
    return {name: git(folder, "cat-file", "blob", f"{tree}:{name}") + "\n" for name in names}


async def test_a_commit_holds_no_uncommitted_work(tmp_path):
    commit(tmp_path, {"é *.py": TEXT, "staged": TEXT, "gone": TEXT})
    write(tmp_path, {"é *.py": MINE, "staged": MINE, "untracked": MINE})
    git(tmp_path, "add", "staged")
    edits = {"é *.py": edit(MINE, BOTH), "gone": edit(TEXT, None), "gone/t": edit(None, TEXT)}
    assert await tree_with(tmp_path, edits) == {"é *.py": FIXED, "staged": TEXT, "gone/t": TEXT}


@pytest.mark.parametrize("path", ["m", "untracked"])
async def test_a_patch_to_uncommitted_lines_makes_no_commit(path, tmp_path):
    commit(tmp_path, {"m": TEXT})
    with pytest.raises(Obstacle, match=f"changes to {path} that are not in HEAD"):
        await tree_with(tmp_path, {path: edit(MINE, MINE.replace("E", "EE"))})


@pytest.mark.parametrize("dirty", [False, True])
@pytest.mark.parametrize("stored", ["\n", "\r\n"])
async def test_a_commit_keeps_the_stored_line_endings_under_autocrlf(stored, dirty, tmp_path):
    commit(tmp_path, {"m": TEXT.replace("\n", stored)})
    git(tmp_path, "config", "core.autocrlf", "true")
    texts = (MINE, BOTH) if dirty else (TEXT, FIXED)
    edits = {"m": edit(*(text.replace("\n", "\r\n") for text in texts)), "n": edit(None, "x\r\n")}
    assert await tree_with(tmp_path, edits) == {"m": FIXED.replace("\n", stored), "n": "x\n"}


async def test_a_commit_never_replaces_a_submodule(tmp_path):
    head = commit(tmp_path, {"m": TEXT})
    git(tmp_path, "update-index", "--add", "--cacheinfo", f"160000,{head},lib")
    git(tmp_path, "commit", "-qm", "Add a submodule")
    with pytest.raises(Obstacle, match="submodule lib"):
        await tree_with(tmp_path, {"lib/new": edit(None, TEXT)})
