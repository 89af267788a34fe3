"""What the release wrote and what its manual shows, with the release taken from git's history."""

import ast
import importlib
import json
import os
import pkgutil
import re
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from crossfix.config import Layer, build_config, file_layer, flatten
from crossfix.config.layers import resolve
from crossfix.runs.folder import RunFolder
from tests import needs
from tests.benchmarks import tasks
from tests.example import FIXED, ISSUE, NARROW, git, make_repo, repair, write
from tests.scripted import DONE, Refuse, ScriptedServer
from tests.selection import pool

RELEASE, ROOT = "58840c4", Path(__file__).parents[2]
KNOWN = subprocess.run(["git", "cat-file", "-e", RELEASE], cwd=ROOT, capture_output=True)
pytestmark = pytest.mark.skipif(
    KNOWN.returncode != 0 and not needs.ALL, reason=f"needs the commit {RELEASE} in git's history"
)
SEPARATES = f"echo '{pool.adds(7, 8)}' > $SHARE/tests/bug/carry.sh"
WAITS = "touch $SHARE/waiting; sleep 99"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Its files, its command, and a model server and state folder that last for the module."""
    home = tmp_path_factory.mktemp("release")
    git(ROOT, "archive", "-o", home / "release.tar", RELEASE, "src", "docs", "README.md")
    subprocess.run(["tar", "xf", "release.tar"], cwd=home, check=True)
    own = {"XDG_STATE_HOME": str(home / "state"), "XDG_CONFIG_HOME": str(home / "config")}

    def start(*args):
        env = os.environ | own | {"PYTHONPATH": str(home / "src")}
        command = [sys.executable, "-m", "crossfix", *map(str, args), "--json"]
        return subprocess.Popen(command, cwd=home, env=env, stdout=subprocess.PIPE)

    def run(*args):
        return json.loads(start(*args).communicate()[0])

    with ScriptedServer() as server:
        yield SimpleNamespace(home=home, start=start, run=run, server=server, own=own)


@pytest.fixture
def today(release, in_process, monkeypatch):
    """Today's command, for the same user."""
    for name, value in release.own.items():
        monkeypatch.setenv(name, value)
    return in_process


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_opens(today, folder, tmp_path, shown):
    assert today("view", folder, "--out", tmp_path / "page.html").returncode == 0
    assert shown in (tmp_path / "page.html").read_text()
    for form in ("atif", "mini"):
        done = today("export", folder, "--format", form, "--out", tmp_path / form)
        assert done.returncode == 0, done.stderr


def test_a_finished_run_is_used_and_not_written_to(release, today, repo, tmp_path):
    release.server.restart({"*": repair()})
    write(repo, {"notes.txt": "uncommitted, so that a branch is tested again"})
    made = release.run("fix", ISSUE, "--repo", repo, "--base-url", release.server.url, "-k", 1)
    run = Path(made["run"])
    before = contents(run)
    assert json.loads(before[run / "run.json"])["format_version"] == 1
    assert_opens(today, run, tmp_path, "calc.sh")
    assert today("resume", run, "--json").json["status"] == "verified"
    assert today("replay", run, "--json").json["winner"] == "01"
    git(repo, "config", "user.name", "test"), git(repo, "config", "user.email", "test@localhost")
    done = today("apply", run, "--branch", "fixed")
    assert (done.returncode, "Testing the patch again" in done.stderr) == (0, True), done.stderr
    assert today("apply", "--json").json["run"] == str(run)
    assert (repo / "calc.sh").read_text() == git(repo, "show", "fixed:calc.sh") == FIXED
    assert contents(run) == before


def test_an_interrupted_run_outside_the_state_folder_says_what_to_pass(
    release, today, repo, tmp_path, monkeypatch
):
    release.server.restart({"*": repair(close=[Refuse(401), DONE])})
    run, url = RunFolder(tmp_path / "run"), release.server.url
    made = release.run("fix", ISSUE, "--repo", repo, "--base-url", url, "-k", 1, "--out", run.path)
    assert made["status"] == "interrupted"
    assert_opens(today, run.path, tmp_path, "Interrupted")
    monkeypatch.chdir(repo)
    refused = today("resume", run.path)
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert f"pass --base-url (it names {url})" in refused.stderr
    assert today("resume", run.path, "--base-url", url, "--json").json["status"] == "verified"
    assert run.read().format_version == 2
    assert today("apply", run.path).returncode == 0
    assert (repo / "calc.sh").read_text() == FIXED


