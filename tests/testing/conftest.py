import pytest

from tests.example import make_repo
from tests.testing.calc import ISSUE, PROJECT

FEW_TRIES = {
    "agent.limits.refusals": 1,
    "agent.limits.visits": 1,
    "agent.phases.localize.suspects_seconds": 0,
    "selection.referee.enabled": False,
}


@pytest.fixture
def attempt(fix, tmp_path):
    """Runs one candidate's steps, or several by number, on a project. Returns the run's folder."""

    async def run(steps, files=PROJECT, settings=None, issue=ISSUE, **options):
        repo = make_repo(tmp_path / "project", files)
        script = steps if 1 in steps else {1: steps}
        settings = FEW_TRIES | {"k": len(script)} | (settings or {})
        return await fix(script, settings, repo=repo, issue=issue, **options)

    return run


@pytest.fixture
def told(server):
    return lambda: "\n".join(call.last for call in server.of(1))
