"""The page of one run."""

import time
from collections import defaultdict
from typing import Any

from pydantic import ValidationError

from crossfix.core.errors import InputError
from crossfix.core.text import elide, headline
from crossfix.repair.report import evidence_of
from crossfix.research.benchmarks.folder import TaskResult
from crossfix.runs.folder import RunFolder, RunRecord
from crossfix.runs.matrix import REFEREE_AUTHOR, USER
from crossfix.selection import Selection, read_matrix
from crossfix.testing import user_suite
from crossfix.viewer.authors import Author
from crossfix.viewer.diffs import Diff
from crossfix.viewer.grid import Grid
from crossfix.viewer.page import as_data, as_typed, render_page
from crossfix.viewer.phases import Cost
from crossfix.viewer.room import fit
from crossfix.viewer.sources import authors_of, is_within, text_of

ROOM = 48_000_000
"""Characters of turns, files and logs on one page."""
TITLE_CHARS, ISSUE_CHARS = 140, 100_000


def run_page(run: RunFolder) -> str:
    return render_page("run.html", **describe(run, ROOM))


def describe(run: RunFolder, room: int, graded: TaskResult | None = None) -> dict[str, Any]:
    """The values of `article.html`."""
    record = run.read()
    selection = _selection(run, record)
    standings = {standing.name: standing for standing in selection.candidates} if selection else {}
    phases = record.config.get("agent", {}).get("phases", {})
    folders = authors_of(run)
    order = [name for name in dict.fromkeys([*standings, *folders]) if name in folders]
    authors = [Author(run, name, folders[name], phases) for name in order]
    grid = _grid(run, record, selection, authors)
    logs = grid.logs if grid else []
    missing = fit({author.name: author.entries for author in authors}, logs, record.winner, room)
    costs = _costs(authors)
    summary = record.candidates.get(record.winner or "")
    last_time = max([record.started, *(author.last_time for author in authors)])
    return {
        "record": record,
        "title": headline(record.task.issue, TITLE_CHARS) or f"Patches for {record.task.repo.name}",
        "issue": elide(record.task.issue, ISSUE_CHARS),
        "model": next((author.model for author in authors if author.model), None),
        "started": _moment(record.started),
        "last_event": _moment(last_time),
        "seconds": last_time - record.started if record.status == "running" else record.seconds,
        "folder": as_typed(run.path),
        "recorded": run.replies.exists(),
        "graded": graded,
        "selection": selection,
        "standings": standings,
        "evidence": evidence_of(run, record)
        if not record.winner or (selection and summary)
        else [],
        "account": summary.report if summary else "",
        "patch": Diff((record.winner and text_of(run, run.patch)) or ""),
        "test_changes": Diff((record.winner and text_of(run, run.tests_diff)) or ""),
        "grid": grid,
        "authors": authors,
        "costs": costs,
        "total": sum(costs.values(), Cost()),
        "missing": missing,
        "logs": as_data(logs),
        "entries": [as_data(author.entries) for author in authors],
    }


def _selection(run: RunFolder, record: RunRecord) -> Selection | None:
    """One that an unfinished run left is not its verdict."""
    if record.status in ("running", "interrupted") or not (text := text_of(run, run.selection)):
        return None
    try:
        return Selection.model_validate_json(text)
    except ValidationError:
        raise InputError(f"{run.selection} is damaged, or is not crossfix's") from None


def _grid(
    run: RunFolder, record: RunRecord, selection: Selection | None, authors: list[Author]
) -> Grid | None:
    if not (run.matrix.is_file() and is_within(run, run.matrix)):
        return None
    matrix = read_matrix(run.matrix)
    ranked = [standing.name for standing in selection.candidates] if selection else []
    columns = list(dict.fromkeys([*ranked, *(candidate.name for candidate in matrix.candidates)]))
    scripts = {
        (REFEREE_AUTHOR if author.is_referee else author.name, name): script
        for author in authors
        for name, script in author.scripts.items()
    }
    for test in user_suite(record.task.tests).tests:
        scripts[USER, test.name] = test.script.decode(errors="replace")
    problems = {test.label: test.problem for test in matrix.tests if test.problem}
    ignored = selection.ignored_tests if selection else problems
    return Grid(matrix, columns, ignored, scripts, lambda log: text_of(run, run.path / log))


def _costs(authors: list[Author]) -> dict[str, Cost]:
    costs: dict[str, Cost] = defaultdict(Cost)
    for author in authors:
        for phase, cost in author.costs.items():
            costs[phase] += cost
    return dict(costs)


def _moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(seconds))
