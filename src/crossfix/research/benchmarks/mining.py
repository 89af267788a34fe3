"""A repository's past fixes as records. Running the tests decides which commits qualify."""

import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from crossfix.config import Config
from crossfix.core.errors import InputError
from crossfix.core.git import GitError, git, split_paths
from crossfix.core.listing import Listing
from crossfix.core.text import printable
from crossfix.languages import has_test_name, is_test_path
from crossfix.languages.base import SourceTree
from crossfix.research.benchmarks import datasets, environments
from crossfix.research.benchmarks.graders.local import open_record, run_tests
from crossfix.research.benchmarks.predictions import as_bytes, as_text
from crossfix.research.benchmarks.records import LogFormat, TaskRecord, parse
from crossfix.research.benchmarks.workers import Watcher
from crossfix.workspace import Workspace
from crossfix.workspace.changes import Changes
from crossfix.workspace.checkout import Checkout, find_checkout

PYTEST = "{python} -m pytest -q -rpfE --tb=short --continue-on-collection-errors {tests}"
FIX_WORDS = r"fix|bug|regress|crash|close|resolve"
REPEATS = 2
UNRUNNABLE_IN_A_ROW = 10
_RUNNERS: dict[str, LogFormat] = {
    "JUNIT_DIR": "junit",
    "pytest": "pytest",
    "unittest": "unittest",
    "runtests.py": "unittest",
    "go test": "go",
    "cargo test": "cargo",
    "tap": "tap",
}
_CHANGED = ("diff-tree", "-r", "-z", "--name-only")
_TRAILER = re.compile(r"^[A-Za-z-]+-by: .*\n?", re.MULTILINE)


class Unfit(Exception):
    """Why a commit makes no task."""


class Unrunnable(Unfit):
    """Its tests do not run in today's environment, and older commits' are not likely to."""


@dataclass(frozen=True)
class Mining:
    repo: Path
    out: Path
    config: Config
    revisions: Sequence[str] = ("HEAD",)
    grep: str = FIX_WORDS
    limit: int = 20
    test_command: str = PYTEST
    log_format: LogFormat | None = None
    venv: Path | None = None
    timeout: float = 600
    issue_for: Callable[[str], Awaitable[str | None]] | None = None
    """From a commit's message to the text of the issue that it fixed."""


async def mine(plan: Mining, watcher: Watcher) -> int:
    """Append to `out` until it has `limit` records, and return how many it has."""
    checkout = await find_checkout(plan.repo)
    has_records = plan.out.exists() and plan.out.stat().st_size
    known = {r.row.get("fix_commit") for r in datasets.read([plan.out])} if has_records else set()
    found, unrunnable = len(known), 0
    watcher.planned(max(0, plan.limit - found), found)
    async for commit, tests in _fixes_with_tests(checkout, plan):
        if found >= plan.limit:
            break
        if unrunnable == UNRUNNABLE_IN_A_ROW:
            watcher.notify(f"stopping: the tests of {unrunnable} commits in a row did not run")
            break
        if commit in known:
            continue
        draft = await _draft(checkout, plan, commit, tests)
        environments.check(draft, plan.config, ())
        watcher.started(draft.instance_id)
        try:
            record = await _proved(draft, plan)
        except (Unfit, InputError) as reason:  # Such as a set-up command that fails there.
            unrunnable = unrunnable + 1 if isinstance(reason, Unrunnable | InputError) else 0
            watcher.passed_over(draft.instance_id, str(reason))
            continue
        if plan.issue_for and (issue := await plan.issue_for(draft.issue)):
            row = record.row | {"problem_statement": issue, "problem_source": "issue"}
            record = parse(row, draft.instance_id, plan.repo)
        _append(plan.out, record)
        found, unrunnable = found + 1, 0
        tallies = (
            f"{len(record.FAIL_TO_PASS)} fail to pass, {len(record.PASS_TO_PASS)} stay passing"
        )
        watcher.ended(record.instance_id, tallies)
    return found


def _append(out: Path, record: TaskRecord) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("a+b") as file:
        file.seek(max(0, file.tell() - 1))
        file.write((b"" if file.read() in (b"", b"\n") else b"\n") + record.line().encode())


