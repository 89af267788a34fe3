"""Sweeps that really train, on the CPU."""

import json
import socket

from crossfix.core.events import Replied, read_events
from crossfix.research.pipeline.file import STAGES
from tests import needs
from tests.pipeline.sweeps import ran, read, script, write_pipeline
from tests.training import tiny

pytestmark = [needs.package("snakemake", "trl"), needs.heavy("a download, and two minutes")]
SHORT_PROMPTS = {"system": "Fix it.", "opening": "{{ issue }}", "phase": "{{ phase }}"}
TOY = {"reward": "toy", "steps": 1, "rollouts": 2, "turns": 1, "reply_tokens": 8}


def changed(before, after):
    return any(not weights.equal(after[name]) for name, weights in before.items())


def test_all_nine_stages(tmp_path, server, crossfix):
    server.script = script
    file = write_pipeline(
        tmp_path,
        server.url,
        stages=list(STAGES),
        train={"ids": ["one"]},
        agent={"prompts": SHORT_PROMPTS, "formatter": "never"},
        sft={
            "base": "HuggingFaceTB/SmolLM2-135M-Instruct",
            "steps": 3,
            "learning_rate": 0.001,
            "max_length": 256,
            "too_long": "skip",
        },
        rl=TOY,
        bench_post={"k": 1, "model": {"max_tokens": 16}, "agent": {"limits": {"turns": 1}}},
    )
    ran(crossfix("pipeline", file, "--json"))
    out = tmp_path / "sweep"

    losses = read(out / "sft/summary.json")["adapters"]["all"]["loss"]
    assert losses[-1] < losses[0]
    assert changed(*(tiny.weights(out / stage / "adapters/all") for stage in ("sft", "rl")))

    assert [run.name for run in (out / "bench_post/01/runs").iterdir()] == ["two"]
    log = read_events(out / "bench_post/01/runs/two/candidates/01/events.jsonl")
    (reply,) = (event.reply for event in log if isinstance(event, Replied))
    assert "adapter-all" in reply.model

    report = read(out / "report/report.json")
    assert report["total"] == 1
    assert "kept out of the evaluation" in report["notes"][0]
    assert "toy reward" in json.dumps(report["notes"])
    assert crossfix("pipeline", file, "--json").json["jobs"] == 0


def test_training_over_two_processes(tmp_path, server, crossfix):
    server.script = script
    file = write_pipeline(
        tmp_path,
        server.url,
        stages="bench synth sft rl",
        first_candidate=2,
        k=1,
        agent={"prompts": SHORT_PROMPTS, "formatter": "never"},
        sft={"base": tiny.save_model(tmp_path / "tiny"), "steps": 2},
        rl=TOY | {"steps": 2, "rollouts": 3, "turns": 2},
    )
    # This is accelerate's way to start several processes on one machine; with no GPU they use gloo.
    launch = ["--multi_gpu", "--num_processes", "2", "--main_process_port", str(free_port())]
    (tmp_path / "two.yaml").write_text(
        json.dumps({"executor": "local", "default": {"accelerate": launch}})
    )
    ran(crossfix("pipeline", file, "--json", "--cluster", tmp_path / "two.yaml"))
    out = tmp_path / "sweep"
    assert changed(*(tiny.weights(out / stage / "adapters/all") for stage in ("sft", "rl")))
    assert {rollout.name[0] for rollout in (out / "rl/rollouts/2").iterdir()} == {"0", "1"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
