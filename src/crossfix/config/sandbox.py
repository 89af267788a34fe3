"""Where commands run."""

from pathlib import Path
from typing import Annotated

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
)

from crossfix.config.section import Incidental, Section

VariableName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
ImagePath = Annotated[str, StringConstraints(pattern=r"^/[^/]")]


def _in_repository(glob: str) -> str:
    if not glob.strip("!/") or glob.startswith("~") or ".." in glob.split("/"):
        raise ValueError("give a path in the repository; for one outside, use sandbox.mounts")
    return glob


RepositoryGlob = Annotated[str, AfterValidator(_in_repository)]


class SandboxConfig(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    kind: Incidental[str | None] = Field(
        default=None, description="Unset: bubblewrap, or an engine for `image`."
    )
    image: str | None = Field(default=None, pattern=r"^[^-]")
    network: bool = False
    setup_network: bool = Field(
        default=False, description="Let `project.setup`, and nothing else, use the network."
    )
    command_timeout: PositiveFloat = Field(
        default=300, description="Seconds for one command or test."
    )
    env: dict[VariableName, str] = Field(default={}, description="Extra variables.")
    mounts: tuple[Path, ...] = Field(
        default=(), description="Extra host paths, seen read-only at the same place."
    )
    include: tuple[RepositoryGlob, ...] = Field(
        default=(), description="Globs of ignored files to let in; `!GLOB` keeps one out."
    )
    hide: tuple[ImagePath, ...] = Field(default=(), description="Paths that are masked.")
    activate: str | None = Field(
        default=None, description="A shell line; what it exports holds for every command."
    )
    memory_mb: PositiveInt | None = Field(
        default=None, description="For one sandbox. Unset: half of the machine's memory."
    )
    processes: PositiveInt = Field(default=1024, description="At once, in one sandbox.")
    file_mb: PositiveInt | None = Field(
        default=None, description="For one file. Unset: 8 GiB, or half of the free disk if less."
    )
    output_mb: PositiveInt = Field(
        default=1024, description="A command that prints more is stopped."
    )
    engine_options: tuple[str, ...] = Field(
        default=(), description="More options for the engine's `run` or `exec`."
    )
    start_timeout: Incidental[PositiveFloat] = Field(
        default=120, description="Seconds to start a sandbox."
    )
    pull_timeout: Incidental[PositiveFloat] = Field(
        default=3600, description="Seconds to pull the image."
    )
