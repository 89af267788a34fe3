"""Small projects, in memory or in a real sandbox."""

import os
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from xml.etree import ElementTree

import pytest

from crossfix.config import Layer, load_config
from crossfix.core.listing import Listing
from crossfix.core.task import Task
from crossfix.languages import CASE_REPORTING, find_runners, read_cases
from crossfix.languages.base import SourceTree
from crossfix.runs.folder import RunFolder
from crossfix.workspace import open_workspace
from crossfix.workspace.changes import PLAIN, File
from tests import needs
from tests.example import make_repo

TOOLS = Path(os.environ.get("CI_TOOLS") or Path.home() / ".cache/crossfix-ci")


def installed(*names):
    """Skips unless the scripts in .ci/setup have put these in place."""
    missing = [name for name in names if not (TOOLS / name).is_dir()]
    return pytest.mark.skipif(bool(missing) and not needs.ALL, reason=f"needs {', '.join(missing)}")


def tree_of(files, subfolder=""):
    return SourceTree(Listing(files), lambda path: files.get(path, "").encode(), subfolder)


@dataclass
class Ran:
    code: int
    output: str
    cases: dict


@dataclass
class Project:
    workspace: object
    reports: object

    @property
    def runners(self):
        return find_runners(self.workspace.source)

    async def run(self, script, changes={}):
        folder = next(self.reports)
        folder.mkdir()
        files = {path: File(PLAIN, text.encode()) for path, text in changes.items()}
        async with self.workspace.throwaway(files, writable={"JUNIT_DIR": folder}) as session:
            result = await session.run(script, 500)
        output, cases = result.output.decode(), {}
        for path in filter(Path.is_file, folder.rglob("*")):
            if path.suffix != ".xml":
                cases |= read_cases(path.read_text(errors="replace"))
                continue
            for case in ElementTree.parse(path).iter("testcase"):
                tags = {child.tag for child in case}
                outcome = (
                    "fail"
                    if tags & {"failure", "error"}
                    else "skip"
                    if "skipped" in tags
                    else "pass"
                )
                cases[f"{case.get('classname')}::{case.get('name')}"] = outcome
        return Ran(result.exit_code, output, cases | read_cases(output))

    async def test(self, *files, changes={}):
        """With the one runner that is found, set up twice as in a real run."""
        (runner,) = self.runners
        return await self.script(runner.command(files or runner.files), changes)

    async def script(self, command, changes={}):
        """As a user's or a model's test is run."""
        return await self.run(f"{CASE_REPORTING}\n{command}", changes)


@asynccontextmanager
async def project(tmp_path, files, *, programs=(), mounts=(), prepare=None, subfolder=""):
    repo = make_repo(tmp_path / "repo", files)
    with pytest.MonkeyPatch.context() as patch:
        for folder in (Path(sys.executable).parent, *programs):
            patch.setenv("PATH", str(folder), prepend=os.pathsep)
        if prepare:
            prepare(repo)
        layers = [Layer.setting("test", "sandbox.mounts", [str(folder) for folder in mounts])]
        task, config = Task(issue="bug", repo=repo / subfolder), load_config("default", layers)
        async with open_workspace(task, config, RunFolder(tmp_path / "run"), print) as workspace:
            await workspace.ready()
            yield Project(workspace, (tmp_path / f"reports{number}" for number in count()))
