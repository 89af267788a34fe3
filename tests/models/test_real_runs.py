"""Whole runs on SmolLM2. It repairs nothing, but the servers, tokens and caches are real."""

import json

from crossfix.core import events
from crossfix.core.messages import Usage
from tests import needs
from tests.example import ISSUE
from tests.models import smollm

pytestmark = needs.heavy("SmolLM2's weights")


def only(command):
    """A model this small writes a command only when a grammar leaves it no choice."""
    return {"grammar": f'root ::= "```bash\\n" {command} "\\n```"'}


def extending_calls(log):
    """The calls whose prompt extends the last one: no handover or hiding lies between."""
    extends = False
    for event in log:
        if isinstance(event, events.Opened | events.Hid):
            extends = False
        elif isinstance(event, events.Replied) and event.role != "formatter":
            if extends:
                yield event.reply.usage
            extends = True


def test_a_fix_on_llama_cpp_survives_an_overflow_and_keeps_its_cache(crossfix, repo, tmp_path):
    routes = [
        {"role": "memo", "max_tokens": 16},
        {"phase": "reproduce", "extra_body": only('"echo " [a-z]{4,12} " $RANDOM"')},
        # Each digit is a token, so this overflows where ordinary text of its length would fit.
        {"extra_body": only("\"seq 1000 9999 | tr -d '\\\\n' # \" [a-z]{4}")},
    ]
    server_log = tmp_path / "server.log"
    model = {"name": f"local:{smollm.as_gguf()}", "context_tokens": 2048, "routes": routes}
    settings = {
        "model": model | {"serve": {"args": ["--log-file", str(server_log)]}},
        "agent": {"limits": {"phase_turns": 12, "turns": 14}, "direct": {"when": "never"}},
    }
    (tmp_path / "config.yaml").write_text(json.dumps(settings))
    done = crossfix(
        *("fix", ISSUE, "--repo", repo, "--config", tmp_path / "config.yaml"),
        *("--out", tmp_path / "run", "--json"),
    )
    assert (done.returncode, done.json["status"]) == (1, "no_patch"), done.stderr
    log = list(events.read_events(tmp_path / "run/candidates/01/events.jsonl"))
    assert log[-1].ending == "turns"
    assert "exceeds the available context size (2048 tokens)" in server_log.read_text()
    assert any(isinstance(event, events.HandedOver) and event.cause == "context" for event in log)
    usage = sum(extending_calls(log), Usage())
    print(f"{usage.cached_tokens:,} of {usage.prompt_tokens:,} cached in {usage.calls} calls")
    assert usage.calls >= 10
    assert usage.cached_tokens >= 0.9 * usage.prompt_tokens


@needs.package("torch", "transformers")
def test_the_demo_runs_live_from_one_command(crossfix, tmp_path):
    done = crossfix(
        *("demo", "--model", f"local:{smollm.REPOSITORY}", "--out", tmp_path / "run", "--json"),
        *("--set", "agent.limits.turns=2", "--set", "model.max_tokens=16"),
    )
    assert (done.returncode, done.json["status"]) == (1, "no_patch"), done.stderr
    assert not done.json["recorded_replies"]
    totals = json.loads((tmp_path / "run/run.json").read_text())["totals"]
    assert totals["calls"] >= 2
    assert totals["completion_tokens"] > 0
