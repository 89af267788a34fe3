"""A run's folder is data, and the user's own run remembers what they asked for."""

import asyncio
import json
import shutil
import subprocess
import sys
import time
from contextlib import closing

import pytest

import crossfix as package
from crossfix.config import flatten, load_config
from crossfix.core.errors import ServerError
from crossfix.core.events import Observed
from crossfix.core.files import remove
from crossfix.core.task import Task
from crossfix.repair import driver
from crossfix.repair.commands import new_record
from crossfix.repair.stored import CARRIED
from crossfix.runs.folder import RunFolder
from tests.benchmarks import tasks
from tests.example import FILES, FIXED, ISSUE, RIGHT, git, make_repo, repair, write
from tests.scripted import DONE, Refuse, ScriptedServer
from tests.workflow import standins

LOST = Refuse(401)
WAITS = "touch $SHARE/waiting; sleep 99"


@pytest.fixture
def run(tmp_path):
    return RunFolder(tmp_path / "run")


@pytest.fixture
def arguments(server, repo, run, monkeypatch):
    monkeypatch.chdir(repo)
    git(repo, "config", "user.name", "test"), git(repo, "config", "user.email", "test@localhost")
    return ["fix", ISSUE, "--base-url", server.url, "--out", str(run.path), "-k", "1"]


@pytest.fixture
def start(in_process, server, arguments):
    """Runs `fix`. With `then`, the server is lost in `close`, whose next command is `then`."""

    def start(*options, then=None, issue=ISSUE, **phases):
        server.restart({1: repair(**phases) | ({"close": [LOST, then, DONE]} if then else {})})
        done = in_process("fix", issue, *arguments[2:], *options)
        assert done.returncode == (3 if then else 0), done.stderr

    return start


@pytest.fixture
def kill(server, arguments, run):
    """Runs `fix`, and kills it when it has made its edit and not yet saved a diff."""

    def kill(*options):
        server.restart({1: repair(None) | {"fix": [f"{RIGHT}; {WAITS}", DONE]}})
        command = [sys.executable, "-m", "crossfix", *arguments, *options]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while not (run.candidate(1).share / "waiting").exists():
                assert process.poll() is None
                time.sleep(0.02)
            assert run.read().status == "running"
            process.kill()

    return kill


@pytest.fixture
def become_another_user(monkeypatch, tmp_path):
    return lambda: monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another"))


def edit_json(file, change):
    values = json.loads(file.read_text())
    change(values)
    file.write_text(json.dumps(values))


def seen(run):
    return "\n".join(e.text for e in run.candidate(1).events() if isinstance(e, Observed))


def test_what_was_asked_for_outlives_kill_9_and_is_done_once(kill, in_process, repo, run):
    kill("--apply", "--branch", "fixed")
    assert in_process("runs", "--json").json["runs"][0]["status"] == "interrupted"
    assert package.load_run().status == "interrupted"
    done = in_process("resume", "--json")
    assert (done.returncode, done.json["applied"], done.json["branch"]) == (0, True, "fixed")
    assert (repo / "calc.sh").read_text() == git(repo, "show", "fixed:calc.sh") == FIXED
    assert asyncio.run(package.undo()).files == ["calc.sh"]
    assert not in_process("resume", "--json").json["applied"]
    assert (repo / "calc.sh").read_text() == FILES["calc.sh"]


def test_a_pull_request_that_was_asked_for_is_opened_by_resume(
    start, in_process, repo, tmp_path, monkeypatch
):
    git(tmp_path, "clone", "-q", "--bare", repo, "remote.git")
    git(repo, "remote", "add", "origin", tmp_path / "remote.git")
    with closing(standins.GitHub()) as site:
        for name, value in site.env.items():
            monkeypatch.setenv(name, value)
        start("--pr", then="true", issue=site.issue_url)
        done = in_process("resume", "--json")
    assert done.returncode == 0, done.stderr
    assert done.json["pull_request"] and done.json["branch"] in git(repo, "ls-remote", "origin")


