"""`matrix.json`: what each test did on the starting tree and on each patch."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError, model_validator

from crossfix.core.errors import InputError
from crossfix.core.task import TestKind

Outcome = Literal["pass", "fail", "timeout"]
USER = "user"
PROJECT = "project"
REFEREE_AUTHOR = "referee"
BEFORE = "before"
RESERVED_NAMES = (USER, PROJECT, REFEREE_AUTHOR, BEFORE, "00")
"""They stand where candidates' names do, so no candidate may have one."""


class MatrixCandidate(BaseModel):
    name: str
    patch_hash: str
    patch_bytes: NonNegativeInt
    excluded: str | None = Field(None, description="Why its patch cannot win. Its tests vote.")

    @property
    def eligible(self) -> bool:
        return self.excluded is None and self.patch_bytes > 0


class MatrixTest(BaseModel):
    author: str = Field(description="A candidate's name, `user` or `referee`.")
    kind: TestKind
    name: str = Field(description="Its script's name, or the user's command.")
    key: str | None = Field(None, description="Tests with equal keys are run as one.")
    before: Outcome | None = Field(None, description="Unset: not run on the starting tree.")
    after: dict[str, Outcome] = Field({}, description="No entry: not run on that patch.")
    unstable: bool = Field(False, description="It gave two results on one tree.")
    cases: dict[str, TestKind] = Field({}, description="The JUnit cases that count.")
    missed: dict[str, list[str]] = Field({}, description="Those that a patch did not pass.")
    logs: dict[str, str] = Field({}, description="By `before` or candidate; relative to the run.")

    @property
    def label(self) -> str:
        if self.author == USER:
            return f"your test `{self.name}`"
        return f"{self.author}/{self.kind}/{self.name}"

    @property
    def problem(self) -> str | None:
        """Why it is known to be no evidence."""
        if self.unstable:
            return "it is unstable"
        if self.kind == "bug" and self.before == "pass":
            return "it passes on the starting tree"
        if self.kind == "regression" and self.before in ("fail", "timeout"):
            return "it fails on the starting tree"
        return None

    @property
    def valid(self) -> bool:
        return self.before is not None and self.problem is None

    def passed_by(self, patch: "Patch") -> bool:
        name = patch.tested_as(self)
        return name is not None and self.after[name] == "pass" and not self.missed.get(name)


class Matrix(BaseModel):
    candidates: list[MatrixCandidate]
    tests: list[MatrixTest] = []

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        if len({candidate.name for candidate in self.candidates}) < len(self.candidates):
            raise ValueError("two candidates have the same name")
        return self

    def patches(self) -> list["Patch"]:
        """The distinct patches that may win, shortest first."""
        twins: dict[str, list[MatrixCandidate]] = {}
        for candidate in self.candidates:
            if candidate.eligible:
                twins.setdefault(candidate.patch_hash, []).append(candidate)
        return sorted(map(Patch.of, twins.values()), key=lambda patch: patch.size)

    def required(self, name: str) -> dict[int, MatrixTest]:
        """The tests that decide whether a candidate is verified, by index."""
        return {n: test for n, test in enumerate(self.tests) if test.author in (name, USER)}

    def doubt(self, name: str, patch: "Patch") -> str | None:
        """Why a candidate, which made that patch, is not verified; None if it is."""
        valid = [test for test in self.required(name).values() if test.valid]
        if failed := [test.label for test in valid if not test.passed_by(patch)]:
            return f"it does not pass {', '.join(failed)}"
        kinds = {test.kind for test in valid}
        if lacking := [kind for kind in ("bug", "regression") if kind not in kinds]:
            return f"neither it nor the user has a valid {' or '.join(lacking)} test"
        return None


class Patch(BaseModel, frozen=True):
    """One change, and the candidates that made it."""

    names: tuple[str, ...]
    size: int

    @classmethod
    def of(cls, twins: Iterable[MatrixCandidate]) -> Self:
        sizes = {twin.name: twin.patch_bytes for twin in twins}
        return cls(names=tuple(sizes), size=min(sizes.values()))

    @property
    def name(self) -> str:
        return self.names[0]

    def tested_as(self, test: MatrixTest) -> str | None:
        """A result recorded for any twin stands for all."""
        return next((name for name in self.names if name in test.after), None)


MatrixSource = Matrix | Mapping[str, Any] | str | PathLike[str]


def read_matrix(source: MatrixSource) -> Matrix:
    """From its JSON as a dictionary, its file, or the folder of its run."""
    where = "the matrix"
    try:
        if not isinstance(source, str | PathLike):
            return Matrix.model_validate(source)
        path = Path(source) / "matrix.json" if Path(source).is_dir() else Path(source)
        where = str(path)
        return Matrix.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {where}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{where} is not UTF-8 text") from None
    except ValidationError as error:
        first = error.errors()[0]
        field = "".join(f"{part}: " for part in [".".join(map(str, first["loc"]))] if part)
        raise InputError(f"{where} is not valid: {field}{first['msg']}") from None
