import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest

from crossfix.research.benchmarks.folder import BenchmarkFolder
from tests.benchmarks import tasks
from tests.benchmarks.tasks import ONE_PHASE, read_lines, record, write_lines
from tests.example import write
from tests.scripted import DONE, Refuse

RIGHT = "sed -i 's/a - b/a + b/' calc.py"
WRONG = "sed -i 's/a - b/a * b/' calc.py"
BUG_TEST = """echo "python3 -c 'import calc; assert calc.add(1, 2) == 3'" > $SHARE/tests/bug/a.sh"""


def task_of(call):
    return re.search(r"\(report (\S+)\)", call.prompt)[1]


def asked(server):
    return Counter(map(task_of, server.calls))


@pytest.fixture
def dataset(tmp_path):
    return tasks.make_dataset(tmp_path)


@pytest.fixture
def options(server, tmp_path):
    """For a candidate that takes one turn."""
    settings = {"k": 1, "agent": ONE_PHASE, "model": {"base_url": server.url, "patience": 0}}
    (tmp_path / "quick.json").write_text(json.dumps(settings))
    server.script = lambda call: f"{RIGHT}\n{DONE}"
    return ["--config", tmp_path / "quick.json"]


@pytest.fixture
def bench(in_process, dataset, options, tmp_path):
    def bench(*more, out="out"):
        return in_process("bench", dataset, "--out", tmp_path / out, "--json", *options, *more)

    return bench


@pytest.fixture
def folder(tmp_path):
    return BenchmarkFolder(tmp_path / "out")


@pytest.fixture
def command(dataset, options, folder):
    return [sys.executable, "-m", "crossfix", "bench", dataset, "--out", folder.path, *options]


def predicted(folder):
    return [row["instance_id"] for row in read_lines(folder.predictions)]


def test_a_prediction_holds_the_fix_alone_and_is_graded(crossfix, dataset, options, server, folder):
    steps = {"one": f"{RIGHT}; echo '# mine' >> tests/test_calc.py", "two": WRONG, "three": "true"}
    server.script = lambda call: f"{steps[task_of(call)]}\n{DONE}"
    done = crossfix("bench", dataset, "--out", folder.path, *options, "--grade")
    assert (done.returncode, "scripted resolves 1 of 3" in done.stdout) == (0, True), done.stderr
    one, _, three = read_lines(folder.predictions)
    assert re.findall(r"(?m)^\+.*", one.pop("model_patch")) == [
        "+++ b/calc.py",
        "+    return a + b",
    ]
    assert (one, three["model_patch"]) == (
        {"instance_id": "one", "model_name_or_path": "scripted"},
        "",
    )
    outcomes = tasks.outcomes(folder.results())
    assert outcomes == {"one": "RESOLVED", "two": "WRONG_FIX", "three": "EMPTY_PATCH"}
    assert not folder.run("one").start.exists()


def test_a_lost_server_is_no_answer_and_a_rerun_does_only_that_task(bench, server, folder):
    working = server.script
    server.script = lambda call: Refuse(503) if task_of(call) == "two" else working(call)
    first = bench()
    assert (first.returncode, list(first.json["unfinished"])) == (3, ["two"])
    assert predicted(folder) == ["one", "three"]
    server.restart(working)
    assert (bench().returncode, asked(server)) == (0, {"two": 1})
    assert predicted(folder) == ["one", "two", "three"]
    finished = bench("--base-url", f"{server.url}/no-longer-there")
    assert (finished.returncode, finished.json["ran"]) == (0, 0)


def test_a_server_that_is_away_for_a_moment_is_waited_for(bench, server, folder):
    working = server.script
    server.script = lambda call: Refuse(503) if len(server.calls) == 2 else working(call)
    assert bench("--set", "model.patience=60", "--workers", 1).returncode == 0
    assert (len(server.calls), predicted(folder)) == (4, ["one", "two", "three"])


def test_a_run_that_was_resumed_by_hand_is_graded(bench, in_process, server, folder):
    working, server.script = server.script, lambda call: Refuse(503)
    bench("--id", "one")
    server.script = working
    in_process("resume", folder.run("one").path)
    assert in_process("grade", folder.path, "--json").json["resolved"] == ["one"]


