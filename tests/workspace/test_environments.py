"""Whatever runs a project's tests in the user's shell runs them in the sandbox, with no settings."""

import json
import os
import subprocess

import pytest

from crossfix.workspace import ignored
from crossfix.workspace.changes import PLAIN, File
from tests import needs
from tests.example import git, make_repo
from tests.workspace.inside import attempt, says

pytestmark = needs.heavy("package registries")
SECRET = "dummy-value-12345"
IGNORED = "node_modules\n.pnp.*\n.yarn\n.venv\n*.egg-info\n*.lock\n__pycache__\n"


def javascript(version, **root):
    test = {"scripts": {"test": "node test.js"}, "dependencies": {"ms": "2.1.3", "lib": version}}
    return "lib/index.js", "module.exports = 41\n", {
        "package.json": json.dumps({"name": "app", "private": True, "workspaces": ["lib"], **test, **root}),
        "pnpm-workspace.yaml": "packages: [lib]\n",
        "lib/package.json": '{"name": "lib", "version": "1.0.0"}',
        "test.js": 'require("ms"); require("assert").equal(require("lib"), 42)',
    }  # fmt: skip


PYTHON = "src/calc/__init__.py", "ANSWER = 41\n", {
    "pyproject.toml": '[project]\nname = "calc"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["six"]\n',
    "check.py": "import calc, six\nassert calc.ANSWER == 42, calc.ANSWER\n",
}  # fmt: skip
YARN = "YARN_NPM_REGISTRY_SERVER=$(npm config get registry) YARN_ENABLE_IMMUTABLE_INSTALLS=0 yarn"
MANAGERS = {
    "yarn": (javascript("workspace:*"), YARN, "yarn test"),
    "pnpm": (javascript("workspace:*"), "pnpm install", "pnpm test"),
    "npm": (javascript("*"), "npm install", "npm test"),
    "corepack": (javascript("workspace:*", packageManager="pnpm@9.15.9"), "corepack pnpm install", "corepack pnpm test"),
    "uv": (PYTHON, "UV_NATIVE_TLS=1 uv sync && UV_NATIVE_TLS=1 uv pip install -e .", "uv run check.py"),
    "poetry": (PYTHON, "poetry install", "poetry run python check.py"),
}  # fmt: skip


@pytest.mark.parametrize("tool", [pytest.param(t, marks=needs.program(t)) for t in MANAGERS])
async def test_a_test_fails_and_passes_once_fixed(workspace, tmp_path, monkeypatch, tool):
    (source, text, files), install, test = MANAGERS[tool]
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setattr(ignored, "MAX_COPIED_FILES", 0)
    for name in [name for name in os.environ if name.startswith(("XDG_", "VIRTUAL_ENV", "UV_"))]:
        monkeypatch.delenv(name)
    repo = make_repo(tmp_path / "repo", {source: text, ".gitignore": IGNORED, **files})
    done = subprocess.run(install, shell=True, cwd=repo, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    git(repo, "add", "-A")
    (home / ".yarnrc.yml").write_text(f"npmAuthToken: {SECRET}\n")
    (home / ".npmrc").write_text(f"//registry.example/:_authToken={SECRET}\n")
    if tool == "yarn":
        assert (repo / ".pnp.cjs").exists()
    fixed = {source: File(PLAIN, text.replace("41", "42").encode())}
    for overlays in (True, False):
        async with workspace(repo, overlays=overlays) as ws:
            output, exit_code = await attempt(ws, test)
            assert exit_code == 1
            assert "AssertionError" in output
            assert await ws.diagnose(output, exit_code) is None
            output, exit_code = await attempt(ws, test, fixed)
            assert exit_code == 0, output
            assert await says(ws, f"grep -rl {SECRET} ~ . || true") == ""
