"""Reading CSV tables of outcomes, further columns and systems, in our names or the paper's."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from crossfix.core.errors import InputError
from crossfix.research.report.results import (
    CANDIDATE,
    COVARIATE,
    EFFORT,
    FAILURES,
    PATCH,
    PHASE,
    Results,
)
from crossfix.research.report.sheet import (
    Parser,
    Sheet,
    amount,
    column_name,
    flag,
    fold,
    name,
    number,
    optional,
    respelled,
    without_thousands_point,
    year,
)

KEY = ["system", "instance_id"]
_PAPER_COLUMNS = (
    ("api_calls", "calls"),
    ("n_bash_calls", "commands"),
    ("n_messages", "messages"),
    ("runtime_sec", "seconds"),
    ("patch_churn", "patch_lines"),
    ("patch_successfully_applied", "applied"),
    ("n_unique_patches", "distinct_patches"),
    ("failure_mode", "category"),
    ("submission_dir|folder", "system"),
    ("os_model|weight_class", "open_weights"),
    ("leg_(.+)", r"candidate_\1"),
    ("(.+_consensus)", r"covariate_\1"),
    ("phase_(?!unknown)(.+)_msgs", r"phase_\1_turns"),
    ("phase_(.+)_complete", r"phase_\1_done"),
    ("phase_(.+)_giveup", r"phase_\1_giveups"),
)
_GRADING = {
    "has_report": flag,
    "has_traj": flag,
    "patch_is_empty": flag,
    "applied": optional(flag),
    "fail_to_pass_failure": amount,
    "pass_to_pass_failure": amount,
}


def _failure(cell: str) -> str | None:
    kind = column_name(cell).upper().replace("ARTIFACT", "ARTEFACT")
    if kind not in (*FAILURES, "RESOLVED"):
        raise ValueError(f"one of {', '.join(FAILURES)}")
    return kind if kind in FAILURES else None


def _truth(cell: str) -> float:
    return float(flag(cell))


def _open_weights(cell: str) -> bool:
    return flag({"open": "yes", "closed": "no"}.get(cell.lower(), cell))


_OPTIONAL: dict[str, Parser] = {
    "|".join((*EFFORT, *PATCH, "distinct_patches", PHASE.pattern)): amount,
    f"applied|{CANDIDATE.pattern}": _truth,
    COVARIATE.pattern: number,
    "year|created_at": year,
    "track|difficulty|category": name,
    "failure": _failure,
}
_ABOUT: dict[str, Parser] = {
    "name": name,
    "family": name,
    "open_weights": _open_weights,
    "size": amount,
}


def _optional_columns(sheet: Sheet, notes: list[str]) -> Iterator[pd.DataFrame]:
    """One that cannot be read may be the user's own, by chance under a name of ours."""
    for column in sheet.columns:
        for pattern, parse in _OPTIONAL.items():
            try:
                if re.fullmatch(pattern, column):
                    in_doubt = sheet.may_have_decimal_commas and parse in (amount, number)
                    checked = without_thousands_point(parse) if in_doubt else parse
                    yield sheet.read({column: optional(checked)})
            except InputError as problem:
                notes.append(f"The column {column} is not used. {problem}.")


def _read_tasks(sheet: Sheet, required: dict[str, Parser], notes: list[str]) -> pd.DataFrame:
    named = {"system": name} if "system" in sheet else {}
    rows = sheet.read({**named, "instance_id": name, **required})
    rows = pd.concat([rows, *_optional_columns(sheet, notes)], axis=1)
    _complete_paper_table(sheet, rows)
    if "created_at" in rows:
        rows["year"] = rows.pop("created_at")
    return sheet.without_repeats(rows, [*named, "instance_id"])


def read_outcomes(path: Path, unnamed: str, notes: list[str]) -> pd.DataFrame:
    """A table without a `system` column holds one system, called `unnamed`."""
    sheet = Sheet(path, "instance_id", from_paper)
    rows = _read_tasks(sheet, {"repo": name, "resolved": flag}, notes)
    return rows if "system" in rows else rows.assign(system=unnamed)


def read_peer_table(path: Path) -> tuple[pd.DataFrame, bool]:
    """Also whether it is only a list of what was resolved, having no `resolved` column."""
    sheet = Sheet(path, "instance_id", from_paper)
    only_resolved = "resolved" not in sheet
    rows = sheet.read(dict.fromkeys(KEY, name) | ({} if only_resolved else {"resolved": flag}))
    rows = sheet.without_repeats(rows, KEY)
    return rows.assign(resolved=True) if only_resolved else rows, only_resolved


def add_columns(results: Results, path: Path, notes: list[str]) -> None:
    """What the results already hold stays as it is."""
    rows = _read_tasks(Sheet(path, "instance_id", from_paper), {}, notes)
    if "system" in rows:
        rows = rows[rows.pop("system").map(fold) == fold(results.name)]
    rows.index = respelled(pd.Index(rows.pop("instance_id")), results.tasks.index)
    if not rows.index.isin(results.tasks.index).any():
        raise InputError(f"{path} has no row for any task of {results.name}")
    if rows.columns.empty:
        notes.append(f"{path} adds no column that a report uses.")
    new = [column for column in rows.columns if not results.has(column)]
    results.tasks = results.tasks.drop(columns=new, errors="ignore").join(rows[new])


def read_descriptions(paths: Sequence[Path]) -> dict[str, dict[str, object]]:
    """What is known of each system. Later tables win."""
    described: dict[str, dict[str, object]] = {}
    for path in paths:
        sheet = Sheet(path, "system", from_paper)
        extras = {column: optional(parse) for column, parse in _ABOUT.items() if column in sheet}
        rows = sheet.without_repeats(sheet.read({"system": name, **extras}), ["system"])
        for row in rows.to_dict("records"):
            known = {str(key): value for key, value in row.items() if pd.notna(value)}
            described.setdefault(row["system"], {}).update(known)
    return described


def from_paper(column: str) -> str:
    """Our name for a column of the tables that were published with the Kozuchi paper."""
    for theirs, ours in _PAPER_COLUMNS:
        if match := re.fullmatch(theirs, column):
            return match.expand(ours)
    return column


def _complete_paper_table(sheet: Sheet, rows: pd.DataFrame) -> None:
    """Classify the paper's failures, and blank the zeros that stand for a lost trajectory."""
    if "has_traj" in sheet:
        measured = [column for column in rows.columns if _is_measured(column)]
        rows[measured] = rows[measured].where(sheet.read({"has_traj": flag})["has_traj"], axis=0)
    if "failure" not in sheet and all(column in sheet for column in _GRADING):
        graded = sheet.read(_GRADING)
        kinds = {
            "MISSING_ARTEFACT": ~(graded["has_report"] & graded["has_traj"]),
            "EMPTY_PATCH": graded["patch_is_empty"],
            "PATCH_DID_NOT_APPLY": graded["applied"].eq(False),
            "WRONG_FIX": graded["fail_to_pass_failure"] > 0,
            "REGRESSION": graded["pass_to_pass_failure"] > 0,
        }
        rows["failure"] = np.select(list(kinds.values()), list(kinds), default="WRONG_FIX")


def _is_measured(column: str) -> bool:
    return column in (*EFFORT, *PATCH) or bool(PHASE.fullmatch(column))
