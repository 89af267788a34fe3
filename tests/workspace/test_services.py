"""`project.services`, with real Redis."""

import asyncio
import socket

import pytest

from crossfix.core.errors import InputError, SandboxError
from crossfix.workspace.changes import PLAIN, File
from tests import needs
from tests.example import FILES, RIGHT, make_repo, repair
from tests.workspace.inside import attempt, says

pytestmark = needs.program("redis-server", "redis-cli")
SHARED = [{"sandbox.network": True}, {"sandbox.kind": "none"}]
NETWORKS = pytest.mark.parametrize("network", [{}, *SHARED], ids=["own", "shared", "none"])


@pytest.fixture
def port(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def service(port, command="redis-server --bind 127.0.0.1 --port {}"):
    return {"project.services": [{"command": command.format(port), "port": port}]}


@NETWORKS
@pytest.mark.parametrize("options", ["", " --daemonize yes --pidfile ''"])
async def test_each_sandbox_has_a_server_of_its_own(workspace, repo, port, network, options):
    slow = service(port, "sleep 0.2; redis-server --bind 127.0.0.1 --port {}" + options)
    count = f"redis-cli -p {port} incr n; sleep 0.2; redis-cli -p {port} incr n"
    async with workspace(repo, slow | network) as ws:
        assert await asyncio.gather(says(ws, count), says(ws, count)) == ["1\n2\n"] * 2


@NETWORKS
async def test_it_comes_back_after_a_time_out_or_a_shutdown(workspace, repo, port, network):
    cli = f"redis-cli -p {port}"
    async with workspace(repo, service(port) | network) as ws, ws.session(await ws.tree("a")) as s:
        assert (await s.run("sleep 60", 0.1)).exit_code is None
        assert (await s.run(f"{cli} ping", 60)).output == b"PONG\n"
        stopped = await s.run(f"{cli} shutdown nosave; {cli} ping", 60)
        assert b"stopped while a command ran" in stopped.output
        assert (await s.run(f"{cli} ping", 60)).output == b"PONG\n"


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("redis-server --no-such-option {}", r"(?s)exited with 1: .*Bad directive"),
        ("echo warming up; sleep 60", r"did not answer on port \d+: warming up"),
    ],
)
async def test_one_that_cannot_start_stops_the_run_before_any_call(
    fix, server, port, command, said
):
    with pytest.raises(InputError, match=said):
        await fix({"*": repair()}, service(port, command) | {"sandbox.start_timeout": 2})
    assert server.calls == []


async def test_one_that_dies_is_no_failing_test(workspace, repo, port):
    async with workspace(repo, service(port)) as ws:
        with pytest.raises(SandboxError, match=r"(?s)stopped while a command ran.*ready to exit"):
            await attempt(ws, f"redis-cli -p {port} shutdown nosave; redis-cli -p {port} ping")


async def test_a_patch_that_breaks_the_projects_own_server_fails(workspace, tmp_path, port):
    repo = make_repo(tmp_path / "r", {"serve.sh": f"exec redis-server --port {port}"})
    async with workspace(repo, service(port, "bash serve.sh")) as ws:
        output, code = await attempt(ws, "true", {"serve.sh": File(PLAIN, b"echo oops; exit 3")})
    assert code == 1
    assert "exited with 3: oops" in output


@pytest.mark.parametrize("network", SHARED)
async def test_the_users_own_server_is_never_taken_for_it(workspace, repo, port, network):
    with socket.create_server(("127.0.0.1", port)), pytest.raises(InputError, match="is in use"):
        async with workspace(repo, service(port) | network):
            pass


async def test_a_project_whose_tests_need_redis_is_repaired(fix, tmp_path, port):
    test = f"set -e; redis-cli -p {port} ping\n{FILES['tests/sub.sh']}"
    repo = make_repo(tmp_path / "r", FILES | {"tests/sub.sh": test})
    run = await fix({"*": repair(RIGHT)}, service(port), repo=repo)
    assert run.read().status == "verified"
