"""Docker and Podman, which take the same commands."""

import os
import re
import resource
import socket
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil

from crossfix.core.errors import SandboxError
from crossfix.sandboxes.base import Mount
from crossfix.sandboxes.images import Engine, bind_options
from crossfix.sandboxes.process import call, finish, succeeds
from crossfix.sandboxes.startup import THREADS_PER_PROCESS, memory_mb

LABEL = "crossfix.host"
OPTIONS = (
    *("--interactive", "--rm", "--pull=never", "--init=false", "--no-healthcheck", "--workdir=/"),
    *("--log-driver=none", "--security-opt=no-new-privileges", "--security-opt=label=disable"),
    # Without CHOWN and SETUID, no file can get an owner that the host's user cannot act for.
    *("--cap-drop=ALL", "--cap-add=DAC_OVERRIDE", "--cap-add=FOWNER"),
    # Both engines pass on the host's proxies, passwords included.
    *(f"--env={kind}_proxy=" for kind in ("http", "https", "ftp", "all")),
    *(f"--env={kind}_PROXY=" for kind in ("HTTP", "HTTPS", "FTP", "ALL")),
)


class ContainerEngine(Engine):
    _limits: Sequence[str] = ()
    _identity: Sequence[str] = ("--entrypoint=bash",)
    _prefix: Sequence[str] = ()

    async def fetch(self, notify: Callable[[str], None]) -> None:
        if not await succeeds(self._call("image", "inspect", self.image)):
            notify(f"Pulling {self.image}")
            await call([self.program, "pull", self.image], self.config.pull_timeout)

    async def probe(self, private: Path) -> None:
        await self._remove_orphans()
        self._limits = (
            f"--memory={memory_mb(self.config)}m",
            f"--pids-limit={self.config.processes * THREADS_PER_PROCESS}",
        )
        try:
            self.home = await self.script('printf %s "$HOME"')
        except SandboxError:  # These limits need cgroups; the runner's own hold without.
            self._limits = ()
            self.home = await self.script('printf %s "$HOME"')
        self._identity = ("--user=0:0", "--entrypoint=bash")
        if os.getuid() and await self._owner_of_new_files(private) != os.getuid():
            await self._act_as_caller(private)

    async def _owner_of_new_files(self, private: Path) -> int:
        """Root in a rootless engine, or in Docker Desktop, is the caller already."""
        folder = Mount(private, "/crossfix/probe", writable=True)
        await self.script(": >/crossfix/probe/owner", binds=[folder])
        return (private / "owner").stat().st_uid

    async def _act_as_caller(self, private: Path) -> None:
        """Files belong to the caller, who keeps root's access to the image, such as /root/.m2."""
        uid, gid, access = os.getuid(), os.getgid(), "+dac_override,+fowner"
        # Java takes the home from this file, not from HOME.
        accounts = await self.script("cat /etc/passwd; true")
        (private / "passwd").write_text(
            f"crossfix:x:{uid}:{gid}:crossfix:{self.home}:/bin/bash\n{accounts}", errors="replace"
        )
        self.extras.append(Mount(private / "passwd", "/etc/passwd"))
        needs = (f"--cap-add={name}" for name in ("SETUID", "SETGID", "SETPCAP"))
        self._identity = ("--user=0:0", *needs, "--entrypoint=setpriv")
        self._prefix = (
            *(f"--reuid={uid}", f"--regid={gid}", "--clear-groups"),
            *(f"--inh-caps={access}", f"--ambient-caps={access}"),
            *("--securebits=+no_setuid_fixup", "bash"),
        )
        if not await succeeds(self.script("true")):
            self._identity, self._prefix = (f"--user={uid}:{gid}", "--entrypoint=bash"), ()

    @asynccontextmanager
    async def bash(self, binds: Sequence[Mount], network: bool) -> AsyncIterator[list[str]]:
        name = f"crossfix-{os.getpid()}-{os.urandom(6).hex()}"
        try:
            yield [
                *(
                    self.program,
                    "run",
                    f"--name={name}",
                    f"--label={LABEL}={host_label()}",
                    *OPTIONS,
                ),
                *(_podman_options() if self.name == "podman" else ()),
                *(() if network else ("--network=none",)),
                *(*self._limits, *self._identity, *bind_options(binds)),
                *(*self.config.engine_options, self.image, *self._prefix, "--norc"),
            ]
        finally:
            await finish(self._remove(name))

    async def _remove(self, *names: str) -> None:
        at_once = ("--time=0",) if self.name == "podman" else ()
        with suppress(SandboxError):  # Usually `--rm` came first.
            await self._call("rm", "--force", "--volumes", *at_once, *names)

    async def _remove_orphans(self) -> None:
        """Those of a crossfix that was killed together with its engine's client."""
        mine = f"--filter=label={LABEL}={host_label()}"
        listed = await self._call("ps", "--all", mine, "--format={{.Names}}")
        named = re.findall(r"^(crossfix-(\d+)-\w+)$", listed, re.MULTILINE)
        if orphans := [name for name, pid in named if not psutil.pid_exists(int(pid))]:
            await self._remove(*orphans)

    async def _call(self, *args: str) -> str:
        return await call([self.program, *args], self.config.start_timeout)


def host_label() -> str:
    """Where process ids mean the same as here."""
    namespace = Path("/proc/self/ns/pid")
    number = namespace.stat().st_ino if namespace.exists() else 0
    return f"{socket.gethostname()}-{os.getuid()}-{number}"


def _podman_options() -> list[str]:
    """Podman takes Ctrl-P in its input for a key, and asks for limits that it may lack."""
    options = ["--detach-keys="]
    if sys.platform == "linux":
        for name, kind in (("nofile", resource.RLIMIT_NOFILE), ("nproc", resource.RLIMIT_NPROC)):
            if 0 < (most := resource.getrlimit(kind)[1]) <= 2**20:
                options.append(f"--ulimit={name}={most}:{most}")
    return options
