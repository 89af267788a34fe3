from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import count

import pytest

from crossfix.config import Layer, load_config
from crossfix.core.task import Task
from crossfix.runs.folder import RunFolder
from crossfix.workspace import open_workspace


@pytest.fixture
def workspace(tmp_path):
    """Opens one on a repository. `settings` has dotted keys."""
    numbers = count()

    @asynccontextmanager
    async def open_one(repo, settings=None, *, overlays=True):
        layers = [Layer.setting("test", *item) for item in (settings or {}).items()]
        task, run = Task(issue="bug", repo=repo), RunFolder(tmp_path / f"run{next(numbers)}")
        async with open_workspace(task, load_config("default", layers), run, print) as ws:
            if not overlays:
                ws.backend = replace(ws.backend, overlays=False)
            yield ws

    return open_one
