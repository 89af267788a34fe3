"""How often the top five suspects hold a function that the real fix touches.

python -m benchmarks.suspects [SECONDS] [ID_REGEX]

Each bug in ../shared/tasks gets one bug test, which runs only its failing cases. The harness then
does what it does on entering `localize`. The bugs are SWE-bench Verified's, on PyPI releases.
"""

import ast
import asyncio
import difflib
import re
import shlex
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from crossfix.testing.suite import build_suite
from crossfix.tracing.suspects import SHOWN, rank, run_cases
from crossfix.workspace.changes import PLAIN, File
from tests.benchmarks import real
from tests.tracing.sandboxed import workspace

TARGET = 0.6


def functions_at(source, lines):
    def visit(node, prefix):
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                yield from visit(child, prefix)
            elif any(child.lineno <= line <= child.end_lineno for line in lines):
                if not isinstance(child, ast.ClassDef):
                    yield prefix + child.name
                yield from visit(child, f"{prefix}{child.name}.")

    return set(visit(ast.parse(source), ""))


def touched(repo, fix):
    found = set()
    for path, file in fix.items():
        if path.endswith(".py") and file and (repo / path).exists():
            old, new = (repo / path).read_bytes(), file.data
            matcher = difflib.SequenceMatcher(None, old.splitlines(), new.splitlines(), False)
            for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
                if kind != "equal":
                    names = functions_at(old, range(old_start + 1, old_end + 1))
                    names |= functions_at(new, range(new_start + 1, new_end + 1))
                    found |= {(path, name) for name in names}
    return found


def bug_test(row):
    names = row["FAIL_TO_PASS"]
    if row["log_format"] == "unittest":
        names = [name.partition("(")[2].rstrip(")") for name in names]
    return row["test_command"].format(python="python", tests=shlex.join(names))


async def measure(row, seconds, scratch):
    """The test cases, and the functions that the fix touches."""
    repo, venv = Path(row["repo_path"]), row["venv"]
    settings = {"sandbox.mounts": [venv], "sandbox.activate": f'PATH={venv}/bin:"$PATH"'}
    async with workspace(repo, scratch, settings, row["problem_statement"]) as ws:
        tests = await ws.read_patch(row["test_patch"].encode())
        suite = build_suite("01", {"tests/bug/bug.sh": File(PLAIN, bug_test(row).encode())}, tests)
        fix = await ws.read_patch(row["patch"].encode())
        return await run_cases(ws, suite, seconds), touched(repo, fix)


def rankings(cases, issue):
    failing = [case for case in cases if case.failed]
    by_ochiai = sorted(rank(cases), key=lambda each: (-each.ochiai, each.file, each.function))
    return {
        "the brief": rank(cases, issue)[:SHOWN],
        "without the issue's text": rank(cases)[:5],
        "Ochiai alone": by_ochiai[:5],
        "with no passing test": rank(failing, issue)[:5],
    }


def main(seconds="20", pattern=""):
    hits, total = Counter(), 0
    for name, row in real.rows().items():
        if not re.search(pattern, name):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            row, began = real.made(row, scratch), time.monotonic()
            cases, truth = asyncio.run(measure(row, float(seconds), Path(scratch, "run")))
        found = {
            way: any((each.file, each.function) in truth for each in top)
            for way, top in rankings(cases, row["problem_statement"]).items()
        }
        hits.update({way: int(hit) for way, hit in found.items()})
        total += 1
        hits["(passing tests were found)"] += not all(case.failed for case in cases)
        verdict, spent = "hit" if found["the brief"] else "miss", time.monotonic() - began
        print(f"{name:28} {verdict:4} {len(cases):4} cases {spent:5.1f} s", flush=True)
    for way, count in hits.items():
        print(f"{way:32} {count} of {total} ({count / total:.0%})")
    return hits["the brief"] < TARGET * total


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
