import json

import pytest
import yaml

from crossfix.config import Layer, load_config
from crossfix.core.errors import InputError
from crossfix.research.benchmarks.datasets import Shard
from crossfix.research.benchmarks.grading import Grading, grade
from crossfix.research.benchmarks.predictions import changed_paths
from crossfix.research.benchmarks.workers import Watcher
from tests.benchmarks import tasks
from tests.benchmarks.tasks import BREAKING, BUGGY, GOLD, WRONG, diff, outcomes, record


@pytest.fixture
def calc(tmp_path):
    return tasks.make_repo(tmp_path / "calc")


@pytest.fixture
def enter(tmp_path, calc):
    def enter(patches, others=(), **fields):
        rows = [record(name, calc, **fields) for name in (*patches, *others)]
        return tasks.enter_predictions(tmp_path / "out", rows, patches)

    return enter


class Counting(Watcher):
    waiting = None

    def planned(self, waiting, done):
        self.waiting = waiting


async def graded(folder, watcher=None, **options):
    return await grade(Grading(folder, load_config(), workers=2, **options), watcher or Watcher())


def test_each_kind_of_failure_counts_against_the_whole_set(enter, calc):
    cheat = diff("tests/test_calc.py", tasks.OLD_TESTS, "")
    patches = {
        "right": GOLD + cheat,
        "wrong": WRONG,
        "breaking": BREAKING,
        "stale": GOLD.replace("a - b", "a / b"),
        "empty": None,
        "cheat": cheat,
    }
    folder = enter(patches, others=["lost"])
    done = tasks.run_crossfix("grade", folder.path, "--json", "--workers", 2)
    assert outcomes(folder.results()) == {
        "right": "RESOLVED",
        "wrong": "WRONG_FIX",
        "breaking": "REGRESSION",
        "stale": "PATCH_DID_NOT_APPLY",
        "empty": "EMPTY_PATCH",
        "cheat": "EMPTY_PATCH",
        "lost": "MISSING_ARTEFACT",
    }
    printed = json.loads(done.stdout)
    assert (done.returncode, printed["resolved"], printed["total"]) == (3, ["right"], 7)
    assert "no verdict for 1 task; lost: it has no prediction" in done.stderr
    assert printed["tasks"]["right"]["created_at"] == "2024-05-06T07:08:09+00:00"
    assert tasks.git(calc, "status", "--porcelain", "--ignored") == ""


async def test_a_verdict_is_reused_only_for_the_same_patch_and_record(enter):
    counting = Counting()
    assert (await graded(enter({"a": GOLD}), counting)).resolved == ["a"]
    assert (await graded(enter({"a": GOLD}), counting)).resolved == ["a"]
    assert counting.waiting == 0
    assert (await graded(enter({"a": WRONG}))).resolved == []
    assert (await graded(enter({"a": GOLD}, FAIL_TO_PASS=["another"]))).resolved == []


async def test_candidates_give_pass_at_1_and_the_oracle(enter):
    folder = enter({"a": WRONG, "b": ""}, others=["lost"])
    for name, patches in {"a": [WRONG, GOLD, GOLD, ""], "b": [""]}.items():
        for number, patch in enumerate(patches, 1):
            candidate = folder.run(name).candidate(number)
            candidate.path.mkdir(parents=True)
            candidate.patch.write_text(patch)
    await graded(folder, candidates=True, shard=Shard(1, 3))
    assert not folder.results_file.exists()
    results = await graded(folder, counting := Counting(), candidates=True)
    assert (results.resolved, results.oracle, counting.waiting) == ([], ["a"], 0)
    assert results.pass_at_1 == pytest.approx((2 / 4 + 0 + 0) / 3)
    assert len(list(folder.grading.glob("a/*/verdict.json"))) == 2


async def test_a_broken_environment_is_not_scored_and_is_tried_again(enter):
    folder = enter({"a": GOLD}, test_command="no-such-runner {tests}")
    assert "even with its own `patch`" in (await graded(folder)).ungraded()["a"]
    await graded(folder, counting := Counting())
    assert counting.waiting == 1


async def test_a_repository_that_has_changed_since_the_run_is_not_scored(enter, calc):
    folder = enter({"a": GOLD})
    (calc / "calc.py").write_text(tasks.FIXED)
    assert "does not apply either" in (await graded(folder)).ungraded()["a"]


