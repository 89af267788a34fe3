"""The tree of HEAD with the patch, and with nothing else from the working tree."""

import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from crossfix.delivery.checkout import FOLDER, UserRepo
from crossfix.delivery.merge import Conflict, Edit, carry_over
from crossfix.delivery.options import Obstacle
from crossfix.workspace.changes import SYMLINK, File
from crossfix.workspace.patches import GITLINK


async def build_tree(checkout: UserRepo, head: str, edits: Mapping[str, Edit]) -> str:
    """`head` with the edits, which were made to a working tree that may have differed from it."""
    await _check_nothing_in_the_way(checkout, head, edits)
    committed = await checkout.files_at(head, edits)
    lines, conflicts, deleted = [], [], f"0 {'0' * len(head)}"
    for path, edit in edits.items():
        try:
            merged = await _merged(checkout, path, edit, committed.get(path))
            lines.append(f"{await _stored(checkout, merged) if merged else deleted}\t{path}\0")
        except Conflict:
            conflicts.append(path)
    if conflicts:
        raise Obstacle(
            f"the patch builds on changes to {', '.join(conflicts)} that are not in HEAD, and a "
            "branch holds no uncommitted work: commit them first, or apply it without a branch"
        )
    # Deletions first: a folder may take a file's place.
    stdin = os.fsencode("".join(sorted(lines)))
    with TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
        await checkout.own_index("read-tree", head, env=env)
        await checkout.own_index("update-index", "-z", "--index-info", stdin=stdin, env=env)
        tree = await checkout.own_index("write-tree", env=env)
    if tree == await checkout.run("rev-parse", f"{head}^{{tree}}"):
        raise Obstacle("HEAD has this change already")
    return tree


async def _check_nothing_in_the_way(
    checkout: UserRepo, head: str, edits: Mapping[str, Edit]
) -> None:
    """Git would silently replace a submodule, a file or a folder to make room for a new path."""
    folders = {str(folder) for path in edits for folder in Path(path).parents[:-1]}
    written = [path for path, edit in edits.items() if edit.after]
    entries = await checkout.entries(head, folders) | await checkout.entries(
        head, written, recurse=True
    )
    for path, (mode, _) in entries.items():
        if mode == GITLINK:
            raise Obstacle(f"the patch changes the submodule {path}: apply it without a branch")
        if mode != FOLDER and path not in edits:
            raise Obstacle(f"the patch cannot go on HEAD without replacing {path}")


async def _merged(checkout: UserRepo, path: str, edit: Edit, committed: File | None) -> File | None:
    if committed is None or edit.before is None or committed.data != edit.before.data:
        crlf = committed is not None and b"\r\n" in committed.data
        before = await _as_committed(checkout, path, edit.before, crlf)
        edit = Edit(before, await _as_committed(checkout, path, edit.after, crlf))
    return await carry_over(edit, committed)


async def _stored(checkout: UserRepo, file: File) -> str:
    blob = await checkout.run("hash-object", "-w", "--no-filters", "--stdin", stdin=file.data)
    return f"{file.mode} {blob}"


async def _as_committed(
    checkout: UserRepo, path: str, file: File | None, crlf: bool
) -> File | None:
    """A working-tree file after the user's line-ending rules and filters, as `git add` has it.
    That leaves the endings alone in a file that was committed with CRLF."""
    if file is None or file.mode == SYMLINK:
        return file
    settings = ["-c", "core.safecrlf=false", *(["-c", "core.autocrlf=false"] if crlf else [])]
    blob = await checkout.run(
        *settings, "hash-object", "-w", f"--path={path}", "--stdin", stdin=file.data
    )
    return File(file.mode, await checkout.raw("cat-file", "blob", blob))
