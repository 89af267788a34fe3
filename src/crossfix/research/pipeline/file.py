"""A pipeline file: its own settings, and beside them any setting of a run."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from crossfix.config import Config, Layer, file_layer, merge
from crossfix.config.section import Section
from crossfix.core.errors import InputError
from crossfix.research.training.settings import RlSettings, SftSettings, Split, SynthSettings

Stage = Literal["prepare", "test", "bench", "synth", "sft", "rl", "bench_post", "tts", "report"]
STAGES: tuple[Stage, ...] = get_args(Stage)
UNTRAINED = "untrained"
TRAINED = "trained"
MAX_SHARDS = 1000
Schema = TypeVar("Schema", bound=Section)


def _tidy(name: object) -> object:
    return name.strip().lower() if isinstance(name, str) else name


def _listed(names: object) -> object:
    return names.replace(",", " ").split() if isinstance(names, str) else names


StageName = Annotated[Stage, BeforeValidator(_tidy)]
ArmName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
Overrides = Annotated[dict[str, Any], BeforeValidator(lambda values: values or {})]


class Tasks(Section):
    """As the options of `bench` with these names."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    ids: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    filter: str | None = None
    shuffle: bool = False
    slice: Annotated[str, Field(pattern=":")] | None = None


class TtsSettings(Section):
    referee: bool = Field(False, description="Let the model settle ties.")


class GradeSettings(Section):
    grader: Literal["harness", "sb-cli"] | None = None
    timeout: PositiveFloat | None = None


class PipelineFile(Section):
    dataset: str = Field(min_length=1)
    out: Path
    stages: Annotated[tuple[StageName, ...], BeforeValidator(_listed), Field(min_length=1)] = (
        "prepare",
        "test",
        "bench",
        "tts",
        "report",
    )
    name: ArmName = Field("main", description="Of the file's own settings, in the report.")
    tasks: Tasks = Tasks()
    shards: int = Field(1, ge=1, le=MAX_SHARDS)
    workers: PositiveInt | None = Field(None, description="Tasks at once in one job.")
    task_timeout: PositiveFloat | None = None
    reuse: dict[StageName, Path] = Field({}, description="Earlier sweeps, by stage.")
    variants: dict[ArmName, Overrides] = Field({}, description="Other settings of a run, by name.")
    train: Split = Split()
    synth: SynthSettings = SynthSettings()
    sft: SftSettings = SftSettings()
    rl: RlSettings = RlSettings()
    bench_post: Overrides = Field({}, description="Settings of a run, for the trained model.")
    tts: TtsSettings = TtsSettings()
    grade: GradeSettings = GradeSettings()

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = [name.lower() for name in (self.name, UNTRAINED, TRAINED, *self.variants)]
        if taken := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"the name `{taken[0]}` is taken; give the variant another")
        return self


def read_pipeline(path: Path, overrides: Sequence[Layer] = ()) -> tuple[PipelineFile, list[Layer]]:
    """The pipeline's own settings, and the layers for its runs."""
    own: dict[str, Any] = {}
    for_runs = []
    for layer, base in [(file_layer(path), path.parent), *((one, Path()) for one in overrides)]:
        values = {key: value for key, value in layer.values.items() if value is not None}
        _refuse_unknown(values, [*PipelineFile.model_fields, *Config.model_fields], layer.origin)
        ours = {key: values.pop(key) for key in PipelineFile.model_fields if key in values}
        own = merge(own, _anchored(ours, base))
        for_runs.append(Layer(layer.origin, values))
    return validated(PipelineFile, own, str(path)), for_runs


def _anchored(values: dict[str, Any], base: Path) -> dict[str, Any]:
    """A path starts at the file that names it, or for an option at the current folder."""

    def anchor(path: object) -> object:
        is_path = isinstance(path, str) and path.strip() and "\0" not in path
        return str((base / Path(str(path)).expanduser()).resolve()) if is_path else None

    if "out" in values:
        values["out"] = anchor(values["out"])
    if isinstance(reuse := values.get("reuse"), dict):
        values["reuse"] = {stage: anchor(path) for stage, path in reuse.items()}
    if isinstance(dataset := anchor(values.get("dataset")), str):
        is_folder = Path(dataset).is_dir() and "/" in values["dataset"]
        if Path(dataset).is_file() or is_folder:
            values["dataset"] = dataset
    return values


def _refuse_unknown(values: Mapping[str, Any], known: Sequence[str], origin: str) -> None:
    for key in values:
        if key not in known:
            close = get_close_matches(str(key).lower(), known, n=1)
            hint = f"; did you mean `{close[0]}`?" if close else ""
            raise InputError(f"{origin}: unknown setting `{key}`{hint}")


def validated(schema: type[Schema], values: Mapping[str, Any], origin: str) -> Schema:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"] if part != "[key]")
        problem = {
            "extra_forbidden": f"unknown setting `{key}`",
            "missing": f"`{key}` is missing",
        }.get(first["type"], (key and f"`{key}`: ") + first["msg"].removeprefix("Value error, "))
        raise InputError(f"{origin}: {problem}") from None
