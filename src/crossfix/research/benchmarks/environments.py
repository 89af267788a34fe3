"""Where a record's commands run: its sandbox and its checkout, with the answers out of sight."""

import asyncio
import os
import shlex
import shutil
import sys
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from crossfix import sandboxes
from crossfix.config import Config
from crossfix.config.schema import SandboxConfig
from crossfix.core.errors import InputError
from crossfix.core.files import remove
from crossfix.core.git import GitError, git, split_paths
from crossfix.core.task import Task
from crossfix.research.benchmarks.predictions import as_bytes
from crossfix.research.benchmarks.records import TaskRecord
from crossfix.sandboxes import ENGINES, kind_of, open_backend
from crossfix.workspace.checkout import Checkout, find_checkout
from crossfix.workspace.ignored import is_dependency_folder

ACTIVATE_TESTBED = (
    '[ ! -d /opt/miniconda3/envs/testbed ] || [ "$CONDA_DEFAULT_ENV" = testbed ] '
    "|| . /opt/miniconda3/bin/activate testbed"
)
"""SWE-bench's images do this in root's `.bashrc`, and not every engine runs as root."""
MULTI_ANSWERS = ("fix.patch", "test.patch", "fix-run.sh", "test-run.sh", "run.sh", "prepare.sh")
"""In `/home`. For some repositories the scripts name the hidden tests, or hold them."""
_STEERS_GIT = ("config", "config.worktree", "hooks", "commondir", "objects/info/alternates")


def path_in_image(record: TaskRecord) -> str:
    default = f"/home/{record.repo}" if record.kind == "multi_swe_bench" else "/testbed"
    return record.workdir or default


def config_for(record: TaskRecord, config: Config, answers: Sequence[Path]) -> Config:
    """`answers` are the host's files and folders that hold hidden tests, or other runs."""
    if record.kind == "local":
        sandbox = _on_host(record, config.sandbox, answers)
    else:
        sandbox = _in_image(record, config.sandbox)
    project = config.project.model_copy(update={"setup": record.setup or config.project.setup})
    return config.model_copy(update={"sandbox": sandbox, "project": project})


def check(record: TaskRecord, config: Config, answers: Sequence[Path]) -> None:
    """Refuse at once what would otherwise fail task after task, or leak."""
    name, repo = record.instance_id, record.repo_path
    if repo:
        _check_local(record, repo, answers)
    sandbox = config_for(record, config, answers).sandbox
    if not repo and (kind := kind_of(sandbox)) not in ENGINES:
        raise InputError(
            f"{name} has no `repo_path`, so it runs in its image, which the sandbox {kind} "
            "cannot: choose docker, podman or apptainer"
        )
    open_backend(sandbox, Path(), Path(), print)  # Never entered: it checks the kind and program.


def _check_local(record: TaskRecord, repo: Path, answers: Sequence[Path]) -> None:
    name = record.instance_id
    if not repo.is_dir():
        raise InputError(f"{name}: its `repo_path`, {repo}, is not a folder")
    if record.venv and not (record.venv / "bin/python").exists():
        raise InputError(f"{name}: its `venv`, {record.venv}, has no bin/python")
    if not record.base_commit:
        require_outside(repo, answers)


def require_outside(repo: Path, answers: Sequence[Path]) -> None:
    """For a checkout that is taken as it stands, with every file in it."""
    if not (top := _top(repo)):
        raise InputError(f"{repo} is not in a git repository: run `git init` there")
    if inside := [path for path in answers if path.is_relative_to(top)]:
        raise InputError(
            f"{inside[0]} holds the answers, and the model could read it in {top}: "
            "put it outside the repository"
        )


def _top(repo: Path) -> Path | None:
    return next((folder for folder in (repo, *repo.parents) if (folder / ".git").exists()), None)


def _in_image(record: TaskRecord, sandbox: SandboxConfig) -> SandboxConfig:
    if record.kind == "multi_swe_bench":
        published = f"mswebench/{record.org}_m_{record.repo}:pr-{record.number}".lower()
        hidden = tuple(f"/home/{name}" for name in MULTI_ANSWERS)
    else:
        name = record.instance_id.lower().replace("__", "_1776_")
        published, hidden = f"swebench/sweb.eval.x86_64.{name}:latest", ()
    image = (sandbox.image or "{image}").replace("{image}", record.image or published)
    return sandbox.model_copy(
        update={
            "image": image.replace("{instance_id}", record.instance_id),
            "hide": (*sandbox.hide, *hidden),
            "activate": sandbox.activate or ACTIVATE_TESTBED,
        }
    )


def _on_host(record: TaskRecord, sandbox: SandboxConfig, answers: Sequence[Path]) -> SandboxConfig:
    hidden, changes = [*answers], dict[str, object]()
    if record.venv:
        # The caller's environment may hold a later release of the very project, fix included.
        callers = {Path(path) for path in (sys.prefix, os.environ.get("VIRTUAL_ENV")) if path}
        venvs = [path for path in sorted(callers) if (path / "pyvenv.cfg").exists()]
        hidden += [path for path in venvs if path.resolve() != record.venv]
        venv = shlex.quote(str(record.venv))
        steps = (f'export VIRTUAL_ENV={venv} PATH={venv}/bin:"$PATH"', sandbox.activate)
        changes["activate"] = "\n".join(filter(None, steps))
        changes["mounts"] = (*sandbox.mounts, record.venv)
    if record.repo_path and (top := _top(record.repo_path)):
        # The task's copy lies over these. If it would hold an answer, `require_outside` refuses.
        hidden = [path for path in hidden if not path.is_relative_to(top)]
    if not sandbox.image:
        changes["hide"] = (*sandbox.hide, *map(str, hidden))
        # An engine is asked for on behalf of the records that have images, and this has none.
        changes["kind"] = None if sandbox.kind in ENGINES else sandbox.kind
    return sandbox.model_copy(update=changes)


