"""A running sandbox, and the host's half of `guest/bin/host_tool`, by which it calls tools."""

import argparse
import asyncio
import errno
import os
import shlex
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NoReturn

from crossfix.core.files import folder_beneath, open_beneath, read_beneath
from crossfix.sandboxes.base import Result, Sandbox

MAX_REQUEST_BYTES = 16 * 2**20
MAX_FILE_BYTES = 32 * 2**20
SHORTEST_WAIT, LONGEST_WAIT = 0.004, 0.1


class ToolError(Exception):
    """Printed to the caller, whose command then fails."""


class ToolArguments(argparse.ArgumentParser):
    """Reports to the caller in the sandbox, instead of printing and exiting on the host."""

    def error(self, message: str) -> NoReturn:
        raise ToolError(f"{message}\n{self.format_usage().strip()}")

    def print_help(self, file: object = None) -> NoReturn:
        raise ToolError(self.format_help().strip())


async def _ticks() -> AsyncIterator[None]:
    wait = SHORTEST_WAIT
    while True:
        await asyncio.sleep(wait)
        yield
        wait = min(wait * 1.2, LONGEST_WAIT)


class Call:
    """One use of a tool. Its scripts know the call's own scratch folder as `$CALL`."""

    def __init__(self, calls: Path, name: str, request: bytes) -> None:
        self._calls, self._name = calls, name
        self.cwd, self.tool, *self.args = map(os.fsdecode, request.split(b"\0")[:-2])
        self._steps = 0
        self._said = ""

    async def run(self, script: str) -> int:
        """Run bash in the sandbox, with the caller's folder, environment and streams."""
        step, self._steps = self._steps, self._steps + 1
        self.write(f"{step}.sh", os.fsencode(script))
        ticks = _ticks()
        while not (status := (self.read(f"{step}.status", 8) or b"").strip()).isdigit():
            await anext(ticks)
        return int(status)

    async def fetch(self, path: str) -> bytes:
        """A file as the sandbox sees it."""
        name = f"{self._steps}.fetched"
        file = shlex.quote(path)
        copy = f'[[ -f {file} ]] && head -c {MAX_FILE_BYTES + 1} <{file} >"$CALL/{name}"'
        if await self.run(copy) or (data := self.read(name, MAX_FILE_BYTES + 1)) is None:
            raise ToolError(f"{path}: no such file")
        if len(data) > MAX_FILE_BYTES:
            raise ToolError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MiB")
        return data

    def say(self, text: str) -> None:
        """Print a line when the tool ends."""
        self._said += f"{text}\n"

    def read(self, name: str, limit: int = MAX_FILE_BYTES) -> bytes | None:
        return read_beneath(self._calls, f"{self._name}/{name}", limit)

    def open(self, name: str) -> AbstractContextManager[BinaryIO]:
        return open_beneath(self._calls, f"{self._name}/{name}")

    def names(self, folder: str = "") -> list[str]:
        with folder_beneath(self._calls, f"{self._name}/{folder}") as descriptor:
            return sorted(os.listdir(descriptor))

    def write(self, name: str, data: bytes) -> None:
        with folder_beneath(self._calls, self._name) as folder:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with os.fdopen(os.open(f"{name}.draft", flags, 0o644, dir_fd=folder), "wb") as file:
                file.write(data)
            os.rename(f"{name}.draft", name, src_dir_fd=folder, dst_dir_fd=folder)

    def finish(self, exit_code: int) -> None:
        said = shlex.quote(self._said.replace("\0", "\\0"))
        script = f'printf %s {said}; rm -rf "$CALL"; exit {exit_code}\n'
        self.write("last.sh", os.fsencode(script))


HostTool = Callable[[Call], Awaitable[int]]
"""Returns the exit code."""


async def _answer(calls: Path, name: str, tools: Mapping[str, HostTool]) -> None:
    request = read_beneath(calls, f"{name}/request", MAX_REQUEST_BYTES) or b""
    if request.count(b"\0") < 3:
        return
    call = Call(calls, name, request)
    with suppress(OSError):  # The command may have deleted its own folder.
        try:
            if call.tool not in tools:
                raise ToolError("not available here")
            exit_code = await tools[call.tool](call)
        except (ToolError, OSError) as error:
            call.say(f"{call.tool}: {error}")
            exit_code = 1
        except Exception as error:  # A fault in one tool must neither hang nor end the run.
            call.say(f"{call.tool}: failed inside crossfix, so do without it: {error!r}")
            exit_code = 1
        call.finish(exit_code)


async def _watch(calls: Path, tools: Mapping[str, HostTool], seen: set[str]) -> None:
    async with asyncio.TaskGroup() as answers:
        async for _ in _ticks():
            for folder in calls.iterdir():
                if (
                    folder.name not in seen
                    and read_beneath(calls, f"{folder.name}/ready", 1) == b""
                ):
                    seen.add(folder.name)
                    answers.create_task(_answer(calls, folder.name, tools))


@asynccontextmanager
async def answering(calls: Path, tools: Mapping[str, HostTool]) -> AsyncIterator[None]:
    """Answer the calls that are made in the folder `$CROSSFIX_CALLS` while the block runs."""
    stale = {folder.name for folder in calls.iterdir()}
    watcher = asyncio.create_task(_watch(calls, tools, stale))
    try:
        yield
    finally:
        watcher.cancel()
        await asyncio.wait([watcher])
        if not watcher.cancelled():
            watcher.result()


NEARLY_FULL_BYTES = 2**20


@dataclass(frozen=True)
class Session:
    sandbox: Sandbox
    calls: Path
    tools: Mapping[str, HostTool]

    async def run(self, command: str, timeout: float) -> Result:
        async with answering(self.calls, self.tools) if self.tools else nullcontext():
            result = await self.sandbox.run(command, timeout)
        # On a full disk any command may fail, and that says nothing of the patch or the model.
        if shutil.disk_usage(self.calls).free < NEARLY_FULL_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.calls.parent))
        return result
