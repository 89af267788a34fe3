"""Whole sweeps: real Snakemake, sandboxes and grading, and scripted replies."""

import json
import shutil
import signal
import subprocess
import threading
from collections import Counter

import psutil
import pytest
import yaml

from crossfix.research.training.data import read_rows
from tests import needs
from tests.benchmarks.tasks import make_dataset
from tests.pipeline.sweeps import EXAMPLES, PIPELINE, ran, read, script, task_of, write_pipeline
from tests.scripted import DONE, Refuse, Say

pytestmark = needs.package("snakemake", "statsmodels")
slow = needs.heavy("a quarter of a minute")


@pytest.fixture
def sweep(tmp_path, server, crossfix):
    server.script = script

    def run(*options, **settings):
        file = write_pipeline(tmp_path, server.url, **settings)
        return crossfix("pipeline", file, "--json", *options)

    return run


def test_a_sweep_is_made_once_and_new_weights_only_select_again(sweep, server, tmp_path):
    out, stages = tmp_path / "sweep", {"stages": "bench synth tts", "train": {"ids": ["one"]}}
    assert "bench/01" in ran(sweep("--dry-run", **stages))
    assert not out.exists()

    ran(sweep(**stages))
    assert read(out / "bench/01/results.json")["resolved"] == []
    assert read(out / "tts/results.json")["resolved"] == ["one", "two"]
    made = read(out / "bench/02/stage.json")
    assert (made["settings"]["seed"], made["settings"]["first_candidate"]) == (1000, 2)
    assert "crossfix" in made["versions"]

    sent = [call.messages for call in server.of(2) if task_of(call) == "one"]
    rows = list(read_rows(out / "synth/sft.jsonl"))
    assert len(rows) == len(sent)
    for row, request in zip(rows, sent, strict=True):
        assert [m["content"] for m in row["messages"][:-1]] == [m["content"] for m in request]
    (pair,) = read_rows(out / "synth/dpo.jsonl")
    assert "a + b" in json.dumps(pair["chosen"]) and "a * b" in json.dumps(pair["rejected"])

    server.restart()
    shutil.rmtree(out / ".snakemake")
    again = sweep(**stages, selection={"bug_weight": 0.5})
    assert ran(again) == ["tts"]
    assert "selection.bug_weight changed" in again.stderr
    assert read(out / "tts/stage.json")["settings"]["selection"]["bug_weight"] == 0.5
    assert len(list(out.glob("superseded/*/tts/results.json"))) == 1
    assert sweep(**stages, selection={"bug_weight": 0.5}).json["jobs"] == 0
    assert server.calls == []


@slow
def test_an_earlier_sweep_is_checked_and_then_reused(sweep, server, tmp_path):
    ran(sweep(out="first", stages="bench"))
    server.restart()
    reusing = {"out": "second", "reuse": {"bench": "first"}, "stages": "bench tts"}
    assert "made for other tasks" in sweep("--set", "tasks.ids=[one]", **reusing).stderr
    assert "with another `model.name`" in sweep("--set", "model.name=other", **reusing).stderr
    assert "bench/03 is missing" in sweep(k=3, **reusing).stderr

    assert ran(sweep(**reusing)) == ["prepare/tasks", "tts"]
    assert read(tmp_path / "second/tts/results.json")["resolved"] == ["one", "two"]
    assert read(tmp_path / "second/bench/01/stage.json")["reused_from"].endswith("first/bench/01")
    assert sweep(out="second", stages="tts").json["jobs"] == 0
    assert server.calls == []

    shutil.rmtree(tmp_path / "first/bench/02/runs/two")
    damaged = sweep(**reusing)
    assert (damaged.returncode, "lacks runs/two" in damaged.stderr) == (2, True)


@slow
def test_other_grading_keeps_the_runs(sweep, server, tmp_path):
    settings, logs = {"stages": "bench", "k": 1, "tasks": ["one"]}, []
    for grade in ({}, {"timeout": 90.5}, {}):
        assert "bench/01" in ran(sweep(**settings, grade=grade))
        results = read(tmp_path / "sweep/bench/01/results.json")
        logs.append(results["tasks"]["one"]["verdict"]["logs"])
    assert logs[0] == logs[2] != logs[1]
    assert [call.phase for call in server.calls].count("reproduce") == 1