@asynccontextmanager
async def checked_out(
    record: TaskRecord, config: Config, scratch: Path, answers: Sequence[Path] = ()
) -> AsyncIterator[Task]:
    """`config` is the record's own. `scratch` is made if it is needed, and deleted."""
    try:
        await asyncio.to_thread(remove, scratch)
        if record.repo_path:
            yield await _local_task(record, record.repo_path, scratch.resolve(), answers)
        else:
            yield await _image_task(record, config, scratch.resolve())
    finally:
        await asyncio.to_thread(remove, scratch)


async def _image_task(record: TaskRecord, config: Config, scratch: Path) -> Task:
    await sandboxes.copy_out(config.sandbox, path_in_image(record), scratch)
    await asyncio.to_thread(disarm, scratch)
    if not (scratch / ".git").exists():
        await git("init", "--quiet", "--template=", cwd=scratch)
    return Task(issue=record.issue, repo=scratch, mounted_at=path_in_image(record))


async def _local_task(
    record: TaskRecord, repo: Path, scratch: Path, answers: Sequence[Path]
) -> Task:
    if record.base_commit:
        checkout = await find_checkout(repo)
        if commit := await _commit(checkout, record.base_commit):
            await _clone(checkout.top, commit, scratch)
            # At the repository's own path, where an editable install looks for it.
            place = str(checkout.top)
            return Task(issue=record.issue, repo=scratch / checkout.subfolder, mounted_at=place)
        await _require_unfixed(record, checkout.top)
    require_outside(repo, answers)
    return Task(issue=record.issue, repo=repo)


async def checkout_states(records: Iterable[TaskRecord]) -> dict[str, str]:
    """By task, a fingerprint of each checkout that is taken as it stands, and that is here."""
    places = {each.instance_id: (each.repo_path, each.base_commit) for each in records}
    states = {}
    for repo, commit in set(places.values()):
        with suppress(InputError):
            checkout = repo and await find_checkout(repo)
            if checkout and not (commit and await _commit(checkout, commit)):
                states[repo, commit] = await checkout.fingerprint()
    return {name: states[place] for name, place in places.items() if place in states}


async def _commit(checkout: Checkout, name: str) -> str:
    return await checkout.ask(
        "rev-parse", "--verify", "-q", "--end-of-options", f"{name}^{{commit}}"
    )


async def _require_unfixed(record: TaskRecord, repo: Path) -> None:
    """A release or an export lacks the commit, and will do unless it is a later one."""
    try:
        await git("apply", "--check", "--reverse", cwd=repo, stdin=as_bytes(record.patch))
    except GitError:
        return
    raise InputError(f"{repo} lacks the commit {record.base_commit}, and has the fix already")


async def _clone(repo: Path, commit: str, scratch: Path) -> None:
    scratch.mkdir(parents=True)
    clone = ("clone", "--quiet", "--shared", "--no-checkout", "--template=", repo, ".")
    await git(*clone, cwd=scratch, user_config=True)
    await git("checkout", "--quiet", "--detach", commit, cwd=scratch)
    # Of what git ignores, only dependencies: a build product would hold the later fix.
    ignored = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    for path in map(Path, split_paths(await git(*ignored, cwd=repo, user_config=True))):
        if is_dependency_folder(repo / path):
            await asyncio.to_thread(_borrow, repo, path, scratch)


def _borrow(repo: Path, path: Path, scratch: Path) -> None:
    target = scratch / path
    if os.path.lexists(target) or not target.resolve().is_relative_to(scratch.resolve()):
        return
    ours = (repo / path).stat()
    linkable = (ours.st_dev, ours.st_uid) == (scratch.stat().st_dev, os.getuid())
    copy = os.link if linkable else shutil.copy2
    shutil.copytree(repo / path, target, symlinks=True, copy_function=copy)
    # The commit may be older than the line that ignores the folder.
    (scratch / ".git/info").mkdir(exist_ok=True)
    with (scratch / ".git/info/exclude").open("a") as exclude:
        exclude.write(f"/{path}/\n")


def disarm(checkout: Path) -> None:
    """Leave nothing of an image's that the host's git would run, or follow out of the folder."""
    git_folders, pointers = [], []
    for parent, folders, files in os.walk(checkout):
        inside = ".git" in Path(parent).relative_to(checkout).parts
        for name in (*folders, *files):
            if (inside or name == ".git") and (path := Path(parent, name)).is_symlink():
                path.unlink()
            elif name == ".git" and name in files:
                pointers.append(path)
        if inside and "HEAD" in files:
            git_folders.append(Path(parent))
    for folder in git_folders:
        for name in _STEERS_GIT:
            if os.path.lexists(folder / name):
                remove(folder / name)
    for pointer in pointers:  # A submodule's `.git` names its folder inside the repository's.
        target = os.fsdecode(pointer.read_bytes()[:4096]).removeprefix("gitdir: ").rstrip("\n")
        if Path(os.path.realpath(pointer.parent / target)) not in git_folders:
            pointer.unlink()
