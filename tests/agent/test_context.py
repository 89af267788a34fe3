"""Long work in a small window."""

from itertools import pairwise

import pytest

from crossfix.core import events
from tests.example import ISSUE, repair
from tests.scripted import DONE

NOISY = [f"seq {n} {n + 600}" for n in range(10_000, 10_030)]


def kinds(run):
    return [
        event.cause if isinstance(event, events.HandedOver) else event.type
        for event in run.candidate(1).events()
    ]


async def test_old_outputs_are_hidden_in_blocks_before_any_memo(fix, server):
    server.context_tokens = 16_000
    run = await fix({"*": repair(reproduce=[*NOISY, DONE])})
    assert run.read().status == "verified"
    assert 1 <= kinds(run).count("hid") <= 4
    assert server.of(role="memo") == []
    broken = [a for a, b in pairwise(server.calls) if not b.prompt.startswith(a.prompt)]
    assert len(broken) == kinds(run).count("hid")
    assert max(len(call.prompt) // 4 for call in server.calls) < 16_000


@pytest.mark.parametrize(
    ("settings", "window", "cause"),
    [
        ({"agent.context_pressure": "memo"}, 16_000, "context"),
        ({"agent.handover_turns": 12}, 10**5, "turns"),
    ],
)
async def test_a_memo_carries_the_work_into_a_new_conversation(
    fix, server, settings, window, cause
):
    server.context_tokens = window
    run = await fix({"*": repair(reproduce=[*NOISY, DONE])}, settings)
    assert (run.read().status, cause in kinds(run)) == ("verified", True)
    fresh = server.calls[server.calls.index(server.of(role="memo")[0]) + 1]
    assert len(fresh.messages) == 2
    assert "memo 1" in fresh.last
    assert all(ISSUE in call.prompt for call in server.calls)


@pytest.mark.parametrize("pressure", ["hide_then_memo", "memo"])
async def test_an_overflow_is_followed_by_a_smaller_prompt(fix, server, pressure):
    steps = repair(reproduce=[*NOISY, DONE])

    def script(call):
        server.context_tokens = 6000  # Smaller than the server said at the start.
        return steps[call.phase].pop(0) if steps.get(call.phase) else DONE

    run = await fix(script, {"agent.context_pressure": pressure})
    sizes = [len(call.prompt) for call in server.calls]
    assert run.read().status == "verified"
    overflows = [(size, after) for size, after in pairwise(sizes) if size // 4 > 6000]
    assert overflows
    assert all(after < size for size, after in overflows)


async def test_a_reply_too_large_for_the_window_does_not_end_the_work(fix, server):
    server.context_tokens = 4000
    run = await fix({"*": repair(reproduce=[f"echo {'x' * 30_000} >/dev/null", DONE])})
    assert run.read().status == "verified"


async def test_an_issue_that_cannot_fit_says_so(fix, server):
    server.context_tokens = 2000
    record = (await fix({}, issue="word " * 5000, preset="paper")).read()
    assert (record.status, record.candidates["01"].ending) == ("no_patch", "context")
    assert len(server.calls) <= 2


async def test_the_bulk_of_a_long_issue_goes_to_a_file_that_the_model_can_read(fix, server):
    server.context_tokens = 32_768
    log = [f"12:00:00 INFO worker took job {n} from the queue" for n in range(8000)]
    log[5000] = "ValueError: the sum is negative"
    issue = "\n".join([ISSUE, *log, "It began last week."])
    script = repair(reproduce=['grep "job 4321 " "$OUTPUTS/issue.md"', DONE])
    run = await fix({"*": script}, issue=issue)
    assert run.read().status == "verified"
    for kept in (ISSUE, log[5000], "It began last week.", "$OUTPUTS/issue.md"):
        assert kept in server.calls[0].last
    assert log[4321] not in server.calls[0].last
    assert log[4321] in server.calls[1].last
