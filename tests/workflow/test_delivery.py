"""From an issue to the working tree or a branch, through the API and the command line."""

import subprocess
import sys

import pytest

import crossfix as api
from tests import example
from tests.example import FILES, FIXED, ISSUE, NARROW, RIGHT, repair, write
from tests.scripted import DONE
from tests.workflow.checkouts import commit, files_of, git, state_of

WITH_TEST = f"{RIGHT}; echo true > tests/add.sh"
REPAIRED = FILES | {"calc.sh": FIXED, "tests/add.sh": "true\n"}


@pytest.fixture
def run_fix(repo, server):
    async def run(script, issue=ISSUE, **options):
        server.restart(script)
        return await api.fix(issue, **{"repo": repo, "base_url": server.url, "k": 1} | options)

    return run


def test_apply_writes_the_fix_and_its_test_and_leaves_the_index(crossfix, repo, server):
    server.restart({1: repair(WITH_TEST)})
    index = (repo / ".git/index").read_bytes()
    args = ("--base-url", server.url, "-k", 1, "--apply", "--json", "--out", repo.parent / "out")
    done = crossfix("fix", "-", *args, cwd=repo, stdin=ISSUE)
    assert (done.returncode, done.json["status"], done.json["applied"]) == (0, "verified", True)
    assert files_of(repo) == REPAIRED
    assert (repo / ".git/index").read_bytes() == index
    assert crossfix("apply", cwd=repo).stdout == (
        f"Run: {done.json['run']}\nCheckout: {repo}\nApplied already.\n"
    )
    assert [run["run"] for run in crossfix("runs", "--json").json["runs"]] == [done.json["run"]]


def test_an_edit_during_the_run_that_conflicts_is_kept(crossfix, repo, server):
    mine = FILES | {"calc.sh": "add() { mine; }\n"}

    def model(call):
        write(repo, mine)
        return repair(WITH_TEST).get(call.phase, [DONE])[0]

    server.restart(model)
    done = crossfix("fix", ISSUE, "--base-url", server.url, "-k", 1, "--apply", "--json", cwd=repo)
    assert (done.returncode, done.json["status"], done.json["applied"]) == (1, "verified", False)
    assert "conflicts with changes made to calc.sh" in done.json["error"]
    assert files_of(repo) == mine


async def test_an_unverified_patch_is_applied_only_by_the_apply_command(run_fix, repo):
    script = {1: repair(find_tests=['phase giveup "none"'])}
    run = await run_fix(script, apply=True, branch="fix")
    assert (run.status, run.delivery) == ("unverified", api.Delivery())
    assert (files_of(repo), git(repo, "branch")) == (FILES, "* main")
    said = []
    assert (await api.apply(notify=said.append)).delivery.files == ["calc.sh"]
    assert "is not verified" in said[-1]


async def test_another_candidate_can_be_applied_in_another_clone(run_fix, repo, tmp_path):
    run = await run_fix({1: repair(WITH_TEST), 2: repair(NARROW)}, k=2, preset="paper")
    assert (run.winner, run.selection.winner) == ("02", "02")
    assert api.rank(run.path, "paper")[0] == "02"
    git(tmp_path, "clone", "-q", repo, "clone")
    await api.apply(run, candidate=1, repo=tmp_path / "clone")
    assert (files_of(tmp_path / "clone"), files_of(repo)) == (REPAIRED, FILES)
    with pytest.raises(api.InputError, match="it has 01, 02"):
        await api.apply(run, candidate=9)


async def test_a_subfolders_patch_lands_in_the_subfolder(run_fix, tmp_path):
    top = example.make_repo(tmp_path / "mono é", {f"a b/{k}": v for k, v in FILES.items()})
    await run_fix({1: repair(WITH_TEST)}, repo=top / "a b", apply=True, branch="fix")
    assert files_of(top / "a b") == REPAIRED
    assert git(top, "show", "fix:a b/calc.sh") + "\n" == FIXED


async def test_a_failing_command_is_the_issue_and_a_bug_test(run_fix, repo, server):
    write(repo, {"tests/mine.sh": '. ./calc.sh; [ "$(add 1 1)" = 2 ]'})
    script = {1: repair(write_tests=[DONE])}
    run = await run_fix(script, None, failing=["bash tests/mine.sh"], branch="fix")
    assert run.status == "verified", run.record.reason
    assert "bash tests/mine.sh" in server.calls[0].prompt
    assert git(repo, "diff", "--name-only", "main", "fix") == "calc.sh"


async def test_a_branch_holds_only_the_patch_and_runs_no_hook(run_fix, repo):
    write(repo, {"notes.txt": "private", ".gitignore": "staged\n"})
    git(repo, "add", ".gitignore")
    write(repo, {".git/hooks/reference-transaction": "#!/bin/sh\ntouch hooked\n"})
    (repo / ".git/hooks/reference-transaction").chmod(0o755)
    before = state_of(repo)
    run = await run_fix({1: repair(WITH_TEST)}, branch="fix/add")
    assert state_of(repo) == before
    assert git(repo, "diff", "--name-only", "main", "fix/add") == "calc.sh\ntests/add.sh"
    assert git(repo, "log", "--format=%s", "main..fix/add") == f"Fix: {ISSUE}"
    assert not run.folder.work.exists()


