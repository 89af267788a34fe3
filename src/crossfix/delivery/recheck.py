"""A patch can need uncommitted work without touching its lines, by calling a new function, say,
and HEAD may have moved since the run. So its tests run once more on what the branch holds."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from crossfix.core.concurrency import gather
from crossfix.core.files import remove
from crossfix.core.git import git, join_paths, quote, split_paths
from crossfix.delivery import Obstacle
from crossfix.delivery.branch import BranchPlan
from crossfix.delivery.chosen import Chosen
from crossfix.repair.stored import stored_config
from crossfix.testing import Examiner, Judge, load_candidate, verdict
from crossfix.workspace import open_workspace
from crossfix.workspace.capture import MAX_FILE_BYTES, read_file
from crossfix.workspace.changes import Changes, File
from crossfix.workspace.checkout import Checkout
from crossfix.workspace.edits import Edit
from crossfix.workspace.patches import ABSENT, GITLINK, Git, files_at

_LFS_POINTER = b"version https://git-lfs"


async def recheck(
    plan: BranchPlan,
    tree: str,
    chosen: Chosen,
    edits: Mapping[str, Edit],
    notify: Callable[[str], None],
) -> None:
    """Uncommitted test files stay in place: a `--failing` test is often one of them. Those that
    were committed since the run are as the branch has them, to fit its source."""
    if chosen.doubt:
        return
    run, record = chosen.run, chosen.run.read()
    frozen = await _beside(plan.checkout, run.start)
    changes = await _from_start_to(plan.checkout, frozen, tree)
    if changes == {path: edit.after for path, edit in edits.items()}:
        return
    committed = await _differences(frozen, record.head, plan.head) if record.head else {}
    where = "on the present HEAD" if committed else "without your uncommitted changes"
    notify(f"Testing the patch again, {where}")
    config = stored_config(run, record)
    with run.locked():
        finished = not run.work.exists()
        try:
            async with open_workspace(chosen.task, config, run, notify) as workspace:
                candidate = await load_candidate(
                    workspace, chosen.name, run.candidate(chosen.name).path
                )
                held, examiner = await workspace.split(changes), Examiner(Judge(workspace))
                newer = {path: file for path, file in held.tests.items() if path in committed}
                tests = [
                    test.with_changes({**test.test_changes, **newer})
                    for test in (*candidate.suite.tests, *await examiner.given())
                ]
                set_aside = candidate.suite.set_aside
                verdicts = await gather(
                    verdict(examiner.judge, test, held.fix, set_aside) for test in tests
                )
        finally:
            if finished:
                remove(run.work)
    failed = [one.test.label for one in verdicts if one.failed]
    if failed and committed:
        raise Obstacle(
            f"HEAD has moved since the run, and on it the patch fails {failed[0]}: "
            "run `crossfix fix` again, or apply it without a branch"
        )
    if failed:
        raise Obstacle(
            f"the patch needs changes that are not in HEAD (without them it fails {failed[0]}), "
            "and a branch holds no uncommitted work: commit it first, or apply without a branch"
        )


async def _beside(checkout: Checkout, start: Path) -> Git:
    """The run's starting tree, in a repository that can also read the checkout's objects."""
    objects = await checkout.run("rev-parse", "--path-format=absolute", "--git-path", "objects")
    lent = {"GIT_DIR": str(start), "GIT_ALTERNATE_OBJECT_DIRECTORIES": quote(objects)}
    return partial(git, cwd=start, env=lent)


async def _differences(frozen: Git, old: str, new: str) -> dict[str, str]:
    """The paths that differ, each with its new mode."""
    records = split_paths(await frozen("diff-tree", "-r", "-z", "--no-renames", old, new))
    return {path: about.split()[1] for about, path in zip(records[::2], records[1::2], strict=True)}


async def _from_start_to(checkout: Checkout, frozen: Git, tree: str) -> Changes:
    """What turns the starting tree into a checkout of `tree`, but for submodules and LFS."""
    modes = await _differences(frozen, "HEAD", tree)
    submodules = tuple(f"{path}/" for path, mode in modes.items() if mode == GITLINK)
    paths = [path for path in modes if not f"{path}/".startswith(submodules)]
    with TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index", "GIT_LFS_SKIP_SMUDGE": "1"}
        await checkout.own_index("read-tree", tree, env=env)
        wanted = join_paths(path for path in paths if modes[path] != ABSENT)
        write = ("checkout-index", f"--prefix={folder}/tree/", "-z", "--stdin")
        await checkout.own_index(*write, stdin=wanted, env=env)
        files = {path: read_file(Path(folder, "tree"), path) for path in paths}
    files = {path: file for path, file in files.items() if not _is_large(file)}
    before = await files_at(frozen, "HEAD", [path for path, file in files.items() if file])
    return {path: file for path, file in files.items() if not file or file != before.get(path)}


def _is_large(file: File | None) -> bool:
    return bool(file and (file.data.startswith(_LFS_POINTER) or len(file.data) > MAX_FILE_BYTES))
