"""Small results for reports to read: outcome tables, and benchmark folders in our own schemas."""

import csv
import json

from crossfix.config import load_config
from crossfix.config.agent import END
from crossfix.core import events
from crossfix.core.messages import Message, Reply, Usage
from crossfix.core.task import Task
from crossfix.research.benchmarks.folder import BenchmarkFolder, Grade, Grades, TaskResult
from crossfix.research.report import ReportRequest, Source
from crossfix.runs.folder import RunRecord
from crossfix.selection import Matrix
from tests.needs import SHARED

PAPER = SHARED / "paper" / "tables"
CONFIG = load_config().model_dump(mode="json")
PATCH = "diff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -1,2 +1,3 @@\n keep\n--- a comment\n+new\n+more\n"


def paper_request():
    more = ("tts_per_instance_outcomes", "tts_patch_diversity", "qwen_consensus_per_instance")
    return ReportRequest(
        sources=[Source(PAPER / "instances.csv")],
        system="20260326_kozuchi-mini-swe-agent_qwen3.5-27b",
        columns=[PAPER / f"{name}.csv" for name in more],
        peers=[PAPER / "competitors_resolved.csv"],
        about=[PAPER / "leaderboard.csv"],
        shortlist=PAPER / "peers.csv",
    )


def report_on(*sources, **options):
    from crossfix.research.report.outline import analyse

    report = analyse(
        ReportRequest([s if isinstance(s, Source) else Source(s) for s in sources], **options)
    )
    return json.loads(json.dumps(report, allow_nan=False))


def write_table(path, systems, repos=("a/x", "b/y"), **columns):
    """`systems` maps a name to its outcomes, such as "10-1", where a dash is no row."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["system", "instance_id", "repo", "resolved", *columns])
        for system, outcomes in systems.items():
            for n, outcome in enumerate(outcomes):
                if outcome != "-":
                    more = [values[n] for values in columns.values()]
                    writer.writerow([system, f"t{n}", repos[n % len(repos)], outcome, *more])
    return path


def turn(phase, command, output="", exit_code=0):
    reply = Reply(message=Message(role="assistant", content=f"Why.{command}"))
    return [
        events.Replied(phase=phase, role="planner", reply=reply),
        events.Acted(phase=phase, command=command),
        events.Observed(phase=phase, text=output, exit_code=exit_code),
    ]


def hand_over(phase, cause, target):
    return events.HandedOver(phase=phase, cause=cause, target=target, memo="", snapshot="1")


def trajectory(struggles, program="cat"):
    """Straight through the graph; one that struggles gives `verify` up once."""
    phase = CONFIG["agent"]["start"]
    log = [events.Opened(phase=phase, system="", prompt="", action_format="native")]
    while phase != END:
        log += turn(phase, f"cd src && {program} x.py")
        edge = "done"
        if struggles and phase == "verify":
            log += turn(phase, "git checkout x.py", "KeyError: 1\nKeyError: 2", exit_code=1)
            edge, struggles = "giveup", False
        target = CONFIG["agent"]["phases"][phase][edge]
        log.append(hand_over(phase, edge, target))
        phase = target
    return [*log, events.Ended(phase=END, ending="finished", reason="")]


def write_folder(path, tasks, *, calls=10, language=None, program="cat"):
    """`tasks` maps an id to its candidates' grades, such as "010", or to None if it never ran.
    Later candidates have shorter patches, only right ones pass the tests, and the second wins."""
    folder, results = BenchmarkFolder(path), {}
    for n, (task, grades) in enumerate(tasks.items()):
        info = {"repo": f"org/r{n % 2}", "created_at": f"{2020 + n % 2}-05-01T00:00:00Z"}
        if grades is None:
            results[task] = TaskResult(**info, verdict=Grade(outcome="MISSING_ARTEFACT"))
            continue
        right = {f"{number:02}": grade == "1" for number, grade in enumerate(grades, 1)}
        _write_run(folder.run(task), right, calls + n, program)
        verdicts = {
            name: Grade(outcome="RESOLVED" if is_right else "WRONG_FIX")
            for name, is_right in right.items()
        }
        results[task] = TaskResult(
            **info,
            language=language,
            status="verified",
            winner="02",
            verdict=verdicts["02"],
            candidates=verdicts,
        )
    resolved = [task for task, result in results.items() if result.verdict.resolved]
    graded = Grades(dataset="d", system="model", total=len(tasks), resolved=resolved, tasks=results)
    folder.results_file.write_text(graded.model_dump_json())
    return path


def _write_run(run, right, calls, program):
    for name, is_right in right.items():
        candidate = run.candidate(int(name))
        candidate.path.mkdir(parents=True)
        log = events.EventLog(candidate.log)
        for event in trajectory(not is_right, program):
            log.append(event)
    after = {name: "pass" if is_right else "fail" for name, is_right in right.items()}
    kinds = {"bug": "fail", "regression": "pass"}
    matrix = Matrix(
        candidates=[
            {"name": name, "patch_hash": name, "patch_bytes": 100 - int(name)} for name in right
        ],
        tests=[
            {"author": "01", "kind": kind, "name": "t.sh", "before": before, "after": after}
            for kind, before in kinds.items()
        ],
    )
    run.matrix.write_text(matrix.model_dump_json())
    run.patch.write_text(PATCH)
    run.write(
        RunRecord(
            status="verified",
            task=Task(issue="A bug.", repo=run.path),
            config=CONFIG,
            versions={},
            started=0,
            seconds=60,
            winner="02",
            totals=Usage(calls=calls, prompt_tokens=1000 * calls, completion_tokens=50),
        )
    )