def test_a_run_killed_in_a_hearing_resumes_with_no_options(release, today, tmp_path):
    repo, runs = make_repo(tmp_path / "tied"), release.home / "state/crossfix/runs"
    hearing = {"referee": [SEPARATES, WAITS, DONE]}
    release.server.restart({0: hearing, 1: repair(NARROW), 2: repair()})
    process = release.start("fix", ISSUE, "--repo", repo, "--base-url", release.server.url, "-k", 2)
    while not (waiting := list(runs.glob("*/candidates/00/share/waiting"))):
        assert process.poll() is None
        time.sleep(0.02)
    process.kill(), process.communicate()
    run = RunFolder(waiting[0].parents[3])
    assert run.read().status == "interrupted"
    assert_opens(today, run.path, tmp_path, "carry.sh")
    done = today("resume", run.path, "--json")
    assert (done.json["status"], done.json["winner"]) == ("verified", "02"), done.stderr
    assert list(run.read().candidates) == ["01", "02"]
    assert run.read().referee.turns >= 2
    assert sum(WAITS in str(event) for one in run.hearings() for event in one.events()) == 2
    assert today("replay", run.path, "--command-timeout", 2, "--json").json["winner"] == "02"


def test_a_selection_opens_and_applies(release, today, repo, tmp_path):
    sources = pool.write_pool(
        tmp_path / "pool",
        {"right": pool.candidate(pool.RIGHT, **pool.OWN), "useless": pool.candidate(pool.USELESS)},
    )
    run = RunFolder(tmp_path / "run")
    made = release.run("select", *sources.values(), "--repo", repo, "--out", run.path)
    assert run.read_selection().winner == made["winner"] == "right"
    assert today("view", run.path, "--out", tmp_path / "page.html").returncode == 0
    assert today("resume", run.path, "--json").json["status"] == "verified"
    assert today("apply", run.path, "--repo", repo).returncode == 0
    assert (repo / "calc.sh").read_text() == FIXED


@needs.package("statsmodels")
def test_a_graded_benchmark_opens_and_carries_on(release, today, tmp_path):
    def script(call):
        lost = "(report two)" in call.prompt and down
        return Refuse(503) if lost else f"sed -i 's/a - b/a + b/' calc.py\n{DONE}"

    down, out = True, tmp_path / "out"
    release.server.restart(script)
    model = {"base_url": release.server.url, "patience": 0}
    write(tmp_path, {"quick.json": json.dumps({"k": 1, "agent": tasks.ONE_PHASE, "model": model})})
    dataset = tasks.make_dataset(tmp_path, ("one", "two"))
    bench = ("bench", dataset, "--out", out, "--config", tmp_path / "quick.json")
    assert list(release.run(*bench)["unfinished"]) == ["two"]
    assert release.run("grade", out)["resolved"] == ["one"]
    before = contents(out / "runs")
    assert_opens(today, out, tmp_path, "RESOLVED")
    assert today("report", out, "--out", tmp_path / "report", "--json").json["resolved"] == 1
    assert contents(out / "runs") == before
    down = False
    done = today(*bench)
    assert done.returncode == 0, done.stderr
    assert today("grade", out, "--json").json["resolved"] == ["one", "two"]


@pytest.mark.parametrize(
    "name",
    """Issue Observer InputError DeliveryError CrossfixError apply fix select load_run rank
    config.Config sandboxes.open_backend tracing.languages.Language""".split(),
)
def test_its_import_paths_hold(name):
    assert callable(pkgutil.resolve_name(f"crossfix.{name}"))


@pytest.mark.parametrize("module", ["actions.base", "sandboxes.base", "tracing.languages.base"])
def test_its_plug_in_contracts_keep_their_names(release, module):
    source = release.home / "src/crossfix" / f"{module.replace('.', '/')}.py"
    then = {node.name for node in ast.parse(source.read_text()).body if hasattr(node, "name")}
    now = dir(importlib.import_module(f"crossfix.{module}"))
    assert {name for name in then if name[0] != "_"} <= set(now)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_each_of_its_settings_is_still_taken(release, preset):
    then = release.run("config", "--preset", preset)
    layers = [Layer.setting("release", key, one["value"]) for key, one in then.items()]
    now = flatten(build_config(layers).model_dump(mode="json"))
    assert {key: now[key] for key in then} == {key: one["value"] for key, one in then.items()}


def test_the_settings_files_in_its_manual_load(release, tmp_path):
    pages = [release.home / "README.md", *release.home.glob("docs/*.md")]
    block = re.compile(r"(?ms)^```yaml\n(# (config|crossfix)\.yaml\n.*?)^```$")
    found = [each for page in pages for each in block.findall(page.read_text())]
    assert {name for _, name in found} == {"config", "crossfix"}
    for text, name in found:
        (file := tmp_path / f"{name}.yaml").write_text(text)
        own = [file_layer(file)] if name == "config" else []
        assert resolve(None if own else tmp_path, None, own) != resolve(None)
