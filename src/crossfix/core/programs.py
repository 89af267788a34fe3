"""Programs that crossfix runs: the user's own if on PATH, else conda-forge's, without root."""

import re
import shutil
from collections.abc import Callable
from pathlib import Path

from crossfix.core.errors import InfrastructureError
from crossfix.core.files import remove

PACKAGES = {"bwrap": "bubblewrap"}
"""Where the package is not named after the program."""


async def find(
    name: str, *, spec: str | None = None, notify: Callable[[str], None] | None = None
) -> Path:
    """`spec` is a conda match specification, such as `llama.cpp ==9222 cpu*`."""
    if on_path := shutil.which(name):
        return Path(on_path).absolute()
    return await fetch(name, spec=spec, notify=notify)


async def fetch(
    name: str, *, spec: str | None = None, notify: Callable[[str], None] | None = None
) -> Path:
    """conda-forge's build, whatever is on PATH. Only the first call needs the network."""
    from platformdirs import user_cache_path

    spec = spec or PACKAGES.get(name, name)
    prefix = user_cache_path("crossfix") / "programs" / re.sub(r"[^\w.-]", "_", spec)
    if not _complete(prefix).exists():
        if notify:
            notify(f"Fetching {spec} from conda-forge into {prefix}")
        try:
            await _install(spec, prefix)
        except Exception as error:  # rattler's errors share no base class.
            reason = str(error).strip().partition("\n")[0]
            raise InfrastructureError(
                f"{name} could not be fetched from conda-forge ({reason}): "
                "install it and put it on PATH"
            ) from error
    if not (found := shutil.which(name, path=prefix / "bin")):
        raise InfrastructureError(f"conda-forge's {spec} has no {name}: put one on PATH")
    return Path(found)


def _complete(prefix: Path) -> Path:
    """Packages hold their prefix's path, so it cannot be built elsewhere and renamed."""
    return prefix / ".complete"


async def _install(spec: str, prefix: Path) -> None:
    import rattler
    from filelock import AsyncFileLock

    downloads = prefix.parent / ".downloads"
    downloads.mkdir(parents=True, exist_ok=True)
    async with AsyncFileLock(f"{prefix}.lock"):
        if _complete(prefix).exists():
            return
        remove(prefix)
        records = await rattler.solve(
            ["conda-forge"],
            [spec],
            gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, prefix, cache_dir=downloads / "packages", show_progress=False
        )
        _complete(prefix).touch()
