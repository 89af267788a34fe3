"""What the sandboxes that run an image have in common."""

import csv
import io
import shutil
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path, PurePosixPath

from crossfix.config.schema import SandboxConfig
from crossfix.core.errors import InputError, SandboxError
from crossfix.sandboxes import mounts
from crossfix.sandboxes.base import Layout, Mount, Sandbox
from crossfix.sandboxes.process import call, private_folder
from crossfix.sandboxes.shell import Launch, open_shell
from crossfix.sandboxes.startup import proxies, setup_script

ANY_OWNER = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "safe.directory",
    "GIT_CONFIG_VALUE_0": "*",
}
"""Through a virtual machine, the copy may seem to belong to another user."""
PROFILE = 'source "$CROSSFIX_GUEST/profile.sh"'
KINDS_OF_PATHS = (
    "for p; do if [[ -d $p ]]; then echo d; elif [[ -e $p ]]; then echo f; else echo -; fi; done"
)
COPY = """
cd -- "$1" || exit
if cp --version &>/dev/null; then cp -RP --preserve=mode,timestamps . "$2"; else cp -a . "$2"; fi
"""


class Engine(ABC):
    overlays = False

    def __init__(self, name: str, image: str, config: SandboxConfig) -> None:
        if not (program := shutil.which(name)):
            raise InputError(f"the sandbox {name} needs the program `{name}` on PATH")
        self.name, self.program, self.image, self.config = name, program, image, config
        self.env: Mapping[str, str] | None = None
        """For the engine's own program."""
        self.home = "/root"
        self.extras = [Mount(path, str(path)) for path in mounts.extra_paths(config)]
        self._masks: list[Mount] = []

    @abstractmethod
    async def fetch(self, notify: Callable[[str], None]) -> None:
        """Make the image present."""

    @abstractmethod
    async def probe(self, private: Path) -> None:
        """Find out, by trying, how this machine runs the image."""

    @abstractmethod
    def bash(self, binds: Sequence[Mount], network: bool) -> AbstractAsyncContextManager[list[str]]:
        """The argv that starts bash as process 1 of a container, which is gone afterwards."""

    async def pull(self, notify: Callable[[str], None]) -> None:
        try:
            await self.fetch(notify)
        except SandboxError as error:
            raise SandboxError(f"{self.name} could not pull {self.image}: {error}") from None

    @asynccontextmanager
    async def open(
        self, scratch: Path | None, notify: Callable[[str], None]
    ) -> AsyncIterator["Engine"]:
        await self.pull(notify)
        with private_folder(scratch) as private:
            try:
                await self.probe(private)
                await self._find_masks(private)
            except SandboxError as error:
                raise SandboxError(
                    f"{self.name} could not run bash in {self.image}: {error}"
                ) from None
            yield self

    @asynccontextmanager
    async def start(self, layout: Layout) -> AsyncIterator[Sandbox]:
        repo, layout = layout.repo.target, mounts.with_settings(layout, self.config)
        others = [
            mount
            for mount in (*self.extras, *self._masks)
            if not PurePosixPath(mount.target).is_relative_to(repo)
        ]
        binds = [*others, *mounts.layout_mounts(layout)]
        binds.sort(key=lambda mount: mounts.depth(mount.target))
        mounts.prepare_mount_points(layout, binds)
        setup = setup_script(
            self.config,
            layout,
            mounts.places(layout),
            repository=repo,
            inherited={"HOME": self.home, **ANY_OWNER, **(proxies() if layout.network else {})},
            profile=PROFILE,
        )
        async with (
            self.bash(binds, layout.network) as argv,
            open_shell(Launch([*argv, mounts.RUNNER], self.env, setup), self.config) as shell,
        ):
            yield shell

    async def copy_out(self, path: str, dest: Path) -> None:
        async with self.open(None, lambda _: None):
            out = Mount(dest, "/crossfix/out", writable=True)
            try:
                await self.script(COPY, path, out.target, binds=[out], slow=True)
            except SandboxError as error:
                raise SandboxError(f"cannot copy {path} from {self.image}: {error}") from None

    async def script(
        self, script: str, *args: str, binds: Sequence[Mount] = (), slow: bool = False
    ) -> str:
        timeout = self.config.pull_timeout if slow else self.config.start_timeout
        async with self.bash(binds, network=False) as argv:
            return await call([*argv, "-c", script, "bash", *args], timeout, self.env)

    async def _find_masks(self, private: Path) -> None:
        hidden = [str(Path(path)) for path in self.config.hide if not path.startswith("/tmp/")]
        if not hidden:
            return
        blanks = {"d": private / "blank-folder", "f": private / "blank-file"}
        blanks["d"].mkdir()
        blanks["f"].touch()
        kinds = dict(zip(hidden, (await self.script(KINDS_OF_PATHS, *hidden)).split(), strict=True))
        self._masks = [
            Mount(blanks[kinds[str(path)]], str(path))
            for path in mounts.outermost(Path(path) for path in kinds if kinds[path] in blanks)
        ]


def bind_options(binds: Sequence[Mount]) -> list[str]:
    """All three engines read `--mount` as a CSV record, so any path can be quoted."""
    options = []
    for mount in binds:
        fields = ["type=bind", f"source={mount.source.absolute()}", f"destination={mount.target}"]
        record = io.StringIO()
        csv.writer(record).writerow(fields if mount.writable else [*fields, "readonly"])
        options += ["--mount", record.getvalue().removesuffix("\r\n")]
    return options