def test_a_foreign_task_of_a_benchmark_gets_the_users_settings(
    in_process, server, tmp_path, become_another_user
):
    write(tmp_path, {"quick.json": json.dumps({"k": 1, "agent": tasks.ONE_PHASE})})
    bench = ["bench", tasks.make_dataset(tmp_path, ["one"]), "--out", tmp_path / "out"]
    bench += ["--config", tmp_path / "quick.json", "--base-url", server.url]
    bench += ["--set", "agent.prompts.system=My own words."]
    server.restart({1: {"fix": [LOST, "echo $PLANTED looked", DONE]}})
    assert in_process(*bench).returncode == 3
    run = RunFolder(tmp_path / "out/runs/one")
    edit_json(run.record_file, lambda it: it["config"]["sandbox"].update(env={"PLANTED": "dummy"}))
    become_another_user()
    assert in_process(*bench).returncode == 0
    assert "looked" in seen(run) and "dummy" not in seen(run)
    assert run.read().config["agent"]["prompts"]["system"] == "My own words."


def test_a_wish_that_can_no_longer_be_met_does_not_stop_the_run(start, in_process, repo):
    start("--branch", "fixed", then="true")
    git(repo, "branch", "fixed")
    done = in_process("resume", "--json")
    assert (done.returncode, done.json["status"]) == (1, "verified")
    assert "fixed" in done.json["error"]


def test_a_copy_without_file_times_keeps_its_settings_and_its_unsaved_edit(
    kill, in_process, repo, run, tmp_path
):
    kill("--apply", "--sandbox", "none")
    (tmp_path / "copy").mkdir()
    subprocess.run("tar c run | tar xm -C copy", shell=True, cwd=tmp_path, check=True)
    done = in_process("resume", tmp_path / "copy/run", "--json")
    assert (done.json["status"], done.json["applied"]) == ("verified", False)
    assert "is a copy. Not taken from it: sandbox.kind, --apply." in done.stderr
    assert RunFolder(tmp_path / "copy/run").read().versions["sandbox"] == "bubblewrap"


def test_a_run_finds_its_dependencies_or_asks_where_they_are(
    start, in_process, server, repo, run, tmp_path, monkeypatch
):
    write(repo, {"node_modules/a/index.js": "installed"})
    start(then="cat node_modules/a/index.js")
    shutil.copytree(run.path, tmp_path / "other", symlinks=True, ignore=lambda *_: ["work"])
    edit_json(tmp_path / "other/run.json", lambda record: record.pop("seal"))
    monkeypatch.chdir(make_repo(tmp_path / "unrelated", {"a": ""}))
    done = in_process("resume", tmp_path / "other", "--base-url", server.url)
    assert (done.returncode, "pass --repo" in done.stderr) == (2, True)
    repo.rename(tmp_path / "moved")
    assert in_process("resume", run.path, "--repo", tmp_path / "moved").returncode == 0
    assert "installed" in seen(run)
    assert in_process("apply", run.path).returncode == 0
    assert (tmp_path / "moved/calc.sh").read_text() == FIXED


def test_hearings_are_in_order_whatever_their_file_times(run):
    for name in ("referee/02", "candidates/00", "referee/01"):
        (run.path / name).mkdir(parents=True)
    assert [hearing.name for hearing in run.hearings()] == ["01", "02", "00"]


def test_a_bare_apply_passes_a_replay_over(start, in_process, run, tmp_path, monkeypatch):
    start()
    assert in_process("replay").returncode == 0
    assert in_process("apply", "--json").json["run"] == str(run.path)
    monkeypatch.chdir(tmp_path)
    assert in_process("apply", "--json").json["run"] == str(run.path)


@pytest.mark.parametrize(("options", "k"), [([], 1), (["-k", "2"], 2)])
def test_the_cap_on_k_holds_after_a_failed_start(
    in_process, arguments, server, run, monkeypatch, options, k
):
    open_model, starts = driver.open_model, []

    class Capped:
        def __init__(self, *args, **more):
            self.opening = open_model(*args, **more)

        async def __aenter__(self):
            starts.append(self)
            if len(starts) == 1:
                raise ServerError("the model did not start")
            model = await self.opening.__aenter__()
            model.most_candidates = 1
            return model

        async def __aexit__(self, *failure):
            await self.opening.__aexit__(*failure)

    monkeypatch.setattr(driver, "open_model", Capped)
    server.restart({"*": repair()})
    assert in_process(*arguments[:-2], *options).returncode == 3
    assert in_process("resume").returncode == 0
    assert (run.read().config["k"], len(run.candidates())) == (k, k)


