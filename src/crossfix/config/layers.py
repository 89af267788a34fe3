"""The order of settings: preset, project, user, environment, then the caller's own."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_config_path

from crossfix.config import Config, Layer, build_config, preset_layers
from crossfix.config.load import leaves
from crossfix.config.repository import ProjectFile, extra_layers, project_layers, read_settings

VARIABLES = {"CROSSFIX_BASE_URL": "base_url", "CROSSFIX_MODEL": "name"}
"""Each with the key that it sets under `model`."""


def user_folder() -> Path:
    return user_config_path("crossfix")


def resolve(repo: Path | None, preset: str | None = None, layers: Sequence[Layer] = ()) -> Config:
    return build_config(all_layers(repo, preset, layers))


def all_layers(repo: Path | None, preset: str | None, layers: Sequence[Layer]) -> list[Layer]:
    """Weakest first. Without a repository there are no project settings."""
    trusted = [*_user_layers(), *_environment_layers(), *layers]
    if preset:
        trusted.append(Layer("--preset", {"preset": preset}))
    named = [layer.values["preset"] for layer in trusted if "preset" in layer.values]
    base = preset_layers(str(named[-1]) if named else "default")
    project = project_layers(repo, build_config([*base, *trusted])) if repo else []
    return [*base, *project, *trusted]


def _user_layers() -> list[Layer]:
    folder = user_folder()
    files = [path for path in (folder / "config.yml", folder / "config.yaml") if path.exists()]
    own = [Layer(str(path), read_settings(path)) for path in files]
    return [*extra_layers(folder, locate=lambda path: path), *own]


def _environment_layers() -> list[Layer]:
    return [
        Layer(f"${variable}", {"model": {key: os.environ[variable]}})
        for variable, key in VARIABLES.items()
        if os.environ.get(variable)
    ]


BUILT_IN = "default"
_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


@dataclass(frozen=True)
class Setting:
    key: str
    value: object
    origin: str

    @property
    def built_in(self) -> bool:
        return self.origin == BUILT_IN or self.origin.startswith("preset ")


def explain(layers: Sequence[Layer]) -> list[Setting]:
    values = build_config(layers).model_dump(mode="json")
    return [Setting(".".join(path), value, _origin(path, layers)) for path, value in leaves(values)]


def _origin(path: Sequence[str], layers: Sequence[Layer]) -> str:
    return next((one.origin for one in reversed(layers) if _sets(one.values, path)), BUILT_IN)


def _sets(values: object, path: Sequence[str]) -> bool:
    if not path or not isinstance(values, Mapping):
        return True
    return path[0] in values and _sets(values[path[0]], path[1:])


def project_schema() -> dict[str, Any]:
    return _DIALECT | ProjectFile.model_json_schema()


def user_schema() -> dict[str, Any]:
    """Nothing is required, since a file only changes a preset."""
    schema = Config.model_json_schema()
    for section in (schema, *schema["$defs"].values()):
        section.pop("required", None)
    return _DIALECT | schema
