"""An engine's process, from its start to health, and its end."""

import asyncio
import os
import re
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from crossfix.core import watchdog
from crossfix.core.errors import ServerError
from crossfix.models.failures import Failure
from crossfix.models.http import Http

_TAIL_BYTES = 16_384
_REMINDER_SECONDS = 30
_LOG_DAYS = 7


@dataclass(frozen=True)
class EngineProcess:
    process: asyncio.subprocess.Process
    log: Path

    def exit_reason(self) -> str | None:
        """Why it stopped, or None while it runs."""
        if self.process.returncode is None:
            return None
        with self.log.open("rb") as file:
            file.seek(max(self.log.stat().st_size - _TAIL_BYTES, 0))
            lines = file.read().decode(errors="replace").strip().splitlines()
        errors = [line for line in lines if re.search("error[: ]|failed", line, re.IGNORECASE)]
        said = "".join(f": {line.strip()[:300]}" for line in (errors or lines)[-1:])
        if self.process.returncode == 137:
            said = ": it was killed, perhaps for lack of memory"
        return (
            f"the model server stopped with status {self.process.returncode}{said} (see {self.log})"
        )

    async def wait_until_healthy(
        self, url: str, seconds: float, notify: Callable[[str], None]
    ) -> None:
        started, reminders = time.monotonic(), 0
        async with aclosing(Http()) as http:
            while not (problem := self.exit_reason()):
                with suppress(Failure):
                    async with http.send(url, {}, None, 5) as response:
                        if response.status == 200:
                            return
                waited = time.monotonic() - started
                if waited > seconds:
                    problem = (
                        f"the model server was not ready in {seconds:g} s: "
                        f"see {self.log}, or raise model.serve.start_timeout"
                    )
                    break
                if waited > _REMINDER_SECONDS << reminders:
                    reminders += 1
                    notify(f"The model is still loading after {waited:.0f} s; see {self.log}")
                await asyncio.sleep(min(0.05 + waited / 20, 1))
        raise ServerError(problem)


def _new_log() -> tuple[int, str]:
    folder = user_cache_path("crossfix") / "servers"
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("*.log"):
        with suppress(FileNotFoundError):
            if time.time() - old.stat().st_mtime > _LOG_DAYS * 86_400:
                old.unlink()
    return tempfile.mkstemp(".log", time.strftime("%Y%m%d-%H%M%S-"), folder)


@asynccontextmanager
async def run_engine(
    command: list[str], env: Mapping[str, str], folder: Path | None
) -> AsyncIterator[EngineProcess]:
    descriptor, log = _new_log()
    with os.fdopen(descriptor, "wb") as output:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-S", watchdog.__file__, *command),
            stdin=asyncio.subprocess.PIPE,
            stdout=output,
            stderr=output,
            env={**os.environ, **env},
            cwd=folder,
            # Ctrl-C is for crossfix, which records the interruption and then stops the server.
            start_new_session=True,
        )
    assert process.stdin
    try:
        yield EngineProcess(process, Path(log))
    finally:
        process.stdin.close()
        await process.wait()
