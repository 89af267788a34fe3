import pytest

from crossfix import repair
from crossfix.config import Layer, load_config
from crossfix.core.task import Task, UserTest
from crossfix.models import open_model
from crossfix.runs.folder import RunFolder
from crossfix.selection import Selection, rank
from tests.example import ISSUE
from tests.selection.pool import write_pool


@pytest.fixture
def select(repo, tmp_path):
    """Cross-tests a pool in this process. `referee` is a scripted server."""

    async def run(pool, preset="default", settings=None, *, tests=(), referee=None):
        values = {"model.base_url": referee.url, "model.patience": 0} if referee else {}
        layers = [Layer.setting("test", *item) for item in (values | (settings or {})).items()]
        config, out = load_config(preset, layers), tmp_path / f"run-{preset}"
        task = Task(issue=ISSUE, repo=repo, tests=[UserTest(command=test) for test in tests])
        sources = write_pool(tmp_path / f"pool-{preset}", pool)
        if referee:
            async with open_model(config.model, print) as model:
                record = await repair.select(task, config, out, sources, model=model)
        else:
            record = await repair.select(task, config, out, sources)
        assert record.status != "interrupted", record.reason
        selection = Selection.model_validate_json(RunFolder(out).selection.read_bytes())
        assert (record.status, record.winner) == (selection.status, selection.winner)
        assert next(iter(rank(out, config.selection)), None) == selection.winner
        return selection

    return run
