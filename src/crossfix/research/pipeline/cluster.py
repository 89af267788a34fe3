"""A cluster's profile: where each stage's jobs run. Nothing in it changes a result."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from crossfix.config import merge, read_yaml
from crossfix.config.layers import user_folder
from crossfix.config.section import Section
from crossfix.core.errors import InputError
from crossfix.research.pipeline.file import Stage, validated

SHIPPED = Path(__file__).parent / "profiles"
MOST_EXTENDED = 10
Work = Stage | Literal["grade"]


class Placement(Section):
    local: bool = Field(False, description="Run where `crossfix pipeline` does.")
    partition: str | None = None
    account: str | None = None
    gpus: NonNegativeInt = Field(0, description="Asked for only by a job that serves or trains.")
    cpus: PositiveInt = 1
    memory_mb: PositiveInt | None = None
    minutes: PositiveInt | None = None
    resources: dict[str, str | int] = Field({}, description="Further ones, for Snakemake.")
    modules: tuple[str, ...] = ()
    prefix: tuple[str, ...] = Field((), description="Goes before the command, such as `ssh HOST`.")
    sandbox: str | None = Field(None, description="The engine for tasks that have an image.")
    workers: PositiveInt | None = None
    accelerate: tuple[str, ...] = Field((), description="Options of `accelerate launch`.")


class Cluster(Section):
    executor: str = Field(description="Has no default, or an empty file would load a login node.")
    jobs: PositiveInt = Field(1, description="At once.")
    retries: NonNegativeInt = 2
    snakemake: dict[str, str | int | float | bool | None] = Field({}, description="Its options.")
    default: Placement = Placement()
    stages: dict[Work, Placement] = Field({}, description="Each overrides `default`.")

    def place(self, work: Work) -> Placement:
        values: dict[str, Any] = self.default.model_dump()
        inherited: list[Work] = ["bench"] if work in ("test", "bench_post") else []
        for name in (*inherited, work):
            values = merge(
                values, self.stages.get(name, Placement()).model_dump(exclude_unset=True)
            )
        return Placement.model_validate(values)


def load_cluster(name: str, beside: Path) -> Cluster:
    """`beside` is the pipeline file's folder, whose `clusters/` is searched first."""
    chain = [_find(name, Path(), beside, [])]
    values = read_yaml(chain[0])
    while (parent := values.pop("extends", None)) and len(chain) < MOST_EXTENDED:
        chain.append(_find(str(parent), chain[-1].parent, beside, chain))
        values = merge(read_yaml(chain[-1]), values)
    if parent:
        raise InputError(f"{chain[0]} extends more than {MOST_EXTENDED} profiles, the limit")
    return validated(Cluster, values, str(chain[0]))


def _find(name: str, base: Path, beside: Path, seen: list[Path]) -> Path:
    folders = (beside / "clusters", user_folder() / "clusters", SHIPPED)
    files = [file for folder in folders for file in sorted(folder.glob("*.y*ml"))]
    named = [file for file in files if file.stem.lower() == name.strip().lower()]
    for file in [base / name] if name.lower().endswith((".yaml", ".yml")) else named:
        if file.resolve() not in seen:
            return file.resolve()
    known = ", ".join(dict.fromkeys(file.stem for file in files))
    raise InputError(f"there is no cluster profile `{name}`; name a YAML file, or one of {known}")
