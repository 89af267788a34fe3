"""A graded benchmark's folder, as a table of results."""

from pathlib import Path

import pandas as pd

from crossfix.core.errors import InputError
from crossfix.core.files import read_beneath
from crossfix.research.benchmarks.folder import BenchmarkFolder, TaskResult
from crossfix.research.stats.results import PHASE, Facts, Results
from crossfix.research.stats.sheet import year
from crossfix.research.stats.trajectory import Trajectory, read_trajectory
from crossfix.runs.folder import RunFolder, RunRecord
from crossfix.selection import read_matrix

_APPLIED = {"RESOLVED": 1.0, "WRONG_FIX": 1.0, "REGRESSION": 1.0, "PATCH_DID_NOT_APPLY": 0.0}


def read_folder(path: Path, name: str | None) -> Results:
    folder = BenchmarkFolder(path)
    if RunFolder(path).record_file.exists():
        raise InputError(f"{path} is a single run, not a benchmark: see `crossfix view {path}`")
    if not folder.results_file.exists():
        folder.manifest()  # Its error is the better one for a folder that is not ours.
    graded = folder.results()
    rows, trajectories = {}, {}
    for task, result in graded.tasks.items():
        rows[task] = _grades(result)
        if result.status not in (None, "running", "interrupted") and (run := folder.finished(task)):
            rows[task] |= _effort(run) | _patches(folder.run(task))
            if trajectory := _selected_trajectory(folder.run(task), result.winner):
                trajectories[task] = trajectory
                rows[task] |= _by_phase(run, trajectory)
    tasks = pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), name="instance_id"))
    if tasks.empty:
        raise InputError(f"{folder.results_file} lists no tasks")
    return Results(name or graded.system, tasks, path, trajectories)


def _grades(result: TaskResult) -> Facts:
    verdict = result.verdict
    return {
        "repo": result.repo,
        "resolved": verdict.resolved,
        "failure": None if verdict.resolved else verdict.outcome,
        "category": verdict.category,
        "applied": _APPLIED.get(verdict.outcome),
        "year": _year(result.created_at),
        "track": result.language,
        "difficulty": result.difficulty,
        "ungraded": sum(each.outcome == "MISSING_ARTEFACT" for each in result.candidates.values()),
        **{f"candidate_{name}": float(each.resolved) for name, each in result.candidates.items()},
    }


def _year(created_at: str | None) -> int | None:
    try:
        return year(created_at or "")
    except ValueError:
        return None


def _effort(record: RunRecord) -> Facts:
    """Of the whole run: all its candidates, and the selection."""
    usage = record.totals.model_dump(
        include={"calls", "prompt_tokens", "completion_tokens", "cost"}
    )
    # A run that selected among candidates made elsewhere timed the selection alone.
    return usage | {"seconds": record.seconds if record.job == "fix" else None}


def _patches(run: RunFolder) -> Facts:
    lines = files = hunks = 0
    in_hunk = False
    for line in (read_beneath(run.path, run.patch.name) or b"").split(b"\n"):
        if line.startswith(b"diff --git "):
            files, in_hunk = files + 1, False
        elif line.startswith(b"@@ "):
            hunks, in_hunk = hunks + 1, True
        elif in_hunk and line.startswith((b"+", b"-")):
            lines += 1
    distinct = len(read_matrix(run.matrix).patches()) if run.matrix.exists() else None
    return {
        "patch_lines": lines,
        "patch_files": files,
        "patch_hunks": hunks,
        "distinct_patches": distinct,
    }


def _selected_trajectory(run: RunFolder, winner: str | None) -> Trajectory | None:
    """The winner's, as the task's outcome is its outcome. With no winner, the first."""
    chosen = [each for each in run.candidates() if winner in (each.name, None)]
    return read_trajectory(chosen[0].events()) if chosen and chosen[0].log.exists() else None


def _by_phase(record: RunRecord, trajectory: Trajectory) -> Facts:
    configured = record.config.get("agent", {}).get("phases", {})
    seen = [match[1] for column in trajectory.by_phase if (match := PHASE.fullmatch(column))]
    kinds = ("turns", "done", "giveups")
    columns = [f"phase_{phase}_{kind}" for phase in (*configured, *seen) for kind in kinds]
    return {column: trajectory.by_phase[column] for column in columns}
