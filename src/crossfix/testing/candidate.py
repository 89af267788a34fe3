"""A patch and its author's tests, as the selector sees them. It has no field for hidden tests."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from crossfix.core.errors import InputError
from crossfix.runs.folder import CandidateFolder
from crossfix.testing.suite import Suite, build_suite, scripts_in
from crossfix.workspace import Workspace
from crossfix.workspace.capture import MAX_PATCH_BYTES
from crossfix.workspace.changes import Changes, PatchError, digest
from crossfix.workspace.share import read_share


@dataclass(frozen=True)
class Candidate:
    """One entry in a selection, from this run or from anywhere."""

    name: str
    patch: bytes
    """The fix alone, as git writes it."""
    fix: Changes | None
    """None if the patch does not apply; `problem` says why."""
    digest: str
    suite: Suite
    problem: str | None = None


def read_diff(path: Path) -> bytes:
    if not path.is_file():
        return b""
    if path.stat().st_size > 2 * MAX_PATCH_BYTES:
        raise InputError(f"{path} is larger than {2 * MAX_PATCH_BYTES // 2**20} MiB, the limit")
    return path.read_bytes()


async def load_candidate(workspace: Workspace, name: str, source: Path) -> Candidate:
    """From a candidate's folder or a bare patch. Test changes in the patch join its tests."""
    folder = CandidateFolder(source)
    patch = read_diff(folder.patch if source.is_dir() else source)
    share = await asyncio.to_thread(read_share, folder.share)
    test_changes: Changes = {}
    try:
        test_changes = await workspace.read_patch(read_diff(folder.tests_diff))
        proposal = await workspace.split(await workspace.read_patch(patch), scripts_in(share))
    except PatchError as error:
        suite = build_suite(name, share, test_changes)
        return Candidate(name, patch, None, "", suite, f"does not apply: {error}")
    suite = build_suite(name, share, {**test_changes, **proposal.tests})
    return Candidate(
        name, await workspace.diff(proposal.fix), proposal.fix, digest(proposal.fix), suite
    )
