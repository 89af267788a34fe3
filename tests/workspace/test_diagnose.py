"""Real failures in a real sandbox: those that it causes, and those that it does not."""

import re
import shlex
import socket
import sys

import pytest
import yaml

from tests import needs
from tests.example import make_repo, write
from tests.workspace.inside import attempt, says

pytestmark = needs.program("python3", "node")
SECRET = "dummy-value-12345"
TRACKED = {
    ".gitignore": ".env\nsecrets.py\nlocal.*\ndata/\nnode_modules\n",
    "app/__init__.py": "",
    "app/relative.py": "from . import local",
    "app/settings.py": "import os\nif os.path.exists('.env'): os.environ['API_KEY'] = 'x'\nos.environ['API_KEY']",
    "app/quotes.py": "message = 'file .env not found'; 1 / 0",
    "app/logs.py": "def test():\n    print('OSError: no such file: .env')\n    assert 1 == 2",
    "web/a.js": "require('./local')",
}
WITHHELD = {
    ".env": f"API_KEY={SECRET}\n",
    "secrets.py": f"TOKEN = '{SECRET}'",
    "app/local.py": "",
    "web/local.js": "",
    "data/my rows.csv": "",
}


@pytest.fixture
def project(tmp_path):
    repo = make_repo(tmp_path / "repo", TRACKED)
    write(repo, WITHHELD)
    return repo


async def diagnose(ws, command):
    output, exit_code = await attempt(ws, command)
    assert exit_code != 0
    return await ws.diagnose(output, exit_code)


async def follow(workspace, repo, command, cause):
    """The diagnosis names the cause, and its first remedy, as pasted, cures the command."""
    async with workspace(repo) as ws:
        line = await diagnose(ws, command)
    assert cause in line
    assert "\n" not in line
    assert SECRET not in line
    key, _, value = shlex.split(re.search(r"--set ('.*?'|\S+)", line)[1])[0].partition("=")
    async with workspace(repo, {key: yaml.safe_load(value)}) as ws:
        await says(ws, command)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("cat .env", ".env is withheld"),
        ("""python3 -c 'open("data/my rows.csv")'""", "data/my rows.csv is withheld"),
        ("python3 -c 'import app.local'", "app/local.py is withheld"),
        ("python3 -c 'import app.relative'", "app/local.py is withheld"),
        ("python3 -c 'from secrets import TOKEN'", "secrets.py is withheld"),
        ("node web/a.js", "web/local.js is withheld"),
        ("python3 -c 'import app.settings'", "API_KEY is set in .env"),
    ],
)
async def test_a_withheld_file_is_named(workspace, project, command, cause):
    await follow(workspace, project, command, cause)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("helper", "lacks `helper`"),
        ("cat ../other/rows.txt", "other/rows.txt lies outside"),
        ("python3 -c 'import sibling'", "the package sibling"),
        ("""node -e 'require("linked")'""", "the package linked"),
        ("set -u; echo $MY_MODE", "your shell's MY_MODE"),
    ],
)
async def test_what_only_the_users_shell_has_is_named(
    workspace, project, tmp_path, monkeypatch, command, cause
):
    files = ["bin/helper", "rows.txt", "src/sibling/__init__.py", "js/index.js"]
    other = make_repo(tmp_path / "other", dict.fromkeys(files, ""))
    (other / "bin/helper").chmod(0o755)
    (project / "node_modules").mkdir()
    (project / "node_modules/linked").symlink_to(other / "js")
    monkeypatch.setenv("PATH", str(other / "bin"), prepend=":")
    monkeypatch.setenv("PYTHONPATH", str(other / "src"))
    monkeypatch.setenv("MY_MODE", SECRET)
    await follow(workspace, project, command, cause)
    async with workspace(project) as ws:
        assert await ws.diagnose(*await attempt(ws, command), for_model=True) is None


async def test_a_refused_port_is_the_sandboxs_if_the_user_serves_it(workspace, project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        write(
            project,
            {
                "t.py": f"import socket\nPORT = {port}\nsocket.create_connection(('localhost', PORT))"
            },
        )
        async with workspace(project) as ws:
            for command in ("python3 t.py", f"node -e 'net.connect({port})'"):
                assert f"port: {port}}}]}}`" in await diagnose(ws, command)
            server.close()
            assert await diagnose(ws, "python3 t.py") is None


async def test_a_refused_port_needs_a_service_if_it_is_a_fixed_one(workspace, project):
    ports = {6360: True, 1: False, 9999: False, 60999: False}
    connect = "import socket\nWAIT = 5432\nsocket.create_connection(('localhost', {0}))"
    write(project, {f"t{port}.py": connect.format(port) for port in ports})
    async with workspace(project) as ws:
        for port, fixed in ports.items():
            for command in (f"python3 t{port}.py", f"node -e 'net.connect({port})'"):
                line = await diagnose(ws, command)
                assert f"port: {port}}}]}}`" in line if fixed else line is None


@needs.program("redis-server", "redis-cli")
async def test_the_line_for_redis_can_be_pasted(workspace, project):
    async with workspace(project) as ws:
        line = await diagnose(ws, "redis-cli ping")
    assert "project.services" in line
    pasted = yaml.safe_load(line.split("`")[1])["project"]["services"]
    async with workspace(project, {"project.services": pasted}) as ws:
        assert await says(ws, "redis-cli ping") == "PONG\n"


async def test_no_network(workspace, project):
    async with workspace(project) as ws:
        line = await diagnose(ws, "npm view left-pad")
    assert "sandbox.network=true" in line


async def test_an_ordinary_failure_is_not_blamed_on_the_sandbox(workspace, project):
    commands = [
        "python3 -c 'import app.tpyo'",
        "python3 -c 'from app import nothing'",
        "python3 -c 'import not_installed_anywhere'",
        """python3 -c 'open("data/other.csv")'""",
        """python3 -c 'open("/etc/nothing")'""",
        """python3 -c 'open("git")'""",
        """python3 -c '{}["API_KEY"]'""",
        """python3 -c 'import os; os.environ["SET_NOWHERE"]'""",
        """node -e 'require("./web/nothing")'""",
        "no-such-tool-anywhere",
        "echo 'Warning: .env not found'; python3 -c 'assert 1 == 2'",
        "echo 'could not find .env'; python3 -c 'assert 1 == 2'",
        "python3 app/quotes.py",
        f"{sys.executable} -m pytest -q app/logs.py",
        "echo 'loaded .env and secrets.py'; false",
        "echo \"AssertionError: 'Connection refused to localhost:6379' != 'refused'\"; false",
        f"echo 'not found: / {'x/' * 3000} \\0 ~nobody/a'; false",
    ]
    async with workspace(project) as ws:
        assert {command: await diagnose(ws, command) for command in commands} == dict.fromkeys(
            commands
        )