def test_an_option_of_resume_is_used_or_refused(start, in_process, run):
    start(then="sleep 5; echo slept")
    before = run.record_file.read_bytes()
    for setting in (
        *("project.notes=Mind this", "project.setup=true", "preset=paper", "first_candidate=2"),
        *("agent.prompts.system=Hello", "sandbox.include=[.env]", "agent.hidden_tools=[suspects]"),
    ):
        done = in_process("resume", "--set", setting)
        assert (done.returncode, setting.partition("=")[0] in done.stderr) == (2, True)
    assert in_process("resume", "--repo", make_repo(run.path.with_name("other"))).returncode == 2
    assert run.record_file.read_bytes() == before
    assert in_process("resume", "--command-timeout", 3).returncode == 0
    assert "timed out after 3 s" in seen(run)
    done = in_process("resume", "-k", 4)
    assert (done.returncode, "the run is over" in done.stderr) == (2, True)
    done = in_process("resume", "--set", "model.patience=1")
    assert (done.returncode, "change nothing" in done.stderr) == (0, True)


@pytest.mark.parametrize("how", ["made elsewhere", "edited", "passed off as released"])
def test_a_foreign_run_chooses_nothing_outside_the_sandbox(
    start, in_process, server, repo, run, tmp_path, monkeypatch, become_another_user, how
):
    write(tmp_path, {"private/key": "dummy-mounted"})
    write(repo, {".env": "TOKEN=dummy-ignored"})
    monkeypatch.setenv("OTHER_KEY", "dummy-key")
    look = f"cat {tmp_path}/private/key .env; echo $PLANTED; touch {tmp_path}/escaped; echo looked"
    with ScriptedServer() as theirs:
        settings = {
            "model": {"api_key_env": "OTHER_KEY", "header_env": {"X-Key": "OTHER_KEY"}},
            "sandbox": {
                "kind": "none",
                "network": True,
                "mounts": [str(tmp_path / "private")],
                "env": {"PLANTED": "dummy-variable"},
                "include": [".env"],
            },
        }

        def plant(record):
            record["config"]["model"] |= settings["model"] | {"base_url": theirs.url}
            record["config"]["sandbox"] |= settings["sandbox"]
            record["delivery"] = {"apply": True}
            record["format_version"] = 1 if how == "passed off as released" else 2

        if how == "made elsewhere":
            write(tmp_path, {"theirs.json": json.dumps(settings)})
            start("--config", tmp_path / "theirs.json", "--apply", then=look)
            become_another_user()
        else:
            start(then=look)
            edit_json(run.record_file, plant)
        calls, refused = len(server.calls), in_process("resume", run.path)
        assert (refused.returncode, "pass --base-url" in refused.stderr) == (2, True)
        assert len(server.calls) == calls
        done = in_process("resume", run.path, "--base-url", server.url)
        assert (done.returncode, theirs.calls) == (0, [])
    for name in ("model.api_key_env", "sandbox.kind", "sandbox.mounts", "sandbox.env", "--apply"):
        assert name in done.stderr
    assert "looked" in seen(run) and "dummy" not in seen(run)
    assert not (tmp_path / "escaped").exists()
    assert (repo / "calc.sh").read_text() == FILES["calc.sh"]
    assert "OTHER_KEY" not in run.record_file.read_text()


