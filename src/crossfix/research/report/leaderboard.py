"""Result files as the SWE-bench and Multi-SWE-bench leaderboards and harnesses keep them."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from crossfix.core.errors import InputError
from crossfix.research.report.sheet import read_limited

_ATTEMPTED = (
    "submitted_ids", "unresolved_ids", "empty_patch_ids", "error_ids", "incomplete_ids", "tasks",
)  # fmt: skip
"""The harnesses' keys, and that of our own results.json."""


@dataclass(frozen=True)
class Submission:
    system: str
    resolved: set[str]
    attempted: set[str]
    """Empty if the file lists only what was resolved."""
    about: dict[str, object]


def read_submissions(path: Path) -> list[Submission]:
    """From a result file, a submission's folder, or a folder of submissions."""
    if path.is_file():
        return [_read(path)]
    for pattern in ("results/results.json", "results.json", "*/results/results.json"):
        if files := sorted(path.glob(pattern)):
            return [_read(file) for file in files]
    raise InputError(f"{path} holds no results/results.json, and neither do its folders")


def _read(file: Path) -> Submission:
    try:
        listed = json.loads(read_limited(file).decode("utf-8-sig"))
        resolved = _ids(listed["resolved"] if "resolved" in listed else listed["resolved_ids"])
        attempted = set().union(*(_ids(listed.get(key, [])) for key in _ATTEMPTED))
    except json.JSONDecodeError as error:
        raise InputError(f"{file} is not valid JSON: {error}") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f'{file} is not a JSON object whose "resolved" lists task ids') from None
    file = file.absolute()
    folder = file.parents[1] if file.parent.name == "results" else file.parent
    if file.name != "results.json":
        return Submission(file.stem, resolved, attempted, {})
    return Submission(folder.name, resolved, attempted, _about(folder))


def _ids(listed: object) -> set[str]:
    """Multi-SWE-bench's harness writes `org/repo:pr-1` for the task `org__repo-1`."""
    if not isinstance(listed, list | dict):
        raise TypeError
    return {re.sub(r"^(.+)/(.+):pr-(\d+)$", r"\1__\2-\3", task) for task in listed}


def _about(folder: Path) -> dict[str, object]:
    for file in folder.glob("metadata.y*ml"):
        try:
            metadata = yaml.safe_load(read_limited(file))
        except yaml.YAMLError:
            raise InputError(f"{file} is not valid YAML") from None
        name = _dig(metadata, "info", "name") or _dig(metadata, "name")
        open_weights = _dig(metadata, "tags", "os_model")
        return {
            **({"name": str(name)} if name else {}),
            **({"open_weights": open_weights} if isinstance(open_weights, bool) else {}),
            "family": str(_dig(metadata, "tags", "model") or ""),
        }
    return {}


def _dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