@slow
def test_a_mounted_folder_shows_neither_the_dataset_nor_the_sweep(sweep, server, tmp_path):
    look = f"grep -rls 'FAIL_TO_PAS[S]' {tmp_path}; ls {tmp_path}/*.yaml; {DONE}"
    server.script = lambda call: look if call.phase == "reproduce" else script(call)
    ran(sweep(stages="bench", k=1, tasks=["one"], sandbox={"mounts": [str(tmp_path)]}))
    seen = server.calls[1].last
    assert "pipeline.yaml" in seen and ".json" not in seen


@slow
def test_a_record_that_cannot_be_graded_spends_nothing(sweep, server, tmp_path):
    dataset = make_dataset(tmp_path)
    dataset.write_text(dataset.read_text().replace("log_format", "format"))
    done = sweep()
    assert (done.returncode, "has no `log_format`" in done.stderr, server.calls) == (2, True, [])


@slow
def test_a_failed_smoke_test_spends_nothing_more(sweep, server, tmp_path):
    server.script = lambda call: Say("I would rather not.")
    done = sweep(stages="test bench", agent={"formatter": "never"})
    assert (done.returncode, "wrote no command" in done.stderr) == (2, True)
    assert not (tmp_path / "sweep/bench").exists()


@slow
def test_a_task_that_keeps_failing_stops_the_sweep_unless_it_is_given_up(sweep, server, tmp_path):
    server.script = lambda call: Refuse(400) if task_of(call) == "two" else script(call)
    failed = sweep(stages="bench tts", k=1)
    assert (failed.returncode, "started again" in failed.stderr) == (3, True)
    ran(sweep("--partial", stages="bench tts", k=1))
    results = read(tmp_path / "sweep/tts/results.json")
    assert results["tasks"]["two"]["verdict"]["outcome"] == "MISSING_ARTEFACT"
    assert max(Counter(c.prompt for c in server.calls if task_of(c) == "one").values()) == 1


@slow
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_sweep_leaves_no_process_and_carries_on(sweep, server, tmp_path, stop):
    reached, released = threading.Event(), threading.Event()

    def stalling(call):
        if call.phase == "fix":
            reached.set()
            released.wait(120)
        return script(call)

    server.script, settings = stalling, {"stages": "bench", "k": 1, "tasks": ["one"]}
    in_background = ["bash", "-c", 'trap "" INT; exec "$@"', "bash"]
    file = write_pipeline(tmp_path, server.url, **settings)
    with subprocess.Popen([*in_background, *PIPELINE, file]) as process:
        assert reached.wait(120)
        assert "another `crossfix pipeline`" in sweep(**settings).stderr
        started = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
        assert process.wait(120) == (130 if stop == signal.SIGTERM else -stop)
    _, left = psutil.wait_procs(started, 10)
    assert [one for one in left if one.status() != psutil.STATUS_ZOMBIE] == []
    released.set()
    assert ran(sweep(**settings)) == ["bench/01"]
    assert [call.phase for call in server.calls].count("reproduce") == 1


@slow
def test_the_shipped_ablations_take_their_parts_away(sweep, server, tmp_path):
    def one_phase_or_many(call):
        alone = "You work in phases: fix." in call.prompt
        return f"sed -i 's/a - b/a + b/' calc.py && {DONE}" if alone else script(call)

    server.script = one_phase_or_many
    shipped = yaml.safe_load((EXAMPLES / "pipeline/ablations.yaml").read_text())
    variants = {name: one for name, one in shipped["variants"].items() if name.startswith("no-")}
    ran(sweep(k=1, tasks=["one"], stages="bench report", preset="paper", variants=variants))

    def log(variant):
        folder = tmp_path / "sweep" / (variant and f"variants/{variant}")
        return (folder / "bench/01/runs/one/candidates/01/events.jsonl").read_text()

    for variant, gone in [
        ("no-phases", '"phase":"localize"'),
        ("no-formatter", '"role":"formatter"'),
        ("no-tools", "line_trace"),
        ("no-handover", "This is a new conversation"),
    ]:
        assert gone in log("") and gone not in log(variant), variant
    assert len(read(tmp_path / "sweep/report/report.json")["changes"]) == 5 * 4 // 2
