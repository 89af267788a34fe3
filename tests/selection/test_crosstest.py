"""Selection with real sandboxes."""

import json
import sys
from pathlib import Path

import pytest

from crossfix import repair
from crossfix.core.errors import SandboxError
from crossfix.runs.folder import RunFolder
from crossfix.testing import Judge
from tests import needs
from tests.example import FIXED
from tests.selection.pool import (
    ALSO_RIGHT,
    NARROW,
    OWN,
    REGRESSING,
    RIGHT,
    SUBTRACTS,
    USELESS,
    adds,
    calc,
    candidate,
    diff,
)

both_presets = pytest.mark.parametrize("preset", ["default", "paper"])
UNSANDBOXED = {"sandbox.kind": "none"}
"""For tests that count their own runs in a file."""


def junit(**cases):
    """A script that exits 0, and reports each case as its command's output says."""
    body = "".join(
        f"<testcase name='{name}'>$({check})</testcase>" for name, check in cases.items()
    )
    return f'echo "<testsuite>{body}</testsuite>" > "$JUNIT_DIR/r.xml"'


def case(command):
    return f"{command} || echo '<failure/>'"


def matrix_of(selection):
    return json.loads(Path(selection.run, "matrix.json").read_text())


@both_presets
async def test_the_right_patch_wins_among_every_kind_of_wrong_one(select, preset):
    pool = {
        "narrow": candidate(NARROW, **OWN),
        "regressing": candidate(REGRESSING, adds(2, 3), "true"),
        "empty": candidate("", adds(4, 4), SUBTRACTS),
        "stale": candidate(RIGHT.replace("sub()", "gone()"), **OWN),
        "only_tests": candidate(diff({"tests/sub.sh": "true\n"})),
        "right": candidate(RIGHT),
        "twin": candidate(RIGHT, **OWN),
    }
    selection = await select(pool, preset)
    assert (selection.winner, selection.verified) == ("twin", True)
    standings = {each.name: each for each in selection.candidates}
    assert standings["right"].duplicate_of == "twin"
    assert standings["empty"].excluded == "its patch is empty"
    assert standings["only_tests"].excluded == "its patch changes only tests"
    assert "does not apply" in standings["stale"].excluded
    for test in matrix_of(selection)["tests"]:
        assert all(Path(selection.run, log).is_file() for log in test["logs"].values())


@both_presets
async def test_verified_needs_a_bug_test_that_fails_at_the_start(select, preset):
    selection = await select({"a": candidate(USELESS, "true", SUBTRACTS)}, preset)
    assert (selection.status, selection.strength) == ("unverified", "none")
    assert "valid bug test" in selection.evidence[-1] + selection.evidence[-2]


@both_presets
async def test_the_users_tests_outrank_all_others(select, preset):
    pinned = '. ./calc.sh; [ "$(add 4 4)" = 5 ]'
    pool = {name: candidate(NARROW, pinned, SUBTRACTS) for name in "abc"} | {"d": candidate(RIGHT)}
    selection = await select(pool, preset, tests=[adds(4, 4), SUBTRACTS])
    assert selection.winner == "d"
    assert selection.missing == [f"it fails {name}/bug/0.sh" for name in "abc"]


@both_presets
async def test_the_users_tests_verify(select, preset):
    assert (await select({"d": candidate(RIGHT)}, preset, tests=[adds(4, 4), SUBTRACTS])).verified


async def test_no_patch(select):
    selection = await select({"a": candidate("", **OWN)})
    assert (selection.status, selection.executions) == ("no_patch", 0)


async def test_a_test_that_passes_without_the_fix_is_no_evidence(select):
    unchanged = '. ./calc.sh; [ "$(add 2 3)" != 5 ]'
    pool = {"a": candidate(USELESS, ["true", unchanged]), "b": candidate(RIGHT, **OWN)}
    selection = await select(pool)
    assert (selection.winner, selection.strength) == ("b", "moderate")
    assert list(selection.ignored_tests.values()) == ["it passes on the starting tree"] * 2


async def test_a_patch_cannot_win_by_editing_a_test(select):
    cheat = REGRESSING + diff({"tests/sub.sh": "true\n"})
    pool = {
        "a": candidate(cheat, **OWN),
        "b": candidate(calc(f"echo $(($1 + $2)){' ' * 60}"), **OWN),
    }
    assert (await select(pool)).winner == "b"


