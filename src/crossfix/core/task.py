"""What a run is asked to repair. There is no field for hidden tests, on purpose."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

TestKind = Literal["bug", "regression"]


class UserTest(BaseModel):
    model_config = ConfigDict(frozen=True)

    command: str
    kind: TestKind | None = Field(None, description="Unset: the starting tree's result decides.")


class Task(BaseModel):
    model_config = ConfigDict(frozen=True)

    issue: str
    repo: Path
    mounted_at: str | None = Field(
        None, description="The repository's path inside the sandbox, if not its own."
    )
    tests: tuple[UserTest, ...] = ()
    url: str | None = Field(None, description="Where the issue came from.")
    first_issue: str | None = Field(
        None, description="In a revision: the issue without feedback, which names its branch."
    )
