"""Small local tasks for benchmarks: a repository whose `add` subtracts, and its hidden tests."""

import difflib
import json
import os
import subprocess
import sys

from crossfix.research.benchmarks.datasets import ChosenTasks, Shard, Subset
from crossfix.research.benchmarks.folder import BenchmarkFolder
from crossfix.research.benchmarks.manifest import RunConditions, add_tasks

BUGGY = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return 2 * a\n"
FIXED = BUGGY.replace("a - b", "a + b")
OLD_TESTS = """\
import unittest

import calc


class Calc(unittest.TestCase):
    def test_double(self):
        self.assertEqual(calc.double(2), 4)
"""
NEW_TESTS = f"""{OLD_TESTS}
    def test_add(self):
        self.assertEqual(calc.add(1, 2), 3)
"""
TEST_COMMAND = "{python} -m unittest -v {tests}"
ONE_PHASE = {
    "start": "fix",
    "phases": {
        **dict.fromkeys(
            ["reproduce", "write_tests", "localize", "find_tests", "verify", "close", "report"]
        ),
        "fix": {"done": "end", "giveup": "end", "gate": None},
    },
}
"""Settings for an agent that ends with its first `phase done`."""


def diff(path, before, after):
    lines = difflib.unified_diff(
        before.splitlines(True), after.splitlines(True), f"a/{path}", f"b/{path}"
    )
    return f"diff --git a/{path} b/{path}\n{''.join(lines)}"


GOLD = diff("calc.py", BUGGY, FIXED)
WRONG = diff("calc.py", BUGGY, BUGGY.replace("a - b", "a * b"))
BREAKING = diff("calc.py", BUGGY, FIXED.replace("2 * a", "3 * a"))
TEST_PATCH = diff("tests/test_calc.py", OLD_TESTS, NEW_TESTS)


def git(repo, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    done = subprocess.run(
        ["git", *identity, "-c", "commit.gpgsign=false", *arguments],
        cwd=repo,
        check=True,
        capture_output=True,
        text=True,
    )
    return done.stdout.strip()


def commit(repo, message, files):
    for name, text in files.items():
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", message)
    return git(repo, "rev-parse", "HEAD")


def make_repo(path):
    path.mkdir(parents=True)
    git(path, "init", "-q", "-b", "main")
    commit(path, "Start", {"calc.py": BUGGY, "tests/test_calc.py": OLD_TESTS})
    return path


def record(name, repo_path, **fields):
    return {
        "instance_id": name,
        "repo": "example/calc",
        "repo_path": str(repo_path) if repo_path else None,
        "problem_statement": f"add(1, 2) gives -1 (report {name})",
        "created_at": "2024-05-06T07:08:09Z",
        "patch": GOLD,
        "test_patch": TEST_PATCH,
        "FAIL_TO_PASS": ["test_add (tests.test_calc.Calc.test_add)"],
        "PASS_TO_PASS": ["test_double (tests.test_calc.Calc.test_double)"],
        "test_command": TEST_COMMAND,
        "tests": ["tests.test_calc"],
        "log_format": "unittest",
        **fields,
    }


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def make_dataset(folder, names=("one", "two", "three")):
    """`folder/tasks.jsonl`, whose tasks share the repository `folder/calc`."""
    repo = make_repo(folder / "calc")
    return write_lines(folder / "tasks.jsonl", [record(name, repo) for name in names])


def enter_predictions(out, rows, patches):
    """A benchmark's folder as if some other agent had made `patches` for those records."""
    dataset = write_lines(out.with_name(f"{out.name}.jsonl"), rows)
    add_tasks(
        BenchmarkFolder(out), ChosenTasks.of(str(dataset), Subset(), Shard()), RunConditions()
    )
    lines = [{"instance_id": name, "model_patch": patch} for name, patch in patches.items()]
    write_lines(out / "preds.jsonl", lines)
    return BenchmarkFolder(out)


def run_crossfix(*arguments, env=None):
    command = [sys.executable, "-m", "crossfix", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}))


def outcomes(results):
    return {name: task.verdict.outcome for name, task in results.tasks.items()}