async def test_a_verdict_does_not_outlive_an_edit_of_the_checkout_or_a_new_limit(enter, calc):
    folder, counting = enter({"a": GOLD}), Counting()
    (calc / "notes.txt").write_text("mine\n")
    assert (await graded(folder)).resolved == ["a"]
    tasks.commit(calc, "The same files", {})
    await graded(folder, counting)
    assert counting.waiting == 0
    (calc / "calc.py").write_text(BUGGY.replace("2 * a", "3 * a"))
    assert outcomes(await graded(folder)) == {"a": "REGRESSION"}
    roomy = load_config(layers=[Layer.setting("test", "sandbox.memory_mb", 4000)])
    await grade(Grading(folder, roomy), counting)
    assert counting.waiting == 1


async def test_a_task_whose_name_leads_out_of_the_folder_is_refused(enter):
    folder = enter({"a": GOLD})
    folder.manifest_file.write_text(folder.manifest_file.read_text().replace('"a"', '"../a"'))
    with pytest.raises(InputError, match="a task's name is a path"):
        await graded(folder)


async def test_patched_code_runs_in_the_sandbox_and_within_the_limit(enter, tmp_path):
    marker = tmp_path / "escaped"
    code = f"import os, time\nos.system('touch {marker}')\ntime.sleep(600)\n"
    results = await graded(enter({"a": diff("calc.py", BUGGY, code + BUGGY)}, patch=""), timeout=1)
    verdict = results.tasks["a"].verdict
    assert (verdict.outcome, verdict.detail) == ("WRONG_FIX", "the tests ran past 1 s")
    assert not marker.exists()


JUNIT = """if python3 -m unittest tests.test_calc; then r=; else r='<failure/>'; fi
echo "<testsuite><testcase classname='c' name='t'>$r</testcase></testsuite>" > $JUNIT_DIR/r.xml"""


@pytest.mark.parametrize(
    ("log_format", "command", "name"),
    [("exit_code", tasks.TEST_COMMAND, "test_command"), ("junit", JUNIT, "c::t")],
    ids=["exit_code", "junit"],
)
async def test_formats_that_need_no_log(enter, log_format, command, name):
    fields = {"log_format": log_format, "test_command": command, "FAIL_TO_PASS": [name]}
    folder = enter({"a": GOLD, "b": WRONG}, **fields, PASS_TO_PASS=[])
    assert outcomes(await graded(folder)) == {"a": "RESOLVED", "b": "WRONG_FIX"}


async def test_a_record_without_failing_tests_is_refused_rather_than_resolved(enter):
    with pytest.raises(InputError, match="a has no `FAIL_TO_PASS`"):
        await graded(enter({"a": GOLD}, FAIL_TO_PASS=[]))


def test_the_submission_folder_has_the_leaderboards_layout(enter, tmp_path):
    folder = enter({"a": GOLD})
    for number in (1, 2):
        folder.run("a").candidate(number).path.mkdir(parents=True)
        folder.run("a").candidate(number).log.write_text("{}\n")
    out = tmp_path / "20270102_crossfix"
    done = tasks.run_crossfix("grade", folder.path, "--submission", out)
    assert (done.returncode, done.stdout) == (0, "crossfix resolves 1 of 1 (100.0%)\n")
    assert {str(file.relative_to(out)) for file in out.rglob("*.*")} == {
        *("README.md", "all_preds.jsonl", "metadata.yaml"),
        *("logs/a/patch.diff", "logs/a/test_output.txt"),
        *("trajs/a/candidates/01/events.jsonl", "trajs/a/candidates/02/events.jsonl"),
    }
    assert yaml.safe_load((out / "metadata.yaml").read_text())["tags"]["system"]["attempts"] == "2+"


def test_paths_are_read_from_a_diff_as_git_writes_them(calc):
    names = {"a b/c b/d.py", 'quo"te.txt', "é.txt", "moved here.py", "calc.py"}
    (calc / "calc.py").rename(calc / "moved here.py")
    text = "diff --git a/inner b/inner\nrename from inner\n"
    tasks.commit(calc, "More", dict.fromkeys(names - {"calc.py", "moved here.py"}, text))
    assert changed_paths(tasks.git(calc, "show", "-M", "--format=")) == names
