"""A configuration is a preset with layers of overrides, merged in order and then validated."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import BaseModel, ValidationError

from crossfix.config.schema import Config
from crossfix.core.errors import InputError

PRESETS = Path(__file__).parent.parent / "presets"
PRESET_NAMES = ("default", "paper")
SECTIONS = ("model", "sandbox", "selection", "project", "agent")
MAX_FILE_BYTES = 2**20
MAX_VALUES = 100_000


@dataclass(frozen=True)
class Layer:
    origin: str
    values: Mapping[str, Any]

    @classmethod
    def setting(cls, origin: str, dotted_key: str, value: Any) -> Self:
        return cls.at(origin, dotted_key.split("."), value)

    @classmethod
    def at(cls, origin: str, path: Sequence[str], value: Any) -> Self:
        for name in reversed(path):
            value = {name: value}
        return cls(origin, value)


class _Loader(yaml.CSafeLoader):
    """A key given twice is ambiguous, and PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    None, None, f"`{key.value}` is set twice", key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML or JSON file that holds a mapping."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than 1 MiB, the limit for settings")
        values = yaml.load(data, _Loader)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        number = error.problem_mark.line if error.problem_mark else 0
        line = b"".join(data.splitlines()[number : number + 1]).decode(errors="replace")
        raise InputError(f"{path}, line {number + 1}: {error.problem}: {line[:80]!r}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not YAML in UTF-8: {str(error).splitlines()[0]}") from None
    if not isinstance(values, dict | None):
        raise InputError(f"{path} must hold `key: value` settings")
    _refuse_runaway_aliases(values, path)
    return values or {}


def _refuse_runaway_aliases(values: object, path: Path) -> None:
    waiting = [values]
    for _ in range(MAX_VALUES):
        if not waiting:
            return
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
    raise InputError(f"{path} holds more than {MAX_VALUES:,} values once its aliases are expanded")


def file_layer(path: Path) -> Layer:
    return Layer(str(path), read_yaml(path))


def assignment_layer(assignment: str) -> Layer:
    """From `a.b=VALUE`. The value is YAML, except that plain words stay as they are typed."""
    key, equals, text = assignment.partition("=")
    if not (equals and key.strip()):
        raise InputError(f"--set takes KEY=VALUE, not `{assignment}`")
    value: Any
    try:
        value = yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError):
        value = text
    if isinstance(value, str | dict | list) and not text.startswith(("[", "{", '"', "'")):
        value = text
    return Layer.setting("--set", key.strip(), value)


@cache
def preset_layers(name: str) -> tuple[Layer, ...]:
    if name not in PRESET_NAMES:
        raise InputError(f"there is no preset `{name}`; choose {' or '.join(PRESET_NAMES)}")
    own = read_yaml(PRESETS / f"{name}.yaml")
    included = [read_yaml(PRESETS / file) for file in own.pop("include")]
    return tuple(Layer(f"preset {name}", values) for values in [*included, own])


def merge(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merge key by key; anything else is replaced."""
    merged = dict(below)
    for key, value in above.items():
        both_mappings = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both_mappings else value
    return merged


def flatten(values: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted key. A list, or a mapping with nothing in it, is one value."""
    return {".".join(path): value for path, value in leaves(values)}


def leaves(values: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """As `flatten`, with keys as paths: the name of a skill or a tool may hold a dot."""
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            yield from (((key, *path), inner) for path, inner in leaves(value))
        else:
            yield (key,), value


def load_config(preset: str = "default", layers: Sequence[Layer] = ()) -> Config:
    return build_config([*preset_layers(preset), *layers, Layer("--preset", {"preset": preset})])


def build_config(layers: Sequence[Layer]) -> Config:
    values: dict[str, Any] = {}
    for layer in layers:
        # A heading with only comments under it reads as null, and changes nothing.
        said = {k: v for k, v in layer.values.items() if v is not None or k not in SECTIONS}
        values = merge(values, said)
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise InputError(_explain(error, layers)) from None


def _explain(error: ValidationError, layers: Sequence[Layer]) -> str:
    first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    where = [str(name) for name in first["loc"]]
    origin = max(reversed(layers), key=lambda layer: _depth_set(layer.values, where)).origin
    if first["type"] == "extra_forbidden":
        close = get_close_matches(where[-1].lower(), _keys_beside(where), n=1)
        hint = f"; did you mean `{close[0]}`?" if close else ""
        return f"{origin}: unknown setting `{'.'.join(where)}`{hint}"
    problem = (
        first["msg"].removeprefix("Value error, ").replace("valid tuple", "list, as in [a, b]")
    )
    return f"{origin}: `{'.'.join(where)}`: {problem}"


def _depth_set(values: object, where: Sequence[str]) -> int:
    if where and isinstance(values, Mapping) and where[0] in values:
        return 1 + _depth_set(values[where[0]], where[1:])
    return 0


def _keys_beside(where: Sequence[str]) -> list[str]:
    section: Any = Config
    for name in where[:-1]:
        if isinstance(section, type) and issubclass(section, BaseModel):
            section = section.model_fields[name].annotation
        else:
            section = getattr(section, "__args__", [None])[-1]
    return list(getattr(section, "model_fields", ()))
