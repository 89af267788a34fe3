"""A candidate's diffs as whole files, before and after, so that they can be merged."""

from pathlib import Path
from tempfile import TemporaryDirectory

from crossfix.delivery.checkout import UserRepo
from crossfix.delivery.chosen import Chosen
from crossfix.delivery.merge import Edit
from crossfix.delivery.options import Obstacle
from crossfix.workspace.changes import File
from crossfix.workspace.patches import PatchStore


async def read_edits(chosen: Chosen) -> dict[str, Edit]:
    start = chosen.run.start
    if not start.is_dir():
        raise Obstacle("this run did not keep its starting tree: use `git apply` on its patch.diff")
    after: dict[str, File | None] = {}
    with TemporaryDirectory() as scratch:
        for diff in chosen.diffs:
            after |= await PatchStore(start, Path(scratch)).read(diff)
    before = await UserRepo(start, {"GIT_DIR": str(start)}).files_at("HEAD", after)
    return {path: Edit(before.get(path), file) for path, file in after.items()}
