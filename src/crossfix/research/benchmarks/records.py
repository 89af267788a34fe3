"""One task of a dataset, whichever benchmark it comes from."""

import json
import os
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from crossfix.core.errors import InputError
from crossfix.research.benchmarks.folder import TaskInfo

Row = dict[str, Any]
Kind = Literal["local", "swebench", "multi_swe_bench"]
LogFormat = Literal["pytest", "unittest", "go", "cargo", "tap", "junit", "exit_code"]
MAX_ID_BYTES = 150
_TEST_LISTS = ("FAIL_TO_PASS", "PASS_TO_PASS")
_TIME = TypeAdapter(datetime)
_PATHS = ("repo_path", "venv")
_NAMES = ("instance_id", "org", "repo", "number", "base_commit", "image", "workdir", *_PATHS)


def _listed(value: object) -> object:
    """SWE-bench stores some lists as JSON inside a string."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except ValueError:
        raise ValueError("must be a list of strings") from None


def _as_date(value: object) -> str | None:
    """ISO 8601 if it can be read as a time, in UTC if it has a zone. Otherwise as it is written."""
    if value is None:
        return None
    try:
        # A bare year or 20240506 would be taken for seconds since 1970.
        time = _TIME.validate_python("" if re.fullmatch(r"\d{1,8}", str(value)) else value)
        return (time.astimezone(UTC) if time.tzinfo else time).isoformat()
    except (ValidationError, OverflowError):
        return str(value)


Names = Annotated[list[str], BeforeValidator(_listed)]
Label = Annotated[str | None, BeforeValidator(lambda value: None if value is None else str(value))]
"""Only reports read it, so no value is a reason to refuse a dataset."""


class LinkedIssue(BaseModel):
    title: str | None = None
    body: str | None = None


class TaskRecord(BaseModel):
    """The fields that crossfix reads. `row` has them all, for the official harnesses."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    row: Row = Field(repr=False)
    instance_id: str
    repo: str = ""
    problem_statement: str = ""
    base_commit: str | None = None
    created_at: Annotated[str | None, BeforeValidator(_as_date)] = None
    language: Label = None
    difficulty: Label = None
    image: str | None = None
    workdir: str | None = Field(None, pattern="^/", description="The repository, in the image.")

    org: str | None = None
    number: int | None = None
    resolved_issues: Annotated[list[LinkedIssue], BeforeValidator(_listed)] = []

    repo_path: Path | None = None
    venv: Path | None = None
    setup: str | None = Field(None, description="Builds a local checkout before anything runs.")
    test_command: str | None = None
    tests: Names = []
    log_format: LogFormat | None = None

    patch: str = ""
    test_patch: str = ""
    FAIL_TO_PASS: Names = []
    PASS_TO_PASS: Names = []

    @field_validator("instance_id")
    @classmethod
    def _names_a_folder(cls, name: str) -> str:
        fits = name.isprintable() and len(name.encode()) <= MAX_ID_BYTES
        if not fits or "/" in name or name.startswith((".", "-")):
            raise ValueError(
                f"names a folder, so it needs at most {MAX_ID_BYTES} bytes, no `/`, "
                "and no `.` or `-` in front"
            )
        return name

    @field_validator("log_format", mode="before")
    @classmethod
    def _any_case(cls, name: object) -> object:
        return name.strip().lower() if isinstance(name, str) else name

    @model_validator(mode="after")
    def _has_an_issue(self) -> Self:
        if not self.issue.strip():
            raise ValueError("it has no `problem_statement` and no `resolved_issues`")
        return self

    @property
    def kind(self) -> Kind:
        if self.repo_path:
            return "local"
        return "multi_swe_bench" if self.org and self.number is not None else "swebench"

    @property
    def issue(self) -> str:
        """Never Multi-SWE-bench's own `title` and `body`, which describe the fix."""
        parts = [part for issue in self.resolved_issues for part in (issue.title, issue.body)]
        return "\n\n".join(filter(None, parts)) or self.problem_statement

    @property
    def info(self) -> TaskInfo:
        repo = f"{self.org}/{self.repo}" if self.org and "/" not in self.repo else self.repo
        return TaskInfo(
            repo=repo or (self.repo_path.name if self.repo_path else "unknown"),
            created_at=self.created_at,
            language=self.language,
            difficulty=self.difficulty,
        )

    def line(self) -> str:
        """In ASCII, since SWE-bench's loader would split a line at U+2028."""
        return json.dumps(self.row, sort_keys=True, default=str) + "\n"


def parse(row: object, where: str, base: Path) -> TaskRecord:
    """Relative paths in the row start at `base`."""
    if not isinstance(row, dict):
        raise InputError(f"{where}: a record must be an object, with an `instance_id`")
    row = _tidied(row, where, base)
    given = {key: value for key, value in row.items() if value not in (None, "")}
    try:
        return TaskRecord.model_validate({"language": given.get("lang"), **given, "row": row})
    except ValidationError as error:
        first = error.errors()[0]
        field = f"`{'.'.join(map(str, first['loc']))}`: " if first["loc"] else ""
        raise InputError(f"{where}: {field}{first['msg'].removeprefix('Value error, ')}") from None


def read_record(path: Path) -> TaskRecord:
    try:
        return parse(json.loads(path.read_bytes()), str(path), path.parent)
    except (FileNotFoundError, ValueError):
        raise InputError(f"{path} is missing or damaged: run `crossfix bench` again") from None


def _tidied(row: Row, where: str, base: Path) -> Row:
    tidy = {_field_name(key): value for key, value in row.items()}
    if len(tidy) < len(row):
        raise InputError(f"{where}: two fields have the same name, but for letter case or spaces")
    tidy |= {key: tidy[key].strip() for key in _NAMES if isinstance(tidy.get(key), str)}
    if number := re.fullmatch(r"(\d{1,18})(\.0)?", str(tidy.get("number"))):
        tidy["number"] = int(number[1])
    if not tidy.get("instance_id") and all(tidy.get(key) for key in ("org", "repo", "number")):
        tidy["instance_id"] = "{org}__{repo}-{number}".format_map(tidy)
    for key in _PATHS:
        if isinstance(path := tidy.get(key), str) and path and "\0" not in path:
            tidy[key] = str((base / os.path.expanduser(path)).resolve())  # noqa: PTH111
    return tidy


def _field_name(key: str) -> str:
    name = key.strip()
    return name.upper() if name.upper() in _TEST_LISTS else name.lower()
