"""Apptainer, and Singularity, from which it descends."""

import hashlib
import os
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from itertools import product
from pathlib import Path

from filelock import AsyncFileLock
from platformdirs import user_cache_path

from crossfix.config.schema import SandboxConfig
from crossfix.core.errors import InputError
from crossfix.sandboxes.base import Mount
from crossfix.sandboxes.images import Engine, bind_options
from crossfix.sandboxes.process import call, private_folder, succeeds

OPTIONS = (
    *("--containall", "--no-init", "--no-home", "--home=/root", "--pwd=/"),
    # A site's configuration commonly binds /scratch and every home.
    "--no-mount=bind-paths,hostfs,cwd,tmp",
)
OWN_SETTING = re.compile(r"(APPTAINER|SINGULARITY)_(\w*DIR|CONFIG_FILE|DOCKER_\w+|AUTH\w*|NOHTTPS)")
LEAKS = re.compile(r"(APPTAINER|SINGULARITY)(ENV)?_\w+|(?i:\w+_proxy)")
"""APPTAINER_BIND would open the sandbox, and proxies get in even with a clean environment."""


class Apptainer(Engine):
    _private: Path

    def __init__(self, name: str, image: str, config: SandboxConfig) -> None:
        super().__init__(name, image, config)
        self.env = {
            name: value
            for name, value in os.environ.items()
            if OWN_SETTING.fullmatch(name) or not LEAKS.fullmatch(name)
        }
        self._file = _image_file(image)
        self._mode: Sequence[str] = ()
        self._on_disk = False

    async def fetch(self, notify: Callable[[str], None]) -> None:
        if self._file.exists():
            return
        self._file.parent.mkdir(parents=True, exist_ok=True)
        async with AsyncFileLock(f"{self._file}.lock"):
            if not self._file.exists():
                notify(f"Pulling {self.image} into {self._file}")
                draft = self._file.with_suffix(".draft")
                named = re.match(r"[\w-]+://|(docker|oci)(-archive|-daemon)?:/", self.image)
                await self._build(str(draft), self.image if named else f"docker://{self.image}")
                draft.replace(self._file)

    async def probe(self, private: Path) -> None:
        self._private = private
        if not await self._find_mode():
            # Without FUSE, a user cannot mount a SIF file. Unpack it once, not at every start.
            if self._file.is_file():
                await self._build("--sandbox", str(private / "image"), str(self._file))
                self._file = private / "image"
            if not await self._find_mode():
                self._mode = ("--userns",)
                await self.script("true")

    async def _find_mode(self) -> bool:
        """The container's own writes go to disk if they can: its tmpfs holds only 64 MB."""
        for mode, on_disk in product((("--userns",), ()), (True, False)):
            self._mode, self._on_disk = mode, on_disk
            if await succeeds(self.script("true")):
                return True
        return False

    @asynccontextmanager
    async def bash(self, binds: Sequence[Mount], network: bool) -> AsyncIterator[list[str]]:
        with private_folder(self._private) as changes:
            yield [
                *(self.program, "--silent", "exec", *OPTIONS, *self._mode),
                *(() if os.getuid() else ("--no-privs",)),
                f"--overlay={changes}" if self._on_disk else "--writable-tmpfs",
                *(() if network else ("--net", "--network=none")),
                *(*bind_options(binds), *self.config.engine_options),
                *(str(self._file), "bash", "--norc"),
            ]

    async def _build(self, *args: str) -> None:
        argv = [self.program, "--silent", "build", "--force", *args]
        await call(argv, self.config.pull_timeout)


def _image_file(image: str) -> Path:
    if image.startswith(("/", ".", "~")) or (image.endswith(".sif") and "://" not in image):
        if not (path := Path(image).expanduser().absolute()).exists():
            raise InputError(f"the image {image} does not exist")
        return path
    digest = hashlib.sha256(image.encode()).hexdigest()[:12]
    readable = re.sub(r"[^\w-]", "_", image)[-80:]
    return user_cache_path("crossfix") / "images" / f"{readable}-{digest}.sif"
