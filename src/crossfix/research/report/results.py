"""One system's results, a row for each task, whatever they were read from."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from crossfix.research.report.folders import Trajectory

Facts = dict[str, Any]
FAILURES = ("WRONG_FIX", "REGRESSION", "PATCH_DID_NOT_APPLY", "EMPTY_PATCH", "MISSING_ARTEFACT")
EFFORT = (
    "calls", "commands", "messages", "prompt_tokens", "completion_tokens", "seconds", "cost",
)  # fmt: skip
PATCH = ("patch_lines", "patch_files", "patch_hunks")
CANDIDATE = re.compile(r"candidate_(.+)")
COVARIATE = re.compile(r"covariate_(.+)")
PHASE = re.compile(r"phase_(.+)_(turns|done|giveups)")


class NoData(Exception):
    """Why a part of the report is left out."""


def unless_no_data(compute: Callable[[], Any]) -> Any:
    try:
        return compute()
    except NoData:
        return None


@dataclass
class Results:
    name: str
    tasks: pd.DataFrame
    """By instance id: `repo`, `resolved`, and whichever optional columns are known."""
    folder: Path | None = None
    """The benchmark's folder, if they are ours."""
    trajectories: Mapping[str, "Trajectory"] = field(default_factory=dict)
    """Of each task's selected candidate."""

    def has(self, column: str) -> bool:
        return column in self.tasks and bool(self.tasks[column].notna().any())

    def having(self, column: str, what: str) -> pd.DataFrame:
        """The tasks for which `column` is known."""
        if not self.has(column):
            hint = "" if self.folder else f" (column {column})"
            raise NoData(f"the results hold no {what}{hint}")
        return self.tasks[self.tasks[column].notna()]

    def matching(self, pattern: re.Pattern[str]) -> dict[str, re.Match[str]]:
        found = {column: pattern.fullmatch(column) for column in self.tasks.columns}
        return {column: match for column, match in found.items() if match and self.has(column)}