async def _fixes_with_tests(
    checkout: Checkout, plan: Mining
) -> AsyncIterator[tuple[str, list[str]]]:
    """Newest first: the commits that change tests and something else, with the tests' paths."""

    async def ask(*arguments: str) -> bytes:
        return await git(*arguments, cwd=checkout.top, user_config=True)

    wanted = ("--min-parents=1", "--max-parents=1", "-i", "-E", f"--grep={plan.grep}")
    # One commit means itself; a branch, a tag or a range means its history.
    alone = all(re.fullmatch("[0-9a-f]{7,64}", name) for name in plan.revisions)
    options = ("--no-walk", *wanted[:2]) if alone else wanted
    try:
        commits = await ask("rev-list", *options, "--end-of-options", *plan.revisions, "--")
    except GitError as error:
        raise InputError(error.stderr.splitlines()[0].removeprefix("fatal: ")) from None
    tree = SourceTree(Listing(split_paths(await ask("ls-files", "-z"))), lambda path: b"")
    for commit in commits.decode().split():
        paths = split_paths(await ask(*_CHANGED, f"{commit}^", commit))
        if (tests := [path for path in paths if is_test_path(path, tree)]) and tests != paths:
            yield commit, tests


async def _draft(checkout: Checkout, plan: Mining, commit: str, tests: list[str]) -> TaskRecord:
    about = await checkout.ask("rev-list", "-1", "--format=%P%n%cI%n%B", commit)
    _, parent, date, message = f"{about}\n".split("\n", 3)
    diff = ("diff-tree", "-p", "--binary", parent, commit)
    whole = await git(*diff, cwd=checkout.top, user_config=True)
    present = await checkout.ask(*_CHANGED, "--diff-filter=d", parent, commit)
    runnable = [path for path in tests if has_test_name(path)]
    name = re.sub(r"[^\w.]+", "-", checkout.top.name).strip("-.") or "repo"
    row = {
        "instance_id": f"{name}-{commit[:10]}",
        "repo": checkout.top.name,
        "repo_path": str(checkout.top / checkout.subfolder),
        "venv": str(plan.venv) if plan.venv else None,
        "setup": plan.config.project.setup,
        "base_commit": parent,
        "fix_commit": commit,
        "created_at": date,
        "problem_statement": _TRAILER.sub("", message).strip() or commit,
        "problem_source": "commit message",
        "patch": as_text(whole),
        "test_command": plan.test_command,
        "tests": [
            os.path.relpath(path, checkout.subfolder or ".")
            for path in runnable
            if path in present.split("\0")
        ],
        "log_format": plan.log_format or _log_format(plan.test_command),
    }
    return parse(row, f"commit {commit[:10]}", checkout.top)


def _log_format(command: str) -> LogFormat:
    named = (name for words, name in _RUNNERS.items() if re.search(rf"\b{words}\b", command))
    return next(named, "exit_code")


async def _proved(draft: TaskRecord, plan: Mining) -> TaskRecord:
    with TemporaryDirectory(prefix="crossfix-mine-") as scratch:
        async with open_record(draft, plan.config, Path(scratch, "task")) as workspace:
            changes = await workspace.read_patch(as_bytes(draft.patch))
            tests = (await workspace.split(changes)).tests
            fix = {path: file for path, file in changes.items() if path not in tests}
            if not (fix and tests):
                raise Unfit("it does not change both source and tests")
            row = draft.row | await _test_lists(workspace, draft, fix, tests, plan.timeout)
            row["patch"] = as_text(await workspace.diff(fix))
            row["test_patch"] = as_text(await workspace.diff(tests))
    return parse(row, draft.instance_id, plan.repo)


async def _test_lists(
    workspace: Workspace, draft: TaskRecord, fix: Changes, tests: Changes, timeout: float
) -> dict[str, list[str]]:
    """A test counts only if it gives the same result each time, on each side."""
    after, before = list[set[str]](), list[set[str]]()
    for _ in range(REPEATS):
        fixed = await run_tests(workspace, draft, {**fix, **tests}, timeout)
        if fixed.timed_out or not fixed.passed:
            how = "the tests ran out of time" if fixed.timed_out else "no test passes"
            raise Unrunnable(f"{how} with the fix{_cause(fixed.log)}")
        after.append(fixed.passed)
        before.append((await run_tests(workspace, draft, tests, timeout)).passed)
        if not set.intersection(*after) - set.union(*before):
            raise Unfit("no test fails without the fix and passes with it, every time")
    passing = set.intersection(*after)
    return {
        "FAIL_TO_PASS": sorted(passing - set.union(*before)),
        "PASS_TO_PASS": sorted(passing & set.intersection(*before)),
    }


def _cause(log: bytes) -> str:
    """The first errors, since the last line is often about something that followed from them."""
    lines = printable(log.decode(errors="replace")).strip().splitlines()
    errors = [line for line in lines if re.search(r"error\b", line, re.IGNORECASE)]
    return "".join(f"\n  {line[:300]}" for line in errors[:3] or lines[-1:])
