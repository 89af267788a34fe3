"""Outcome tables, and the tables that add columns to them or describe their systems."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from crossfix.core.errors import InputError
from crossfix.research.stats import kozuchi
from crossfix.research.stats.results import (
    CANDIDATE,
    COVARIATE,
    EFFORT,
    FAILURES,
    PATCH,
    PHASE,
    Results,
)
from crossfix.research.stats.sheet import (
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
    kozuchi.complete(sheet, rows)
    if "created_at" in rows:
        rows["year"] = rows.pop("created_at")
    return sheet.without_repeats(rows, [*named, "instance_id"])


def read_outcomes(path: Path, unnamed: str, notes: list[str]) -> pd.DataFrame:
    """A table without a `system` column holds one system, called `unnamed`."""
    sheet = Sheet(path, "instance_id", kozuchi.rename)
    rows = _read_tasks(sheet, {"repo": name, "resolved": flag}, notes)
    return rows if "system" in rows else rows.assign(system=unnamed)


def read_peer_table(path: Path) -> tuple[pd.DataFrame, bool]:
    """Also whether it is only a list of what was resolved, having no `resolved` column."""
    sheet = Sheet(path, "instance_id", kozuchi.rename)
    only_resolved = "resolved" not in sheet
    rows = sheet.read(dict.fromkeys(KEY, name) | ({} if only_resolved else {"resolved": flag}))
    rows = sheet.without_repeats(rows, KEY)
    return rows.assign(resolved=True) if only_resolved else rows, only_resolved


def add_columns(results: Results, path: Path, notes: list[str]) -> None:
    """What the results already hold stays as it is."""
    rows = _read_tasks(Sheet(path, "instance_id", kozuchi.rename), {}, notes)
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
        sheet = Sheet(path, "system", kozuchi.rename)
        extras = {column: optional(parse) for column, parse in _ABOUT.items() if column in sheet}
        rows = sheet.without_repeats(sheet.read({"system": name, **extras}), ["system"])
        for row in rows.to_dict("records"):
            known = {str(key): value for key, value in row.items() if pd.notna(value)}
            described.setdefault(row["system"], {}).update(known)
    return described
