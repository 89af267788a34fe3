"""`bench` and `grade` on the real bugs in ../shared/tasks, beside their own reference grader.

python -m benchmarks.real_tasks [ID_REGEX]

The replies are scripted: they apply the real fix, or nothing. So this checks the plumbing, and
says nothing about a model. The bugs are SWE-bench Verified's, moved onto PyPI releases.
"""

import json
import re
import resource
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from crossfix.research.benchmarks.folder import BenchmarkFolder
from tests.benchmarks import real
from tests.benchmarks.tasks import ONE_PHASE, run_crossfix, write_lines
from tests.scripted import ScriptedServer


@contextmanager
def cpu_time(seconds, name):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    yield
    seconds[name] += sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def bench(rows, patches, out):
    def script(call):
        (row,) = (row for row in rows if row["problem_statement"].strip()[:60] in call.prompt)
        return real.applying(patches[row["instance_id"]])

    with ScriptedServer(script) as server:
        settings = {"k": 1, "agent": ONE_PHASE, "model": {"base_url": server.url}}
        out.with_suffix(".json").write_text(json.dumps(settings))
        dataset = write_lines(out.with_suffix(".jsonl"), rows)
        options = ("--config", out.with_suffix(".json"), "--workers", 2)
        done = run_crossfix("bench", dataset, "--out", out, *options)
    assert done.returncode == 0, done.stderr


def compare(pattern, scratch):
    """By kind of patch: the tasks, how many resolve, and the verdicts that differ."""
    rows = [
        real.made(row, scratch) for name, row in real.rows().items() if re.search(pattern, name)
    ]
    seconds, found = Counter(), {}
    for kind in ("gold", "empty"):
        patches = {row["instance_id"]: row["patch"] * (kind == "gold") for row in rows}
        with cpu_time(seconds, f"crossfix bench, {kind}"):
            bench(rows, patches, scratch / kind)
        with cpu_time(seconds, f"crossfix grade, {kind}"):
            run_crossfix("grade", scratch / kind, "--workers", 2)
        results, differing = BenchmarkFolder(scratch / kind).results(), []
        for row in rows:
            name = row["instance_id"]
            with cpu_time(seconds, f"materialize.py grade, {kind}"):
                reference = real.reference_verdict(row, patches[name], scratch)
            if not _same(results.tasks[name].verdict, reference):
                differing.append(f"{name}: {results.tasks[name].verdict}")
        found[kind] = (results.total, len(results.resolved), differing)
    return found, seconds


def _same(verdict, reference):
    if verdict.outcome == "EMPTY_PATCH":
        return not reference["resolved"]
    return (
        verdict.model_dump(include={"fail_to_pass", "pass_to_pass"})
        | {"resolved": verdict.resolved}
        == reference
    )


def main():
    with tempfile.TemporaryDirectory() as scratch:
        found, seconds = compare("".join(sys.argv[1:2]), Path(scratch))
    for kind, (total, resolved, differing) in found.items():
        print(f"{kind}: {resolved} of {total} resolve; {len(differing)} verdicts differ")
        print(*differing, sep="\n", end="\n" * bool(differing))
    for name, spent in seconds.items():
        print(f"{name:30} {spent / total:6.2f} s of CPU a task")
    return found != {"gold": (total, total, []), "empty": (total, 0, [])}


if __name__ == "__main__":
    sys.exit(main())
