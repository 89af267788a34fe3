"""What is known of each model family, from presets/models/profiles.yaml."""

import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from crossfix.core.errors import InputError


@dataclass(frozen=True)
class Profile:
    """The defaults suit a model of which nothing is known."""

    name: str = "generic"
    match: str = ""
    sources: list[str] = field(default_factory=list)
    action_format: str = "markdown_bash"
    context_tokens: int = 131_072
    max_tokens: int = 16_384
    sampling: dict[str, Any] = field(default_factory=lambda: {"temperature": 0.7, "top_p": 0.95})
    template: dict[str, Any] = field(default_factory=dict)
    """Arguments of the chat template."""
    no_thinking: dict[str, Any] = field(default_factory=dict)
    """The template's arguments for a constrained reply, which cannot hold reasoning."""
    echo_reasoning: bool = True
    wrap_results: bool = False
    small: bool = False
    """Whatever size its name or its server gives."""
    base_url: str | None = None
    vllm: list[str] = field(default_factory=list)
    prices: dict[str, dict[str, float]] = field(default_factory=dict)
    """At `base_url`, by the pattern of a model's name."""


SMALL_PARAMETERS = 10**10
_SIZE = re.compile(r"(?<![a-z\d.])e?(\d+(?:\.\d+)?)([bm])(?![a-z\d])")
"""Not the `a3b` of active parameters, nor the `8x7b` of experts."""


def is_small(profile: Profile, name: str, parameters: int | None) -> bool:
    """By the profile, else the server's count, else the size in the name."""
    sizes = [float(n) * (1e9 if unit == "b" else 1e6) for n, unit in _SIZE.findall(name.lower())]
    # A name's `1m` is its context.
    named = max((size for size in sizes if size >= 5e7), default=SMALL_PARAMETERS)
    return profile.small or (parameters or named) < SMALL_PARAMETERS


def read_preset(name: str) -> Any:
    path = Path(__file__).parents[1] / "presets" / "models" / f"{name}.yaml"
    return yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


@cache
def profiles() -> dict[str, Profile]:
    known = {name: Profile(name, **values) for name, values in read_preset("profiles").items()}
    return known | {"generic": Profile()}


def find_profile(model: str, chosen: str | None = None) -> Profile:
    if chosen is None:
        return next(each for each in profiles().values() if re.search(each.match, model.lower()))
    if chosen not in profiles():
        raise InputError(
            f"there is no model profile {chosen!r}; choose from {', '.join(profiles())}"
        )
    return profiles()[chosen]
