"""A plan: the folders of a sweep, what makes each, and the jobs that it is made in."""

import json
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from crossfix.core.errors import InputError
from crossfix.research.pipeline.cluster import Cluster, Placement
from crossfix.research.pipeline.file import STAGES, PipelineFile, Stage

STATE = ".pipeline"
"""In a sweep: its plans and locks."""
SUPERSEDED = "superseded"
FOLDERS = (*STAGES, "variants", SUPERSEDED)
"""In a sweep: those that hold its steps."""
Action = Literal[
    "tasks", "weights", "smoke", "generate", "synth", "sft", "rl", "select", "report",
    "copy", "keep",
]  # fmt: skip
"""`copy` takes the folder from an earlier sweep; `keep` leaves the one that is there."""


def digest(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:12]


class Step(BaseModel):
    stage: Stage
    action: Action
    folder: str = Field(description="Relative to the sweep, as are those of other steps.")
    settings: dict[str, Any] = Field(description="With the inputs, all that decides the output.")
    inputs: dict[str, list[str]] = Field({}, description="Other steps' folders, by their use.")
    after: list[str] = Field([], description="Steps that come first, but decide nothing.")
    config: dict[str, Any] | None = Field(None, description="Of its runs.")
    own_model: bool = Field(False, description="Its jobs serve or train a model.")
    source: Path | None = Field(None, description="What `copy` copies.")
    digest: str = Field("", description="Of the settings, and of those of all that it reads.")
    note: str = ""

    @property
    def reads(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.inputs.values() for name in names))

    @property
    def sharded(self) -> bool:
        """Its shards are followed by one job that grades them."""
        return self.action in ("generate", "select")


@dataclass(frozen=True)
class Job:
    step: Step
    shard: int | None = None
    shards: int = 1

    @property
    def grades(self) -> bool:
        return self.step.sharded and self.shard is None

    @property
    def label(self) -> str:
        part = f" shard {self.shard}/{self.shards}" if self.shard else " grading" * self.grades
        return self.step.folder + part

    @property
    def name(self) -> str:
        return f"{self.shard}-of-{self.shards}" if self.shard else "last"

    @property
    def receipt(self) -> str:
        """The output that Snakemake tracks. With the digest in its name, other settings ask for
        another file, even in a sweep that was copied without Snakemake's own records."""
        return f"{self.step.folder}/jobs/{self.step.digest}-{self.name}.json"

    @property
    def log(self) -> str:
        return f"logs/{self.step.folder}/{self.name}.log"


class Plan(BaseModel):
    launch: str = Field(description="When it was made; names the folder for what it replaces.")
    home: Path = Field(description="The pipeline file's folder, where relative paths start.")
    file: PipelineFile
    cluster: Cluster
    shards: int
    partial: bool = Field(False, description="Tasks that keep failing count as unresolved.")
    steps: dict[str, Step]

    def jobs(self, step: Step) -> list[Job]:
        if step.action == "keep":
            return []
        shards = range(1, self.shards + 1) if step.sharded else ()
        return [Job(step, shard, self.shards) for shard in (*shards, None)]

    def place(self, job: Job) -> Placement:
        if job.step.action == "copy":
            return Placement(local=True)
        return self.cluster.place("grade" if job.grades else job.step.stage)


def read_plan(path: Path) -> Plan:
    try:
        return Plan.model_validate_json(path.read_bytes())
    except (FileNotFoundError, IsADirectoryError, ValidationError):
        raise InputError(f"{path} is not a plan; `crossfix pipeline` writes those") from None