async def test_a_branch_from_a_worktree_with_a_submodule_and_crlf(run_fix, repo, tmp_path):
    library = example.make_repo(tmp_path / "library", {"plus.sh": "echo $(($1 + $2))\n"})
    git(repo, "submodule", "add", "-q", library, "lib")
    commit(repo, {".gitattributes": "*.txt text eol=crlf\n", "notes.txt": "a\nb\n"})
    git(repo, "worktree", "add", "-q", tmp_path / "side")
    git(tmp_path / "side", "submodule", "update", "-q", "--init")
    fix = """sed -i '1s|.*|add() { bash lib/plus.sh "$@"; }|' calc.sh; sed -i s/b/B/ notes.txt"""
    said = api.Observer()
    said.notify = (lines := []).append
    await run_fix({1: repair(fix)}, repo=tmp_path / "side", branch="fix", observer=said)
    assert git(repo, "diff", "--name-only", "main", "fix") == "calc.sh\nnotes.txt"
    assert git(repo, "cat-file", "blob", "fix:notes.txt") == "a\nB"
    assert not [line for line in lines if "uncommitted" in line]


async def test_a_patch_that_calls_uncommitted_code_makes_no_branch(run_fix, repo):
    write(repo, {"plus.sh": "echo $(($1 + $2))\n"})
    script = {1: repair("""sed -i '1s/.*/add() { bash plus.sh "$@"; }/' calc.sh""")}
    with pytest.raises(api.DeliveryError, match=r"not in HEAD \(without them it fails 01/bug/add"):
        await run_fix(script, branch="fix")
    assert git(repo, "branch") == "* main"
    commit(repo, {})
    assert (await api.apply(branch="fix")).delivery.branch == "fix"


async def test_a_later_branch_is_tested_on_head_with_its_own_test_files(run_fix, repo, tmp_path):
    test = "set -e\n" + example.FILES["tests/sub.sh"] + '. ./one.sh\n[ "$(one)" = 1 ]\n'
    files = {"one.sh": "one() { echo 1; }\n", "tests/sub.sh": test}
    commit(repo, files)
    run = await run_fix({1: repair(WITH_TEST)}, out=tmp_path / "elsewhere")
    assert api.load_run().path == run.path
    commit(repo, {"one.sh": "one() { echo 2; }\n"})
    with pytest.raises(api.DeliveryError, match=r"HEAD has moved.*fails 01/regression/sub"):
        await api.apply(branch="fix")
    commit(repo, {"tests/sub.sh": files["tests/sub.sh"].replace("1", "2")})
    assert (await api.apply(branch="fix")).delivery.branch == "fix"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"branch": "main"}, "already"),
        ({"branch": "main/fix"}, "beside main"),
        ({"branch": "a b"}, "not a valid name"),
        ({"branch": "--json"}, "not a valid name"),
        ({"branch": ""}, "not a valid name"),
        ({"pr": True}, "needs a remote"),
        ({"base": "main"}, "add --pr"),
        ({"issue": None}, "say what to fix"),
        ({"failing": [" "]}, "empty"),
        ({"config": {"kk": 1}}, "unknown setting"),
    ],
)
async def test_what_cannot_work_is_refused_before_the_run(options, cause, run_fix, server):
    with pytest.raises(api.InputError, match=cause):
        await run_fix({}, **options)
    assert not server.calls


async def test_without_a_commit_there_is_no_branch_but_apply_works(run_fix, tmp_path):
    fresh = example.make_repo(tmp_path / "fresh", commit=False)
    with pytest.raises(api.InputError, match="no commit yet"):
        await run_fix({}, repo=fresh, branch="fix")
    await run_fix({1: repair(WITH_TEST)}, repo=fresh, apply=True)
    assert files_of(fresh) == REPAIRED


async def test_select_takes_patch_files(repo, tmp_path):
    for name, text in {"wrong": FIXED.replace("+", "*"), "right": FIXED}.items():
        write(repo, {"calc.sh": text})
        write(tmp_path, {name: git(repo, "diff") + "\n"})
    write(repo, FILES)
    tests = ['. ./calc.sh; [ "$(add 2 3)" = 5 ]', "bash tests/sub.sh"]
    run = await api.select([tmp_path / "wrong", tmp_path / "right"], repo, tests=tests)
    assert (run.status, run.winner, api.load_run().patch) == ("verified", "right", run.patch)
    await api.apply(run, branch="fix")
    assert git(repo, "show", "fix:calc.sh") + "\n" == FIXED


def test_importing_the_package_loads_nothing_else():
    code = "import crossfix, sys; print([name for name in sys.modules if 'crossfix' in name])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['crossfix']\n"
    assert all(getattr(api, name).__name__ == name for name in api.__all__)


def test_config_shows_each_value_with_its_origin(crossfix, repo):
    write(repo, {"crossfix.yaml": 'project: {test: "make \\e[2J check"}'})
    lines = crossfix("config", "--set", "k=3", cwd=repo).stdout.splitlines()
    rows = [line.split() for line in lines]
    assert ["k", "3", "--set"] in rows
    assert ["project.test", "make", "check", "crossfix.yaml"] in rows
