"""The models that jobs serve themselves: the one that is measured, and the trained one."""

from pathlib import Path
from typing import Any

from crossfix.config import Config, Layer
from crossfix.config.model import LOCAL, Route
from crossfix.core.errors import InputError
from crossfix.models.profiles import find_profile
from crossfix.research.training.settings import ADAPTERS, OVERALL


def served_names(config: Config) -> list[str]:
    names = [config.model.name, *(route.name for route in config.model.routes)]
    return [name.removeprefix(LOCAL) for name in names if name and name.startswith(LOCAL)]


def trainable(name: str | None) -> str:
    base = (name or "").removeprefix(LOCAL)
    if "/" not in base or "gguf" in base.lower():
        raise InputError(
            f"training needs Hugging Face weights, which `{base or 'model.name'}` does not name: "
            "set `sft.base` to a repository or a folder"
        )
    return base


def trained_layer(config: Config, base: str) -> Layer:
    """The base model on the job's own server, speaking the format that the training rows do."""
    model = config.model
    same = (model.name or "").removeprefix(LOCAL) == base
    teacher = find_profile(model.name or "", model.profile)
    served: dict[str, Any] = dict.fromkeys(
        ("base_url", "api", "api_key_env", "header_env", "prices")
    )
    served |= {"name": LOCAL + base, "routes": []}
    if not same:
        served |= dict.fromkeys(("profile", "context_tokens", "extra_body"))
    values = {"model": served, "action_format": config.action_format or teacher.action_format}
    return Layer("the trained model", values)


def with_adapters(config: Config, trained: Path) -> Config:
    """Each phase is answered by its adapter; one that has none, by the base model."""
    model = config.model
    folders = sorted((trained / ADAPTERS).iterdir())
    adapters = {f"adapter-{folder.name}": str(folder) for folder in folders}
    routes = tuple(
        Route(
            phase=None if folder.name == OVERALL else folder.name,
            name=name,
            profile=find_profile(model.name or "", model.profile).name,
            context_tokens=model.context_tokens,
        )
        for name, folder in zip(adapters, folders, strict=True)
    )
    serve = model.serve.model_copy(update={"adapters": model.serve.adapters | adapters})
    model = model.model_copy(update={"serve": serve, "routes": (*model.routes, *routes)})
    return config.model_copy(update={"model": model})
