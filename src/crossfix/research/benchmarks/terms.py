"""The settings that all runs of one benchmark must share, for its score to mean one thing."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from crossfix.config import Config

_WAY_TO_THE_MODEL = {
    "base_url", "api", "api_key_env", "header_env", "prices", "timeout", "patience", "serve",
}  # fmt: skip
_LONGEST_SHOWN = 80
SERVED = "served model"
"""The key, among the settings, of the name that the server gave."""


@dataclass(frozen=True)
class Terms:
    settings: dict[str, Any] = field(default_factory=dict)
    environment: dict[str, Any] = field(default_factory=dict)
    system: str | None = None
    """The user's name for it, which replaces an earlier one."""
    default_system: str | None = None


def for_batch(config: Config, candidate: int | None, task_timeout: float | None) -> Config:
    if "keep_start" not in config.model_fields_set:  # A copy of the repository for every task.
        config = config.model_copy(update={"keep_start": False})
    if candidate:
        config = config.model_copy(update={"k": 1, "first_candidate": candidate})
    if not task_timeout:
        return config
    # Candidates end by their own limit, which keeps their work. Two waves share the time.
    waves = 2 if config.selection.early_stop and config.k > config.selection.first_wave else 1
    limits = config.agent.limits.model_copy(update={"seconds": task_timeout / waves})
    return config.model_copy(update={"agent": config.agent.model_copy(update={"limits": limits})})


def shared_settings(config: Config) -> dict[str, Any]:
    """By dotted key. How the model is reached, and on which engine commands run, may change."""
    values = config.model_dump(mode="json", exclude={"keep_start", "sandbox"})
    values["model"] = _choices(values["model"])
    values["model"]["routes"] = list(map(_choices, values["model"]["routes"]))
    values["sandbox"] = {"network": config.sandbox.network}
    settings = dict(_flattened("", values))
    if not config.model.name:
        del settings["model.name"]
    return settings


def environment(config: Config) -> dict[str, Any]:
    """What the tests need in order to run. Leave to run unconfined or online is not passed on."""
    values = config.model_dump(mode="json", include={"sandbox", "project"})
    del values["sandbox"]["network"], values["sandbox"]["setup_network"]
    if config.sandbox.kind == "none":
        del values["sandbox"]["kind"]
    return values


def _choices(model: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in model.items() if key not in _WAY_TO_THE_MODEL}


def _flattened(key: str, value: object) -> Iterator[tuple[str, object]]:
    # Deeper down lie names that users choose, which one side may lack altogether.
    if isinstance(value, dict) and key.count(".") < (2 if key.endswith("limits") else 1):
        for name, inner in value.items():
            yield from _flattened(f"{key}.{name}" if key else name, inner)
    elif len(text := json.dumps(value, sort_keys=True)) > _LONGEST_SHOWN and key != "model.name":
        yield key, f"#{hashlib.sha256(text.encode()).hexdigest()[:12]}"
    else:
        yield key, value