def test_failures_in_a_row_stop_the_batch_and_go_last_next_time(bench, server, dataset, folder):
    write_lines(dataset, [record(name, dataset.parent / "calc") for name in "abcde"])
    working = server.script
    server.script = lambda call: Refuse(401) if task_of(call) in "abc" else working(call)
    assert (bench("--workers", 1).returncode, set(asked(server))) == (3, set("abc"))
    assert (bench("--workers", 1).returncode, predicted(folder)) == (3, ["d", "e"])


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_batch_stopped_half_way_ends_complete(bench, command, server, folder, stop, code):
    reached, stopped = threading.Event(), threading.Event()

    def script(call):
        if "was-run" not in call.prompt:
            return f"echo '# once' >> calc.py; {RIGHT}; echo was-run"
        if task_of(call) == "two":
            reached.set()
            stopped.wait(60)
        return DONE

    server.script = script
    with subprocess.Popen([*command, "--workers", "1"], stderr=subprocess.DEVNULL) as batch:
        assert reached.wait(60)
        os.kill(batch.pid, stop)
    stopped.set()
    assert (batch.returncode, predicted(folder)) == (code, ["one"])
    server.restart()
    assert (bench().returncode, asked(server)) == (0, {"two": 1, "three": 2})
    patches = [row["model_patch"] for row in read_lines(folder.predictions)]
    assert [patch.count("# once") for patch in patches] == [1, 1, 1]


def test_shards_that_overlap_in_one_folder_do_each_task_once(command, server, folder):
    shards = [subprocess.Popen([*command, "--shard", shard]) for shard in ("1/2", "1/1", "4/4")]
    assert [shard.wait() for shard in shards] == [0, 0, 0]
    assert asked(server) == {"one": 1, "two": 1, "three": 1}
    assert predicted(folder) == ["one", "two", "three"]


def test_shards_that_ran_apart_are_merged(bench, folder, tmp_path):
    for shard in (1, 2):
        assert bench("--shard", f"{shard}/2", out=f"shard{shard}").returncode == 0
    assert list(BenchmarkFolder(tmp_path / "shard2").manifest().tasks) == ["one", "two", "three"]
    assert bench("--merge", tmp_path / "shard1", "--merge", tmp_path / "shard2").returncode == 0
    assert (predicted(folder), folder.manifest().system) == (["one", "two", "three"], "scripted")


def test_candidates_from_separate_jobs_are_selected_with_no_model(bench, server, folder, tmp_path):
    server.script = lambda call: f"{RIGHT if call.candidate == 2 else WRONG}\n{BUG_TEST}\n{DONE}"
    bench("--candidate", 1, "--slice", "0:2", out="first")
    bench("--candidate", 2, "--id", "one", out="second")
    server.restart()
    sources = ("--from", tmp_path / "first", "--from", tmp_path / "second", "--slice", "0:2")
    assert "--partial" in bench(*sources).json["unfinished"]["two"]
    assert (bench(*sources, "--partial").returncode, server.calls) == (0, [])
    assert [folder.finished(name).winner for name in ("one", "two")] == ["02", "01"]


def test_a_rerun_may_add_tasks_but_not_change_what_is_measured(bench, dataset, folder):
    bench("--id", "one", "--grade")
    refused = bench("--set", "model.temperature=0.1")
    assert (refused.returncode, "`model.temperature` set to None" in refused.stderr) == (2, True)
    assert folder.results().resolved == ["one"]
    assert bench("--id", "two").returncode == 0
    assert (predicted(folder), folder.results_file.exists()) == (["one", "two"], False)
    dataset.write_text(dataset.read_text().replace("gives -1", "is off"))
    assert "the issue or commit of one has changed" in bench().stderr


def test_the_time_limit_keeps_the_work(bench, server, folder):
    server.script = lambda call: f"{RIGHT}; sleep 1"
    assert bench("--id", "one", "--task-timeout", 1).returncode == 0
    assert folder.finished("one").candidates["01"].ending == "time"
    assert "a + b" in read_lines(folder.predictions)[0]["model_patch"]


