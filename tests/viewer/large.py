"""Runs and benchmarks of any size, written without an agent. Their text is crossfix's own source."""

import random
from functools import cache
from pathlib import Path

import crossfix
from crossfix.config import load_config
from crossfix.core import events
from crossfix.core.messages import Message, Reply, Usage
from crossfix.core.task import Task
from crossfix.research.benchmarks.folder import (
    BenchmarkFolder,
    Grade,
    Grades,
    Manifest,
    TaskInfo,
    TaskResult,
)
from crossfix.runs.folder import CandidateSummary, RunRecord
from crossfix.selection import Matrix
from crossfix.selection.explain import explain
from crossfix.selection.ranking import Votes

CONFIG = load_config()
PATCH = "diff --git a/x.py b/x.py\n--- a/x.py\n+++ b/x.py\n@@ -1,2 +1,2 @@\n keep\n-old\n+new\n"


@cache
def _source():
    return "".join(
        path.read_text() for path in sorted(Path(crossfix.__file__).parent.rglob("*.py"))
    )


def _text(draw, mean):
    start = draw.randrange(len(_source()) - 16_000)
    return _source()[start : start + min(16_000, int(draw.expovariate(1 / mean)))]


def _events(draw, turns):
    phases = CONFIG.agent.phases
    yield events.Opened(phase="reproduce", system="Fix.", prompt="A bug.", action_format="native")
    for place, (phase, settings) in enumerate(phases.items()):
        for turn in range(turns * place // len(phases), turns * (place + 1) // len(phases)):
            command = f"grep -rn step{turn + 1} src"
            content = f"{_text(draw, 300)}\n```bash\n{command}\n```"
            message = Message(role="assistant", content=content, reasoning=_text(draw, 600))
            usage = Usage(
                calls=1,
                prompt_tokens=30_000,
                cached_tokens=28_000,
                completion_tokens=300,
                seconds=6,
            )
            reply = Reply(message=message, usage=usage)
            yield events.Replied(phase=phase, role="planner", reply=reply)
            yield events.Acted(phase=phase, command=command)
            failed = int(draw.random() < 0.1)
            yield events.Observed(phase=phase, text=_text(draw, 3000), exit_code=failed, seconds=1)
        yield events.HandedOver(
            phase=phase, cause="done", target=settings.done, memo=f"Did {phase}.", snapshot="01"
        )
    yield events.Ended(phase="report", ending="finished", reason="went through its phases")


def write_run(run, candidates, turns, seed=0):
    draw, names, tests = random.Random(seed), [f"{n + 1:02}" for n in range(candidates)], []
    run.test_runs.mkdir(parents=True)
    for name in names:
        folder = run.candidate(int(name))
        folder.share.mkdir(parents=True)
        folder.log.write_text("".join(f"{e.model_dump_json()}\n" for e in _events(draw, turns)))
        folder.patch.write_text(PATCH)
        for kind, before in (("bug", "fail"), ("regression", "pass")):
            after = {n: "pass" if n == name or draw.random() < 0.7 else "fail" for n in names}
            logs = {tree: f"test-runs/{name}-{kind}-{tree}.log" for tree in ("before", *names)}
            for log in logs.values():
                (run.path / log).write_text(_text(draw, 2000))
            test = {"author": name, "kind": kind, "name": f"{kind}.sh", "before": before}
            tests.append(test | {"after": after, "logs": logs})
    patches = [{"name": name, "patch_hash": name, "patch_bytes": 90} for name in names]
    matrix = Matrix(candidates=patches, tests=tests)
    selection = explain(Votes(matrix, CONFIG.selection), len(tests) * (candidates + 1))
    run.matrix.write_text(matrix.model_dump_json())
    run.selection.write_text(selection.model_dump_json())
    run.patch.write_text(PATCH)
    record = RunRecord(
        status=selection.status,
        reason=selection.reason,
        task=Task(issue=f"Bug number {seed} gives a wrong result", repo=Path("/repo")),
        config=CONFIG.model_dump(mode="json"),
        versions={},
        started=0,
        seconds=7 * turns + seed,
        winner=selection.winner,
        candidates=dict.fromkeys(names, CandidateSummary(ending="finished")),
    )
    run.write(record)
    return run


def write_benchmark(path, tasks, candidates, turns):
    """Graded: every third task is not resolved."""
    folder = BenchmarkFolder(path)
    infos = {f"task-{n}": TaskInfo(repo=f"org/project{n % 2}") for n in range(tasks)}
    graded = {}
    for n, (task, info) in enumerate(infos.items()):
        winner = write_run(folder.run(task), candidates, turns, seed=n).read().winner
        verdict = Grade(outcome="RESOLVED" if n % 3 else "WRONG_FIX")
        graded[task] = TaskResult(repo=info.repo, winner=winner, verdict=verdict)
    about = {"dataset": "tasks.jsonl", "system": "model"}
    resolved = [task for task, result in graded.items() if result.verdict.resolved]
    folder.manifest_file.write_text(Manifest(**about, tasks=infos).model_dump_json())
    results = Grades(**about, total=tasks, resolved=resolved, tasks=graded)
    folder.results_file.write_text(results.model_dump_json())
    return folder
