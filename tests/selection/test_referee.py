"""The referee and the early stop, with scripted replies."""

import asyncio
import json
import shlex

import pytest

from crossfix import repair
from crossfix.runs.folder import RunFolder
from tests import example, needs
from tests.scripted import DONE, GIVEUP, Refuse
from tests.selection.pool import (
    ALSO_RIGHT,
    NARROW,
    OWN,
    RIGHT,
    SMALL_SUMS_ONLY,
    USELESS,
    adds,
    candidate,
)

TIE = {
    "useless": candidate(USELESS),
    "small": candidate(SMALL_SUMS_ONLY, **OWN),
    "right": candidate(ALSO_RIGHT, **OWN),
}


def writes(path, script):
    return f'echo {shlex.quote(script)} > "$SHARE/{path}"'


SEPARATES = writes("tests/bug/carry.sh", adds(7, 8))
NO_SUCH_SUM = writes("tests/bug/odd.sh", "false")


def referee(server, *steps):
    server.restart({0: {"referee": list(steps)}})
    return server


async def test_a_probe_shows_a_difference_and_a_test_settles_it(select, server):
    probe = writes("probes/carry.sh", ". ./calc.sh; add 7 8")
    selection = await select(TIE, referee=referee(server, probe, "true", SEPARATES, DONE))
    assert (selection.winner, selection.verified) == ("right", True)
    assert (selection.referee.verdict, selection.referee.patches) == (
        "separated",
        ["right", "small"],
    )
    assert "referee" in selection.reason
    opening, probed, idle, tested = (call.last for call in server.of(0))
    assert example.ISSUE in opening and "%10" in opening and "echo 0" not in opening
    assert "the patches differ" in probed
    assert "small [exit 0]\n5\n-- right [exit 0]\n15" in probed
    assert "carry.sh" not in idle
    assert "in favour of right" in tested


@pytest.mark.parametrize(
    ("steps", "verdict"),
    [
        ([DONE], "alike"),
        ([writes("tests/bug/same.sh", adds(1, 1))], "alike"),
        ([NO_SUCH_SUM], "all_fail"),
        ([writes("tests/regression/mislabelled.sh", adds(7, 8))], "undecided"),
        ([SEPARATES, GIVEUP], "undecided"),
        ([SEPARATES, Refuse(401)], "undecided"),
        ([SEPARATES, "echo 1", "echo 2"], "undecided"),
    ],
    ids=["done", "passed", "failed", "invalid", "giveup", "server", "turns"],
)
async def test_anything_else_leaves_the_ranking_as_it_was(select, server, steps, verdict):
    settings = {"selection.referee.turns": 3}
    selection = await select(TIE, settings=settings, referee=referee(server, *steps))
    assert (selection.winner, selection.verified) == ("small", verdict != "all_fail")
    assert selection.referee.verdict == verdict


async def test_it_cannot_promote_a_patch_that_did_not_tie(select, server):
    for_useless = writes("tests/bug/zero.sh", "grep -q 'echo 0' calc.sh")
    assert (await select(TIE, referee=referee(server, for_useless))).winner == "small"


async def test_a_command_that_never_ends_is_bounded(select, server):
    hang = writes("probes/hang.sh", "sleep 99")
    settings = {"selection.referee.seconds": 0.5}
    selection = await select(TIE, settings=settings, referee=referee(server, hang))
    assert (selection.winner, selection.referee.verdict) == ("small", "undecided")


@pytest.mark.parametrize(
    ("pool", "preset"),
    [
        ({"a": candidate(RIGHT, **OWN), "b": candidate(RIGHT)}, "default"),
        ({"a": candidate(NARROW), "b": candidate(RIGHT, adds(4, 4))}, "default"),
        (TIE, "paper"),
    ],
)
async def test_it_is_asked_only_about_a_tie(select, server, pool, preset):
    assert (await select(pool, preset, referee=server)).referee is None
    assert not server.calls


async def test_it_resumes_where_it_was_stopped(select, server, tmp_path):
    job = asyncio.create_task(select(TIE, referee=referee(server, SEPARATES, "sleep 99", DONE)))
    run = RunFolder(tmp_path / "run-default")
    while not any(
        getattr(e, "command", "") == "sleep 99" for h in run.hearings() for e in h.events()
    ):
        assert not job.done()
        await asyncio.sleep(0.02)
    job.cancel()
    await asyncio.gather(job, return_exceptions=True)
    record = await repair.resume(run.path)
    assert (record.winner, record.referee.turns, len(server.calls)) == ("right", 3, 3)


def edit(add):
    return f"sed -i.bak '1s/{{.*}}/{{ {add}; }}/' calc.sh && rm calc.sh.bak"


two_waves = needs.heavy("many whole runs")
SAME = example.repair()
SMALL = example.repair(edit("echo $((($1+$2)%10))"))
LONG = example.repair(edit("local sum=$(($1 + $2)); echo $sum"))
WIDER = example.repair(bug_test=example.WIDER_BUG_TEST)


@pytest.mark.parametrize(
    ("second", "steps", "ran", "asked"),
    [
        (SAME, [], 3, 0),
        (LONG, [DONE], 3, 1),
        (LONG, [GIVEUP], 4, 1),
        pytest.param(LONG, [Refuse(401)], 4, 1, marks=two_waves),
        pytest.param(LONG, [NO_SUCH_SUM, DONE], 4, 2, marks=two_waves),
        pytest.param(SMALL, [SEPARATES, DONE], 4, 2, marks=two_waves),
        (example.repair(example.NARROW), [], 4, 0),
        pytest.param(example.repair(find_tests=[GIVEUP]), [], 3, 0, marks=two_waves),
    ],
    ids=["same", "alike", "giveup", "server", "all_fail", "separated", "disagree", "others_tests"],
)
async def test_three_are_enough_only_if_they_agree(fix, server, second, steps, ran, asked):
    run = await fix({0: {"referee": steps}, 2: second, "*": WIDER}, {"k": 4})
    assert (len(run.candidates()), len(server.of(0))) == (ran, asked)
    status = "unverified" if NO_SUCH_SUM in steps else "verified"
    assert (run.read().status, run.read().winner) == (status, "01")


@two_waves
async def test_a_second_wave_is_held_to_the_first_hearings_test(fix, server):
    also_small = example.repair(edit("echo $((($2+$1)%9))"))
    longer = example.repair(edit("local total=$(($1 + $2)); echo $total"))
    script = {
        0: {"referee": [SEPARATES, DONE, DONE]},
        2: LONG,
        4: also_small,
        5: longer,
        "*": SMALL,
    }
    run = await fix(script, {"k": 5})
    selection = json.loads(run.selection.read_text())
    assert selection["winner"] == "02"
    assert (selection["referee"]["patches"], selection["referee"]["verdict"]) == (
        ["02", "05"],
        "alike",
    )
    assert (len(run.hearings()), run.read().referee.turns) == (2, 3)
