"""The columns of the tables that were published with the Kozuchi paper, in our terms."""

import re

import numpy as np
import pandas as pd

from crossfix.research.stats.results import EFFORT, PATCH, PHASE
from crossfix.research.stats.sheet import Sheet, amount, flag, optional

_RENAMED = (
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


def rename(column: str) -> str:
    for theirs, ours in _RENAMED:
        if match := re.fullmatch(theirs, column):
            return match.expand(ours)
    return column


def complete(sheet: Sheet, rows: pd.DataFrame) -> None:
    """Classify their failures, and blank the zeros that stand for a lost trajectory."""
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