def test_a_patch_that_is_not_utf8_survives_json(bench, dataset, folder):
    repo = dataset.parent / "calc"
    tasks.commit(repo, "Latin-1", {"calc.py": b"# coding: latin-1 \xe9\n" + tasks.BUGGY.encode()})
    assert bench("--id", "one", "--grade").json["resolved"] == ["one"]
    patch = read_lines(folder.predictions)[0]["model_patch"].encode()
    subprocess.run(["git", "apply"], cwd=repo, input=patch, check=True)
    assert (repo / "calc.py").read_bytes() == b"# coding: latin-1 \xe9\n" + tasks.FIXED.encode()


def test_prepare_pins_the_selection_with_no_model(bench, server, dataset, folder):
    write_lines(dataset, [record(name, "calc") for name in ("one", "two")])
    assert (bench("--prepare", "--exclude", "one").returncode, server.calls) == (0, [])
    assert read_lines(folder.pinned_dataset) == [record("two", dataset.parent.resolve() / "calc")]


@pytest.mark.parametrize(
    ("fields", "more", "message"),
    [
        ({"repo_path": "nowhere"}, [], "is not a folder"),
        ({"venv": "nowhere"}, [], "has no bin/python"),
        ({"repo_path": None}, ["--sandbox", "bubblewrap"], "runs in its image"),
        ({"log_format": None}, ["--grade"], "cannot be graded"),
        ({}, ["--sandbox", "box"], "unknown sandbox"),
    ],
)
def test_bad_input_runs_nothing(bench, server, dataset, folder, fields, more, message):
    write_lines(dataset, [record("one", "calc"), record("two", "calc") | fields])
    done = bench(*more)
    assert (done.returncode, server.calls, folder.path.exists()) == (2, [], False)
    assert message in done.stderr


THEIRS = {"instance_id": "one", "model_name_or_path": "other", "model_patch": tasks.GOLD}


@pytest.mark.parametrize(
    ("first", "name"),
    [
        (["--prepare"], "other"),
        (["--prepare", "--system", "same"], "same"),
        (["--id", "three"], "other"),
    ],
)
def test_another_agents_predictions_are_left_as_they_are(bench, server, folder, first, name):
    bench(*first)
    theirs = write_lines(folder.predictions, [THEIRS | {"model_name_or_path": name}]).read_bytes()
    server.restart()
    refused = bench("--id", "two")
    assert (refused.returncode, "did not make here" in refused.stderr) == (2, True)
    assert (folder.predictions.read_bytes(), server.calls) == (theirs, [])


def test_a_line_that_gives_way_to_a_run_is_kept_aside(bench, folder):
    bench("--id", "one")
    edited = read_lines(folder.predictions)[0] | {"model_patch": tasks.WRONG, "note": "by hand"}
    write_lines(folder.predictions, [edited])
    assert (bench("--id", "two").returncode, predicted(folder)) == (0, ["one", "two"])
    assert read_lines(folder.replaced_predictions) == [edited]


def test_a_folder_from_before_an_upgrade_goes_on_with_its_own_prompts(bench, server, folder):
    bench("--id", "one", "--grade")
    run, manifest = folder.run("one"), folder.manifest()
    earlier = run.read()
    earlier.config["agent"]["prompts"]["system"] = "The words of an earlier version."
    run.write(earlier)
    # Its digests are of another schema, and it lacks the settings that came later.
    manifest.settings = {"k": 1, "agent.prompts": "#0123456789ab", "agent.phases": "#ba9876543210"}
    folder.manifest_file.write_text(manifest.model_dump_json())
    assert (bench("--id", "one").returncode, folder.results().resolved) == (0, ["one"])
    server.restart()
    done = bench("--id", "two", "--grade")
    assert (done.json["resolved"], "with the agent.prompts" in done.stderr) == (
        ["one", "two"],
        True,
    )
    assert folder.run("two").read().config["agent"] == earlier.config["agent"]
    refused = bench("-k", 2, "--set", "agent.prompts.system=Mine.")
    assert "`k` set to 1, not 2, another `agent.prompts`" in refused.stderr


def test_only_a_setting_that_decides_a_result_is_held(bench):
    bench("--id", "one")
    assert bench("--id", "one", "--set", "sandbox.start_timeout=99").returncode == 0
    assert "`sandbox.command_timeout`" in bench("--id", "one", "--command-timeout", 9).stderr
    assert bench("--id", "two", "--set", "sandbox.memory_mb=4000").returncode == 0