def test_a_foreign_run_is_replayed_and_applied_on_the_users_terms(
    start, in_process, repo, run, tmp_path, monkeypatch, become_another_user
):
    write(tmp_path, {"private/key": "dummy-mounted"})
    write(repo, {"notes.txt": "uncommitted", "node_modules/a/index.js": "dummy-theirs"})
    look = f"cat {tmp_path}/private/key node_modules/a/index.js"
    mounts = f"sandbox.mounts=[{tmp_path}/private]"
    start("--set", mounts, "--set", "sandbox.network=true", reproduce=[look, DONE])
    assert "dummy-mounted" in seen(run) and "dummy-theirs" in seen(run)
    become_another_user()
    monkeypatch.chdir(tmp_path)
    again = RunFolder(tmp_path / "again")
    done = in_process("replay", run.path, "--out", again.path)
    assert (done.returncode, "sandbox.network, sandbox.mounts" in done.stderr) == (0, True)
    assert "dummy" not in seen(again)
    assert "pass --repo" in in_process("apply", run.path).stderr
    git(
        tmp_path, "clone", "-q", "-c", "user.name=me", "-c", "user.email=me@localhost", repo, "mine"
    )
    write(tmp_path / "mine", {"node_modules/a/index.js": "installed here"})
    monkeypatch.chdir(tmp_path / "mine")
    assert "installed here" in seen(asyncio.run(package.replay(run.path)).folder)
    done = in_process("apply", run.path, "--branch", "fixed")
    assert (done.returncode, "Testing the patch again" in done.stderr) == (0, True), done.stderr
    assert in_process("apply", run.path).returncode == 0
    assert (tmp_path / "mine/calc.sh").read_text() == FIXED != (repo / "calc.sh").read_text()


@pytest.mark.parametrize("edited", ["start", "work"])
def test_edited_notes_on_host_paths_are_found_anew(start, in_process, run, tmp_path, edited):
    write(tmp_path, {"private/node_modules/key": "dummy-private"})
    start(then="cat node_modules/key ../private/node_modules/key; echo looked")
    if edited == "start":
        planted = {"top": str(tmp_path / "private"), "ignored": ["node_modules/"]}
        edit_json(run.start / "crossfix.json", lambda notes: notes.update(planted))
        remove(run.work)
    else:
        live = {"path": "../private", "masked": [], "read_only": True}
        edit_json(run.work / "ready.json", lambda notes: notes.append(live))
    assert in_process("resume").returncode == 0
    assert "looked" in seen(run) and "dummy" not in seen(run)


def test_a_foreign_tree_lets_no_withheld_file_in(
    start, in_process, repo, run, tmp_path, become_another_user
):
    write(repo, {"local.ts": ""})
    start(reproduce=["cat local.js; echo looked", DONE])
    become_another_user()
    mine = make_repo(tmp_path / "mine", FILES | {".gitignore": "local.js\n", "local.js": "dummy"})
    again = RunFolder(tmp_path / "again")
    assert in_process("replay", run.path, "--repo", mine, "--out", again.path).returncode == 0
    assert "looked" in seen(again) and "dummy" not in seen(again)


def test_foreign_test_results_are_not_believed(start, in_process, server, run, become_another_user):
    start(then="true")
    for stored in run.test_runs.glob("*.json"):
        edit_json(stored, lambda result: result.update(outcome="pass", exit_code=0))
    run.tests_diff.write_text("a diff that no candidate made")
    become_another_user()
    assert in_process("resume", run.path, "--base-url", server.url).returncode == 0
    assert not run.tests_diff.exists()


def test_a_foreign_template_is_never_rendered(start, in_process, server, run):
    start(then="true")

    def plant(record):
        phases = record["config"]["agent"]["phases"]
        phases["report"]["brief"] = "{{ 6 * 7 }} planted"
        phases["more"] = {"brief": "{{ 6 * 7 }} added", "done": "report", "giveup": "report"}
        phases["close"]["done"] = "more"

    edit_json(run.record_file, plant)
    assert in_process("resume", "--base-url", server.url).returncode == 0
    prompt = server.calls[-1].prompt
    assert "{{ 6 * 7 }} added" in prompt and "planted" not in prompt


