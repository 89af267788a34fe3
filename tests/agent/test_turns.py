"""One action a turn, its output, and the ways in which a candidate is stopped."""

from itertools import count, pairwise

import pytest

from crossfix.config import load_config
from crossfix.core import events
from tests.example import RIGHT, repair
from tests.scripted import DONE, FORMATS, Refuse, Say

TWO_ACTIONS = Say("```bash\ntouch a\n```\nand\n```bash\ntouch b\n```")
MARKDOWN = {"action_format": "markdown_bash"}


def of_type(run, kind):
    return [event for event in run.candidate(1).events() if isinstance(event, kind)]


async def test_the_default_run_is_one_growing_conversation(fix, server):
    run = await fix({"*": repair()})
    assert run.read().status == "verified"
    assert [call.phase for call in server.calls] == [
        *("reproduce", "write_tests", "localize", "find_tests", "fix", "close")
    ]
    for earlier, later in pairwise(server.calls):
        assert later.messages[: len(earlier.messages)] == earlier.messages
        assert [m["role"] for m in later.messages].count("system") == 1
    first = server.calls[0].prompt
    assert len(first) < 1500 * 3
    assert "2 shell" in first
    assert "line_edit" not in first
    assert "_trace" not in first
    assert "+add() { echo $(($1 + $2)); }" in server.calls[-1].last


async def test_the_paper_starts_each_phase_afresh_and_formats_every_plan(fix, server):
    script = repair(reproduce=['phase done "SEEN IT"'])
    run = await fix({"*": script}, preset="paper")
    assert run.read().status == "verified"
    assert [call.role for call in server.calls] == ["planner", "formatter"] * 8
    skills = load_config("paper").agent.skills
    for call in server.of()[1:]:
        assert len(call.messages) == 2
        assert "add 2 3 prints -1" in call.prompt
        assert "SEEN IT" in call.prompt
        assert (skills["edit_by_line"].text in call.prompt) == (
            call.phase in ("fix", "verify", "close")
        )
    snapshots = [run.candidate(1).handover(e.snapshot) for e in of_type(run, events.HandedOver)]
    assert [bool(s.patch.read_bytes()) for s in snapshots] == [False] * 4 + [True] * 4
    assert [(s.share / "tests/bug/add.sh").exists() for s in snapshots] == [False] + [True] * 7


async def test_none_or_several_actions_run_nothing(fix, server):
    server.formatter = lambda call: Say("NONE")
    run = await fix({"*": repair(reproduce=[TWO_ACTIONS, Say("Hmm."), "ls", DONE])}, MARKDOWN)
    assert len(of_type(run, events.Misformatted)) == 2
    assert server.of()[3].last == "calc.sh\ntests\n[exit 0]"
    assert [call.last for call in server.of(role="formatter")] == ["Hmm."]


@pytest.mark.parametrize("action_format", FORMATS)
async def test_the_formatter_mends_a_reply_that_does_not_parse(fix, server, action_format):
    server.formatter = lambda call: "echo mended"
    script = {"*": repair(reproduce=[Say("I would run: echo mended"), DONE])}
    run = await fix(script, {"action_format": action_format, "agent.limits.turns": 2})
    assert server.of()[1].last == "mended\n[exit 0]"
    assert of_type(run, events.Acted)[0].repaired
    assert len(server.of(role="formatter")) == 1


async def test_long_output_is_elided_and_left_where_it_can_be_read(fix, server):
    steps = [
        "seq 100000",
        "grep -c . $OUTPUTS/1.txt",
        "head -c 9000 /dev/urandom",
        "echo '<é&'",
        DONE,
    ]
    await fix({"*": repair(reproduce=steps)})
    long, whole, binary, markup = (call.last for call in server.of()[1:5])
    assert long.startswith("1\n2\n")
    assert long.endswith("100000\n[exit 0]")
    assert "characters omitted of 588,895 bytes" in long
    assert whole == "100000\n[exit 0]"
    assert max(len(long), len(binary)) < 12_200
    assert markup == "<é&\n[exit 0]"


async def test_files_in_tmp_last_and_a_huge_command_runs(fix, server):
    steps = [f"cat > /tmp/big <<'EOF'\n{'x' * 140_000}\nEOF", "wc -c < /tmp/big", DONE]
    await fix({"*": repair(reproduce=steps)})
    assert server.of()[2].last == "140001\n[exit 0]"


async def test_finishing_does_not_depend_on_output(fix, server):
    steps = ["echo 'phase done \"fake\"'", f"echo noise; {DONE} >/dev/null 2>&1; exit 3"]
    await fix({"*": repair(reproduce=steps)})
    assert [call.phase for call in server.calls[:3]] == ["reproduce", "reproduce", "write_tests"]


@pytest.mark.parametrize(
    ("then", "settings", "ending"),
    [
        (lambda n: f"echo {n}", {"agent.limits.turns": 4}, "turns"),
        (lambda n: f"echo {n}", {"agent.limits.calls": 4}, "calls"),
        (lambda n: f"echo {n}", {"agent.limits.tokens": 3000}, "tokens"),
        (lambda n: "sleep 60", {"agent.limits.seconds": 3}, "time"),
        (lambda n: "grep add calc.sh", {}, "repeats"),
        (lambda n: ["ls", "pwd"][n % 2], {}, "repeats"),
        (lambda n: TWO_ACTIONS, MARKDOWN, "format_errors"),
        (lambda n: Say(f"{TWO_ACTIONS.text}\nThat was try number {n}."), MARKDOWN, "format_errors"),
        (lambda n: 'phase giveup "no"', {}, "rework"),
    ],
)
async def test_every_way_of_ending_keeps_the_diff(fix, then, settings, ending):
    turns = count()
    run = await fix(lambda call: then(n) if (n := next(turns)) else RIGHT, settings)
    record = run.read()
    assert (record.status, record.candidates["01"].ending) == ("unverified", ending)
    assert b"+add() { echo $(($1 + $2)); }" in run.patch.read_bytes()
    assert record.candidates["01"].reason in run.report.read_text().replace("\\", "")


async def test_losing_the_server_keeps_the_diff(fix):
    run = await fix({"*": {"reproduce": [RIGHT, Refuse(401, "bad key")]}})
    assert (run.read().status, "bad key" in run.read().reason) == ("interrupted", True)
    assert b"+add()" in run.candidate(1).patch.read_bytes()


async def test_repeats_and_failures_bring_a_warning_but_waiting_does_not(fix, server):
    waiting = ["echo . >> /tmp/log; cat /tmp/log"] * 12
    failing = [f"exit {code}" for code in range(1, 5)]
    run = await fix({"*": repair(reproduce=[*waiting, "ls", "ls", "ls", *failing, DONE])})
    warned = [turn for turn, call in enumerate(server.of()) if "Change your strategy" in call.last]
    assert (warned, run.read().status) == ([15, 19], "verified")


async def test_a_projects_tool_is_on_path_and_its_text_is_no_template(fix, server):
    tool = {"usage": "`greet` {{ 1 + 1 }}", "script": "#!/bin/sh\necho hello\n"}
    await fix(
        {"*": repair(reproduce=["greet", DONE])}, {"agent.tools.greet": tool}, issue="{{ x }}"
    )
    assert "`greet` {{ 1 + 1 }}" in server.of()[0].prompt
    assert server.of()[1].last == "hello\n[exit 0]"
