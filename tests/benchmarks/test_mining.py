from contextlib import closing

import pytest

from crossfix.config import load_config
from crossfix.research.benchmarks.mining import Mining, mine
from crossfix.research.benchmarks.workers import Watcher
from tests import needs
from tests.benchmarks import tasks
from tests.benchmarks.tasks import FIXED, NEW_TESTS, commit, read_lines
from tests.workflow.standins import GitHub


@pytest.fixture
def history(tmp_path):
    repo = tasks.make_repo(tmp_path / "calc")
    message = "Fix add, which subtracted\n\nFixes #7\n\nSigned-off-by: A <a@example.com>"
    fix = commit(repo, message, {"calc.py": FIXED, "tests/test_calc.py": NEW_TESTS})
    commit(repo, "Fix a comment", {"calc.py": f"{FIXED}# a\n"})
    commit(repo, "Fix nothing", {"calc.py": FIXED, "tests/test_calc.py": f"{NEW_TESTS}# b\n"})
    return repo, fix


def test_mined_records_grade_their_own_fix(history, in_process, tmp_path):
    repo, fix = history
    out = repo / "mined.jsonl"
    options = ("mine", "--repo", repo, "--out", out, "--test-command", tasks.TEST_COMMAND)
    done = in_process(*options)
    assert (done.returncode, done.stdout) == (0, f"{out} has 1 task\n")
    assert "passed over, as no test fails without the fix" in done.stderr
    (row,) = read_lines(out)
    assert row["problem_statement"] == "Fix add, which subtracted\n\nFixes #7"
    assert row["base_commit"] == tasks.git(repo, "rev-parse", f"{fix}^")
    assert row["FAIL_TO_PASS"] == ["test_add (tests.test_calc.Calc.test_add)"]
    assert row["PASS_TO_PASS"] == ["test_double (tests.test_calc.Calc.test_double)"]
    assert "test_add" in row["test_patch"] and "test_add" not in row["patch"]
    assert in_process(*options, fix).returncode == 0
    assert read_lines(out) == [row]

    rows = [row, row | {"instance_id": "wrong"}]
    patches = {row["instance_id"]: row["patch"], "wrong": tasks.WRONG}
    folder = tasks.enter_predictions(tmp_path / "out", rows, patches)
    in_process("grade", folder.path)
    assert list(tasks.outcomes(folder.results()).values()) == ["RESOLVED", "WRONG_FIX"]


def test_the_linked_issue_replaces_the_message(history, in_process, tmp_path):
    (repo, fix), out = history, tmp_path / "mined.jsonl"
    with closing(GitHub()) as site:
        site.comments = ["Use + there."]
        issues = ("--issues", site.issue_url.removesuffix("7"))
        in_process(
            "mine", fix, "--repo", repo, "--out", out, *issues, "--test-command", tasks.TEST_COMMAND
        )
    assert read_lines(out)[0]["problem_statement"] == f"{site.title}\n\n{site.body}"


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["no-such-branch"], 2, "bad revision"),
        (["--grep", "xyz"], 1, "no commit became a task"),
        (["--issues", "http://127.0.0.1/acme/widgets"], 2, "--issues takes a URL"),
        (["--test-command", "echo '[ERROR] no plugin'; cp absent $JUNIT_DIR"], 1, "no plugin"),
    ],
)
def test_nothing_to_mine_says_why(history, in_process, tmp_path, arguments, code, message):
    done = in_process("mine", "--repo", history[0], "--out", tmp_path / "t.jsonl", *arguments)
    assert (done.returncode, message in done.stderr) == (code, True)
    assert not (tmp_path / "t.jsonl").exists()


GO = "package calc\n\nfunc Add(a, b int) int { return a %s b }\n"
GO_TEST = """package calc\nimport "testing"
func TestAdd(t *testing.T) { if Add(1, 2) != 3 { t.Fail() } }\n"""
RUST = "pub fn add(a: i32, b: i32) -> i32 { a %s b }\n"
RUST_TEST = "#[test]\nfn adds() { assert_eq!(calc::add(1, 2), 3); }\n"
CARGO = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'
NODE = "exports.add = (a, b) => a %s b;\n"
NODE_TEST = """require("node:test")("adds", () =>
  require("node:assert").equal(require("./calc").add(1, 2), 3));\n"""


@needs.heavy("compilers")
@needs.program("go", "cargo", "node")
@pytest.mark.parametrize(
    ("command", "file", "source", "others", "tests", "name"),
    [
        ("go test -v ./...", "calc.go", GO, {"go.mod": "module calc\n"},
         {"calc_test.go": GO_TEST}, "TestAdd"),
        ("cargo test --no-fail-fast", "src/lib.rs", RUST, {"Cargo.toml": CARGO},
         {"tests/sums.rs": RUST_TEST}, "adds"),
        ("node --test --test-reporter=tap {tests}", "calc.js", NODE, {},
         {"calc.test.js": NODE_TEST}, "adds"),
    ],
    ids=["go", "cargo", "node"],
)  # fmt: skip
async def test_other_languages(tmp_path, command, file, source, others, tests, name):
    repo = tasks.make_repo(tmp_path / "calc")
    commit(repo, "Add sums", {file: source % "-", **others})
    commit(repo, "Fix sums", {file: source % "+", **tests})
    out = tmp_path / "mined.jsonl"
    assert await mine(Mining(repo, out, load_config(), test_command=command), Watcher()) == 1
    assert name in read_lines(out)[0]["FAIL_TO_PASS"]
