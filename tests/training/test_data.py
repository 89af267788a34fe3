import json

import pytest

from crossfix.core import events
from crossfix.core.conversation import HIDDEN
from crossfix.core.errors import InputError
from crossfix.core.messages import Message, ToolCall
from crossfix.research.training import data
from crossfix.research.training.settings import Split, SynthSettings
from tests.benchmarks.tasks import make_repo
from tests.pipeline.sweeps import script
from tests.training.logs import graded, misformatted, opened, replied, turn


def rows_of(tmp_path, log, **options):
    folder = graded(tmp_path, {"task": {1: ("RESOLVED", log)}})
    return list(data.sft_rows(data.attempts([folder]), **options))


def replies(row):
    return [(m["content"], m["weight"]) for m in row["messages"] if m["role"] == "assistant"]


def test_each_reply_is_learned_once_under_its_own_phase(tmp_path):
    rows = rows_of(tmp_path, opened() + turn("a") + turn("b") + turn("c", "fix"))
    assert [(row["phase"], replies(row)) for row in rows] == [
        ("reproduce", [("a", 1), ("b", 1)]),
        ("fix", [("a", 0), ("b", 0), ("c", 1)]),
    ]


def test_replies_after_old_outputs_were_hidden_do_not_see_them(tmp_path):
    hid = [events.Hid(phase="reproduce", through_turn=1)]
    before, after = rows_of(
        tmp_path, opened() + turn("a", output="x" * 99) + turn("b") + hid + turn("c")
    )
    assert before["messages"][3]["content"] == "x" * 99
    assert after["messages"][3]["content"] == HIDDEN
    assert replies(after) == [("a", 0), ("b", 0), ("c", 1)]


def test_a_new_conversation_starts_a_new_row(tmp_path):
    _, second = rows_of(tmp_path, opened() + turn("a") + opened("memos") + turn("b"))
    assert [message["content"] for message in second["messages"]] == ["be brief", "memos", "b"]


@pytest.mark.parametrize(
    ("keep", "expected"), [(False, [("a", 1), ("b", 1)]), (True, [("a", 1), ("oops", 0), ("b", 1)])]
)
def test_a_format_error_is_never_learned(tmp_path, keep, expected):
    log = opened() + turn("a") + misformatted("oops") + turn("b") + misformatted("again")
    (row,) = rows_of(tmp_path, log, keep_format_errors=keep)
    assert replies(row) == expected


def test_a_mended_reply_is_learned_as_mended(tmp_path):
    mended = Message(role="assistant", content="well formed")
    acted = events.Acted(phase="fix", command="ls", rewritten=mended, repaired="no fence")
    (row,) = rows_of(tmp_path, [*opened(), replied("sloppy", "fix"), acted])
    assert replies(row) == [("well formed", 1)]


def test_tool_calls_take_the_form_that_templates_want(tmp_path):
    call = ToolCall(id="7", name="bash", arguments='{"command": "ls"}')
    log = opened(tools=({"type": "function"},)) + turn("", tool_calls=(call,), reasoning="hm")
    (row,) = rows_of(tmp_path, log)
    assert row["messages"][2]["tool_calls"][0]["function"]["arguments"] == {"command": "ls"}
    assert row["messages"][2]["reasoning_content"] == "hm"
    assert json.loads(row["tools"]) == [{"type": "function"}]


def test_a_pair_begins_where_candidates_of_one_task_part(tmp_path):
    start = opened() + turn("look")
    folders = [
        graded(tmp_path / "1", {"t": {1: ("WRONG_FIX", start + turn("bad") + turn("done"))}}),
        graded(tmp_path / "2", {"t": {2: ("RESOLVED", start + turn("good"))}}),
        graded(tmp_path / "3", {"t": {3: ("MISSING_ARTEFACT", start + turn("ungraded"))}}),
        graded(tmp_path / "4", {"other": {4: ("WRONG_FIX", start + turn("unrelated"))}}),
    ]
    (pair,) = data.preference_pairs(data.attempts(folders))
    texts = {key: [m["content"] for m in pair[key]] for key in ("prompt", "chosen", "rejected")}
    assert texts == {
        "prompt": ["be brief", "the issue", "look", "output of look"],
        "chosen": ["good"],
        "rejected": ["bad", "output of bad", "done"],
    }


def test_outputs_that_differ_make_no_pair_of_equal_replies(tmp_path):
    def log(seconds, fix):
        return opened() + turn("test", output=seconds) + turn("on") + opened("memos") + turn(fix)

    tasks = {"t": {1: ("RESOLVED", log("1 s", "good")), 2: ("REGRESSION", log("2 s", "bad"))}}
    (pair,) = data.preference_pairs(data.attempts([graded(tmp_path, tasks)]))
    assert (pair["prompt"][1]["content"], pair["chosen"][0]["content"]) == ("memos", "good")


def test_pairs_are_capped_and_spread_over_the_candidates(tmp_path):
    outcomes = ["RESOLVED"] * 3 + ["WRONG_FIX"] * 3
    task = {n: (outcome, opened() + turn(f"fix {n}")) for n, outcome in enumerate(outcomes, 1)}
    pairs = data.preference_pairs(data.attempts([graded(tmp_path, {"t": task})]), per_task=3)
    assert [(pair["chosen_candidate"], pair["rejected_candidate"]) for pair in pairs] == [
        ("01", "04"),
        ("02", "05"),
        ("03", "06"),
    ]


def test_synth_reads_nothing_of_the_held_out_tasks(tmp_path):
    tasks = {name: {1: ("RESOLVED", opened(name) + turn("a"))} for name in ("seen", "held")}
    tasks["failed"] = {1: ("WRONG_FIX", opened() + turn("a"))}
    data.synthesize([graded(tmp_path / "b", tasks)], ["seen", "failed"], SynthSettings(), tmp_path)
    assert [row["instance_id"] for row in data.read_rows(tmp_path / "sft.jsonl")] == ["seen"]
    assert data.read_training_tasks(tmp_path) == ["failed", "seen"]


@pytest.mark.parametrize(("tasks", "fraction", "count"), [(10, 0.3, 3), (2, 0.99, 1), (3, 0.01, 1)])
def test_the_split_leaves_tasks_on_both_sides_in_any_order(tasks, fraction, count):
    ids = [f"task-{number}" for number in range(tasks)]
    drawn = data.training_tasks(ids, Split(fraction=fraction))
    assert len(drawn) == count
    assert data.training_tasks(ids[::-1], Split(fraction=fraction)) == drawn


def test_another_kind_of_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="neither a run's folder nor a benchmark's"):
        data.attempts([tmp_path])


async def test_a_lone_run_is_trusted_as_far_as_its_tests_go(fix, tmp_path):
    run = await fix(script, {"k": 3}, repo=make_repo(tmp_path / "calc"))
    (task,) = data.attempts([run.path])
    assert [one.name for one in task.right] == [run.read().winner]
    assert [one.name for one in task.wrong] == ["01"]
    assert data.attempts([(await fix({}, {"agent.gates": False})).path]) == []