async def test_a_conftest_that_skips_everything_does_not_win(select, repo, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    (repo / "test_calc.py").write_text(
        "import subprocess\ndef test_add():\n"
        "    assert subprocess.getoutput('. ./calc.sh; add 2 3') == '5'\n"
    )
    skip = "import pytest\n@pytest.fixture(autouse=True)\ndef s(): pytest.skip()\n"
    run = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q test_calc.py"
    pool = {"a": candidate(USELESS + diff({"conftest.py": skip})), "b": candidate(RIGHT, run)}
    selection = await select(pool, settings={"selection.repeats": 0})
    assert selection.winner == "b"
    assert matrix_of(selection)["tests"][0]["after"] == {"a": "fail", "b": "pass"}


@pytest.mark.parametrize(
    "dodge", [junit(add="echo '<skipped/>'"), junit(other="echo '<skipped/>'"), "true"]
)
async def test_a_skipped_or_missing_case_has_not_passed(select, dodge):
    test = f"if grep -q 'echo 0' calc.sh; then {dodge}; else {junit(add=case(adds(2, 3)))}; fi"
    assert (await select({"a": candidate(USELESS), "b": candidate(RIGHT, test)})).winner == "b"


async def test_cases_that_failed_at_the_start_do_not_spoil_a_regression_test(select):
    test = junit(broken=case("false"), sub=case(SUBTRACTS)) + "; false"
    pool = {"a": candidate(REGRESSING), "b": candidate(ALSO_RIGHT, adds(2, 3), test)}
    selection = await select(pool)
    assert (selection.winner, selection.verified) == ("b", True)


@pytest.mark.parametrize("first", [0, 1])
async def test_a_test_that_alternates_has_no_vote(select, tmp_path, first):
    tally = f"{tmp_path}/tally-$(cksum < calc.sh | cut -d' ' -f1)"
    flaky = (
        f"echo >> {tally}; grep -q local calc.sh || exit $((($(wc -l < {tally}) + {first}) % 2))"
    )
    pool = {
        "a": candidate(RIGHT, [adds(2, 3), flaky], SUBTRACTS),
        "b": candidate(ALSO_RIGHT, **OWN),
    }
    selection = await select(pool, settings=UNSANDBOXED)
    assert (selection.winner, selection.verified) == ("a", True)
    assert list(selection.ignored_tests) == ["a/bug/1.sh"]


async def test_a_test_that_flakes_at_the_start_too_does_not_sink_a_patch(select, tmp_path):
    tally = f"{tmp_path}/tally-$(cksum < calc.sh | cut -d' ' -f1)"
    flaky = f"echo >> {tally}; grep -q ' + ' calc.sh && n=1 || n=3; [ $(wc -l < {tally}) != $n ]"
    selection = await select(
        {"a": candidate(RIGHT, adds(2, 3), [SUBTRACTS, flaky])}, settings=UNSANDBOXED
    )
    assert selection.verified
    assert selection.ignored_tests == {"a/regression/1.sh": "it is unstable"}


@both_presets
async def test_a_flaky_test_does_not_verify(select, tmp_path, preset):
    pool = {"a": candidate(USELESS, f"! mkdir {tmp_path}/once || grep -q 'echo 0' calc.sh", "true")}
    assert not (await select(pool, preset, UNSANDBOXED)).verified


async def test_a_patch_or_a_test_that_never_ends(select):
    pool = {"a": candidate(calc("sleep 99"), None, "sleep 99"), "b": candidate(RIGHT, **OWN)}
    selection = await select(pool, settings={"sandbox.command_timeout": 1})
    assert (selection.winner, selection.verified) == ("b", True)
    assert matrix_of(selection)["tests"][1]["after"] == {"a": "timeout", "b": "pass"}


@needs.heavy("two hundred test runs")
async def test_executions_are_counted_truly_and_halved(select, tmp_path):
    patches = [
        NARROW,
        REGRESSING,
        RIGHT,
        ALSO_RIGHT,
        *(calc(f"echo $(($2{' ' * n}+ $1))") for n in (2, 3, 4, 5)),
    ]
    counts = {}
    for preset in ("default", "paper"):
        mark = f"echo >> {tmp_path}/{preset}; "
        pool = {
            f"c{n}": candidate(patch, mark + adds(n, 3), f"{mark}{SUBTRACTS} # {n}")
            for n, patch in enumerate(patches)
        }
        selection = await select(pool, preset, UNSANDBOXED)
        assert selection.winner == {"default": "c4", "paper": "c2"}[preset]
        counts[preset] = selection.executions
        assert selection.executions == len((tmp_path / preset).read_text())
    assert counts["paper"] == 8 * 16 + 2 * 3 + 3
    assert counts["default"] <= counts["paper"] / 2


async def test_identical_tests_run_once(select):
    selection = await select({name: candidate(RIGHT, **OWN) for name in "abc"})
    assert selection.executions == 2 * 2 * 2 + 3  # Two tests on two trees, twice; three spoiled.


async def test_a_failed_sandbox_is_not_a_failed_test(select, tmp_path, monkeypatch):
    execute, calls = Judge._execute, []

    async def break_once(self, *args):
        calls.append(args)
        if len(calls) == 4:
            raise SandboxError("the sandbox went away")
        return await execute(self, *args)

    monkeypatch.setattr(Judge, "_execute", break_once)
    with pytest.raises(AssertionError, match="the sandbox went away"):
        await select({"a": candidate(RIGHT, **OWN), "b": candidate(ALSO_RIGHT, adds(4, 4))})
    run = RunFolder(tmp_path / "run-default")
    kept = len(list(run.test_runs.glob("*.json")))
    assert kept and not run.selection.exists()
    calls[:] = [None] * 4
    record = await repair.resume(run.path)
    assert (record.status, record.winner) == ("verified", "a")
    assert json.loads(run.selection.read_text())["executions"] == kept + len(calls) - 4
    assert FIXED.splitlines()[0] in run.patch.read_text()
