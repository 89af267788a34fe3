"""A real sandbox with the tracers in it."""

import shutil
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from crossfix import tracing
from crossfix.config import Layer, load_config
from crossfix.core.task import Task
from crossfix.runs.folder import RunFolder
from crossfix.workspace import open_workspace
from tests.example import make_repo

PROGRAMS = Path(__file__).parent / "programs"
PYTHON_ON_PATH = {
    "sandbox.mounts": [sys.prefix, sys.base_prefix],
    "sandbox.activate": f'PATH={Path(sys.executable).parent}:"$PATH"',
}
"""The interpreter that runs these tests, and so has pytest."""


@dataclass
class Traced:
    exit_code: int
    output: str
    seconds: float

    @property
    def printed(self):
        """What the command itself wrote."""
        lines = self.output.partition("\n== ")[0].splitlines()
        return [line for line in lines if not line.startswith("Picked up JAVA_TOOL_OPTIONS")]

    @property
    def report(self):
        return self.output.partition("\n== ")[2]

    def rows(self, *parts):
        return [row for row in self.report.splitlines() if all(part in row for part in parts)]


def repository(folder, *programs, files={}):
    for program in programs:
        shutil.copytree(PROGRAMS / program, folder, dirs_exist_ok=True)
    return make_repo(folder, files)


def workspace(repo, scratch, settings={}, issue=""):
    config = load_config(layers=[Layer.setting("test", *item) for item in settings.items()])
    return open_workspace(Task(issue=issue, repo=repo), config, RunFolder(scratch), print)


@asynccontextmanager
async def sandbox(repo, scratch, settings={}):
    """Yields a function that runs a command line."""
    async with workspace(repo, scratch, settings) as ws:
        readonly = tracing.provision()
        async with ws.throwaway({}, readonly=readonly, tools=tracing.TOOLS) as session:

            async def run(command):
                result = await session.run(command, 300)
                return Traced(result.exit_code, result.output.decode(), result.seconds)

            yield run
