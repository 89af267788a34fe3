"""Where model-written commands run: from a configuration to its backend."""

import shutil
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from crossfix.config.schema import SandboxConfig
from crossfix.core.errors import InputError
from crossfix.core.files import GUEST
from crossfix.sandboxes.base import Backend, Layout, Mount, Overlay, Result, Sandbox

if TYPE_CHECKING:
    from crossfix.sandboxes.images import Engine

__all__ = [
    "GUEST",
    "Backend",
    "Layout",
    "Mount",
    "Overlay",
    "Result",
    "Sandbox",
    "copy_out",
    "open_backend",
    "pull",
]

Opener = Callable[
    [SandboxConfig, Path, Path, Callable[[str], None]], AbstractAsyncContextManager[Backend]
]
"""What an entry point of the group `crossfix.sandboxes` names."""

HOST_KINDS = {
    "bubblewrap": "crossfix.sandboxes.bubblewrap:open_bubblewrap",
    "none": "crossfix.sandboxes.unconfined:open_unconfined",
}
ENGINES = {
    "docker": "crossfix.sandboxes.containers:ContainerEngine",
    "podman": "crossfix.sandboxes.containers:ContainerEngine",
    "apptainer": "crossfix.sandboxes.apptainer:Apptainer",
    "singularity": "crossfix.sandboxes.apptainer:Apptainer",
}


def open_backend(
    config: SandboxConfig, repo: Path, scratch: Path, notify: Callable[[str], None]
) -> AbstractAsyncContextManager[Backend]:
    """`scratch` is where the run's copies will lie."""
    kind = kind_of(config)
    if kind in ENGINES:
        return _engine(config).open(scratch, notify)
    if kind in HOST_KINDS and config.image:
        raise InputError(f"the sandbox {kind} runs no image: choose docker, podman or apptainer")
    opener: Opener = resolve_name(HOST_KINDS[kind]) if kind in HOST_KINDS else _plugin(kind)
    return opener(config, repo, scratch, notify)


async def pull(config: SandboxConfig) -> None:
    """Fetch the image, if there is one and it is not here yet."""
    if config.image and kind_of(config) in ENGINES:
        await _engine(config).pull(lambda _: None)


async def copy_out(config: SandboxConfig, path_in_image: str, dest: Path) -> None:
    """Make the folder `dest` hold what a folder of the image holds."""
    engine = _engine(config)
    dest.mkdir(parents=True, exist_ok=True)
    await engine.copy_out(path_in_image, dest.absolute())


def kind_of(config: SandboxConfig) -> str:
    if config.kind or not config.image:
        return config.kind or "bubblewrap"
    on_disk = config.image.endswith(".sif") or config.image.startswith(("/", "."))
    for kind in ("apptainer", "singularity") if on_disk else ENGINES:
        if shutil.which(kind):
            return kind
    wanted = "Apptainer" if on_disk else "Docker, Podman or Apptainer"
    raise InputError(f"the image {config.image} needs {wanted}, and none is on PATH")


def _engine(config: SandboxConfig) -> "Engine":
    kind = kind_of(config)
    if kind not in ENGINES:
        raise InputError(f"the sandbox {kind} runs no image: choose docker, podman or apptainer")
    if not config.image:
        raise InputError(f"the sandbox {kind} needs an image: give --image")
    engine: Engine = resolve_name(ENGINES[kind])(kind, config.image, config)
    return engine


def _plugin(kind: str) -> Opener:
    from importlib.metadata import entry_points

    plugins = entry_points(group="crossfix.sandboxes")
    if kind not in plugins.names:
        known = ", ".join([*HOST_KINDS, *ENGINES, *sorted(plugins.names)])
        raise InputError(f"unknown sandbox {kind!r}: choose one of {known}")
    opener: Opener = plugins[kind].load()
    return opener