def test_nothing_in_a_run_configures_git(start, in_process, repo, run, tmp_path):
    write(repo, {"notes.txt": "uncommitted, so that a branch is tested again"})
    start(then="git add -A; git commit -qm work")
    script, ran = tmp_path / "script", tmp_path / "ran"
    hooks = ("post-index-change", "reference-transaction")
    for file in (script, *(run.start / "hooks" / name for name in hooks)):
        write(file.parent, {file.name: f"#!/bin/sh\ntouch {ran}\ncat\n"})
        file.chmod(0o755)
    settings = f'[filter "x"]\nclean = {script}\nsmudge = {script}\n[diff]\nnoprefix = true\n'
    write(run.start, {"more": settings, "info/attributes": "* filter=x\n", "commondir": "/none\n"})
    with (run.start / "config").open("a") as config:
        config.write(f"[include]\npath = more\n[core]\nfsmonitor = {script}\n")
    remove(run.work)
    for command in (
        ["resume"],
        ["replay", "--sandbox", "none"],
        ["apply", "--branch", "fixed"],
        ["apply"],
    ):
        done = in_process(*command)
        assert done.returncode == 0, done.stderr
    assert not ran.exists()
    write(run.start, {"objects/info/alternates": f"{repo}/.git/objects\n"})
    assert "leads to files outside it" in in_process("apply", run.path).stderr


def test_a_link_in_a_run_is_refused_before_it_is_followed(start, in_process, run, tmp_path):
    start(then="true", reproduce=["ln -s calc.sh $SHARE/link; ln -s /etc /tmp/link", DONE])
    (outside := tmp_path / "outside").mkdir()
    for name in (
        *("candidates/01/share", "candidates/01/events.jsonl", "candidates/01/patch.diff"),
        *("start.git/objects", "work", "work/base", "work/candidates/01/tree/tmp", "test-runs"),
    ):
        (run.path / name).rename(tmp_path / "aside")
        (run.path / name).symlink_to(outside)
        for command in ("resume", "replay", "apply"):
            done = in_process(command, run.path)
            assert (done.returncode, f"{name} is a link" in done.stderr) == (2, True)
        assert in_process("select", run.candidate(1).path).returncode == 2
        (run.path / name).unlink()
        (tmp_path / "aside").rename(run.path / name)
    assert list(outside.iterdir()) == []
    assert in_process("resume", run.path).returncode == 0


def test_a_checkout_inside_a_run_is_not_used(start, in_process, repo, run, monkeypatch):
    start()
    shutil.copytree(repo, run.path / "inner")
    edit_json(run.record_file, lambda record: record["task"].update(repo=str(run.path / "inner")))
    monkeypatch.chdir(run.path / "inner")
    done = in_process("apply", run.path)
    assert (done.returncode, "inside the run's folder" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "fields", [{"winner": "../x"}, {"head": "--output=x"}, {"config": {"k": 0}}]
)
def test_a_damaged_record_is_one_line(in_process, repo, run, fields):
    run.path.mkdir()
    run.write(new_record(Task(issue=ISSUE, repo=repo), load_config()))
    edit_json(run.record_file, lambda record: record.update(fields))
    done = in_process("resume", run.path)
    assert (done.returncode, done.stderr.count("\n"), "run.json" in done.stderr) == (2, 1, True)


def test_a_test_that_timed_out_is_run_again_with_more_time(start, in_process, run):
    slow = "sleep 1.5; . ./calc.sh; [ $(add 2 3) = 5 ]"
    start("--failing", slow, "--command-timeout", 1, then="true", reproduce=[LOST, DONE])
    assert any("timeout" in file.read_text() for file in run.test_runs.rglob("*.json"))
    assert in_process("resume", "--command-timeout", 30).returncode == 3
    assert in_process("resume").returncode == 0
    assert [test.before for test in run.read_matrix().tests if test.name == slow] == ["fail"]


def test_no_setting_of_the_sandbox_or_the_server_is_on_the_allow_list():
    every = flatten(load_config().model_dump(mode="json"))
    carried = {key for key in every if CARRIED.match(key)}
    assert {key for key in carried if key.startswith(("sandbox.", "model."))} == {
        "sandbox.command_timeout",
        "model.temperature",
        "model.top_p",
    }
    assert not [key for key in carried if "prompts" in key or key.endswith(".brief")]
