import asyncio
import os
import shutil

import pytest

from crossfix.core import programs
from crossfix.core.errors import InfrastructureError
from tests import needs
from tests.sandboxes.rig import Rig, write


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


async def test_the_path_wins(tmp_path, monkeypatch):
    own = write(tmp_path / "bin/bwrap", "", 0o755)
    monkeypatch.setenv("PATH", str(own.parent))
    assert await programs.find("bwrap") == own


async def test_a_failed_fetch_says_what_to_do():
    with pytest.raises(InfrastructureError, match=r"could not be fetched.*put it on PATH"):
        await programs.find("no-such-program", spec="not a [valid spec")


@needs.heavy("conda-forge")
async def test_bubblewrap_is_fetched_once_and_runs(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bash").symlink_to(shutil.which("bash", path=os.defpath))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    first, second = await asyncio.gather(programs.find("bwrap"), programs.find("bwrap"))
    notes = []
    assert first == second == await programs.find("bwrap", notify=notes.append)
    assert first.is_relative_to(tmp_path / "cache")
    assert not notes
    assert await Rig(tmp_path).says("echo hello") == "hello\n"
