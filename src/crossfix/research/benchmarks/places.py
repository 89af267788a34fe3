"""Where a task's commands run, and what is kept out of their sight."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from crossfix.config import Config
from crossfix.config.sandbox import SandboxConfig
from crossfix.core.errors import InputError
from crossfix.research.benchmarks.records import TaskRecord
from crossfix.sandboxes import ENGINES, kind_of, open_backend

ACTIVATE_TESTBED = (
    '[ ! -d /opt/miniconda3/envs/testbed ] || [ "$CONDA_DEFAULT_ENV" = testbed ] '
    "|| . /opt/miniconda3/bin/activate testbed"
)
"""SWE-bench's images do this in root's `.bashrc`, and not every engine runs as root."""
MULTI_ANSWERS = ("fix.patch", "test.patch", "fix-run.sh", "test-run.sh", "run.sh", "prepare.sh")
"""In `/home`. For some repositories the scripts name the hidden tests, or hold them."""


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