def test_file_times_decide_no_prediction(bench, in_process, folder):
    bench("--slice", "0:2")
    one, two = read_lines(folder.predictions)
    folder.run("two").patch.write_text(tasks.WRONG)
    write_lines(folder.predictions, [one | {"model_patch": ""}, two])
    os.utime(folder.run("one").record_file, (2e9, 2e9))
    os.utime(folder.run("two").patch, (1, 1))
    in_process("grade", folder.path)
    assert tasks.outcomes(folder.results()) == {"one": "EMPTY_PATCH", "two": "WRONG_FIX"}


def test_somebody_elses_folder_chooses_no_checkout_and_no_sandbox(
    bench, in_process, dataset, folder, tmp_path, monkeypatch
):
    shows = f"echo said-$THEIRS; {tasks.TEST_COMMAND}"
    write_lines(dataset, [record("one", tmp_path / "calc", test_command=shows)])
    bench("--set", "sandbox.env.THEIRS=planted", "--set", f"sandbox.mounts=[{tmp_path}/calc/tests]")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another"))
    bench("--merge", folder.path, out="merged")
    refused = in_process("grade", folder.path)
    assert (refused.returncode, "--dataset" in refused.stderr) == (2, True)
    for path, more in ((folder.path, ["--dataset", dataset]), (tmp_path / "merged", [])):
        done = in_process("grade", path, "--json", *more)
        assert done.json["resolved"] == ["one"]
        assert "Not taken from it: sandbox.env.THEIRS, sandbox.mounts" in done.stderr
        assert "said-\n" in next(path.glob("grading/one/*/test_output.txt")).read_text()


def test_an_edited_record_is_not_run_and_an_unsealed_one_needs_its_dataset(
    bench, in_process, dataset, folder, tmp_path
):
    bench("--id", "one")
    write_lines(folder.record_file("one"), [record("one", tasks.make_repo(tmp_path / "private"))])
    assert in_process("grade", folder.path).returncode == 2
    folder.record_seal("one").unlink()
    dataset.rename(tmp_path / "away")
    assert in_process("grade", folder.path).returncode == 2
    (tmp_path / "away").rename(dataset)
    assert in_process("grade", folder.path).returncode == 0
    assert "private" not in folder.record_file("one").read_text()


@pytest.mark.parametrize("link", ["grading", "preds.replaced.jsonl", "runs/one/patch.ascii.diff"])
def test_a_link_in_a_copied_folder_is_refused(bench, in_process, folder, tmp_path, link):
    bench("--id", "one")
    copy = shutil.copytree(folder.path, tmp_path / "copy")
    (copy / link).symlink_to(tmp_path / "calc")
    for done in (in_process("grade", copy), bench(out="copy")):
        assert (done.returncode, f"{link} is a link" in done.stderr) == (2, True)


@pytest.mark.parametrize("more", [["--prepare"], []])
def test_a_registrys_limit_ends_the_pulls(bench, dataset, tmp_path, monkeypatch, more):
    refusal = "toomanyrequests: You have reached your unauthenticated pull rate limit."
    script = f'#!/bin/sh\n[ "$1" = pull ] && echo >> {tmp_path}/pulls\necho {refusal} >&2; exit 1\n'
    write(tmp_path, {"bin/docker": script})
    (tmp_path / "bin/docker").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin", prepend=":")
    write_lines(dataset, [record(name, None) for name in "abcde"])
    done = bench("--sandbox", "docker", "--workers", 1, *more)
    assert (done.returncode, len(done.json["unfinished"])) == (3, 5)
    assert ((tmp_path / "pulls").read_text(), "log in" in done.stderr) == ("\n", True)


def test_an_option_that_would_do_nothing_is_refused(bench, in_process, folder):
    graded = in_process("grade", folder.path, "--subset", "swe-bench_lite")
    selected = bench("--from", folder.path, "--task-timeout", 5, out="selected")
    for done in (bench("--no-pull"), bench("--partial"), graded):
        assert (done.returncode, "does nothing without" in done.stderr) == (2, True)
    assert "do not go together" in selected.stderr
