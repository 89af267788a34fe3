"""`project.services`: servers that run inside a sandbox, so that each tree has its own."""

import shlex
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace

from filelock import AsyncFileLock
from platformdirs import user_cache_path

from crossfix.config.schema import Service
from crossfix.core.errors import SandboxError
from crossfix.core.text import printable
from crossfix.sandboxes.base import Result, Sandbox

KILLED = 137
SPARE_SECONDS = 30
SCRIPT = r"""
logs=${TMPDIR:-/tmp}/.services
answers() { (true <>/dev/tcp/127.0.0.1/$1 || true <>/dev/tcp/::1/$1) 2>/dev/null; }
fail() { printf '%s\n%s\n' "$1" "$2"; tail -c 1500 "$logs/$1.log" 2>/dev/null; exit 1; }
free() { ! answers $1 || { printf '%s\n' $1 "cannot start, since $2"; exit 2; }; }
alive() { answers $1 || fail $1 "stopped while a command ran"; }
start() {
    answers $1 && return
    mkdir -p "$logs"
    set -m
    bash -c "$2" >"$logs/$1.log" 2>&1 &
    set +m
    local pid=$! end=$((SECONDS + $3))
    until answers $1; do
        if [[ $pid ]] && ! kill -0 $pid; then
            wait $pid || fail $1 "exited with $?"
            pid= end=$((end < SECONDS + 5 ? end : SECONDS + 5)) # It may have left a daemon.
        fi
        ((SECONDS <= end)) || { kill -9 -- -$pid; fail $1 "did not answer on port $1"; }
        sleep 0.02 || sleep 1
    done
    groups+=" $pid"
}
stop() {
    for group in $2; do kill -9 -- -$group; done
    for _ in {1..50}; do answers $1 || return 0; sleep 0.02; done
    exit 1
}
exec 2>/dev/null
"""
TAKEN = (
    "its port is in use on this machine, whose network the sandbox shares: stop that server, "
    "or give the service and the tests another port"
)


class ServiceError(SandboxError):
    """A service did not start, or stopped."""


class WithServices:
    """A sandbox whose commands run only once every service answers.

    On a `shared` network a port is the machine's, so sandboxes take turns: each starts the
    services for one command, and stops them after it.

    A failed service is a `ServiceError`, with two exceptions. If `lenient`, it is a note in the
    output, since a candidate must be able to mend what it broke. And if it cannot start here but
    does in `control`, on the starting tree, the patch broke it, and the command fails.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        services: Sequence[Service],
        seconds: float,
        *,
        shared: bool,
        lenient: bool,
        control: Callable[[], Awaitable[None]] | None,
    ) -> None:
        self._sandbox, self._services, self._seconds = sandbox, services, max(1, round(seconds))
        self._shared, self._lenient, self._control = shared, lenient, control

    async def run(self, command: str, timeout: float) -> Result:
        outcome = await self._take_turn(command, timeout)
        if isinstance(outcome, ServiceError) and self._control:
            await self._control()
            outcome = await self._take_turn(command, timeout)
            if isinstance(outcome, ServiceError):
                note = f"[With this patch, and not without it, {outcome}]\n".encode()
                return Result(1, note, len(note), 0.0)
        if isinstance(outcome, ServiceError):
            raise outcome
        return outcome

    async def _take_turn(self, command: str, timeout: float) -> Result | ServiceError:
        """The error is returned if the services did not start."""
        async with AsyncExitStack() as turn:
            if self._shared:
                await self._reserve_ports(turn)
            try:
                groups = await self._start()
            except ServiceError as error:
                if not self._lenient:
                    if self._shared:
                        await self._stop_all()
                    return error
                result, groups = _noted(await self._sandbox.run(command, timeout), error), ""
            else:
                result = await self._run_beside(command, timeout)
            if self._shared and result.exit_code not in (None, KILLED):
                await self._stop(groups)
            return result

    async def _reserve_ports(self, turn: AsyncExitStack) -> None:
        (locks := user_cache_path("crossfix") / "ports").mkdir(parents=True, exist_ok=True)
        ports = sorted({service.port for service in self._services})
        for port in ports:
            await turn.enter_async_context(AsyncFileLock(locks / f"{port}.lock"))
        await self._script(f"free {port} {shlex.quote(TAKEN)}" for port in ports)

    async def _start(self) -> str:
        """The process groups of those that were not running."""
        steps = [
            f"start {service.port} {shlex.quote(service.command)} {self._seconds}"
            for service in self._services
        ]
        return await self._script([*steps, "echo $groups"])

    async def _run_beside(self, command: str, timeout: float) -> Result:
        result = await self._sandbox.run(command, timeout)
        if result.exit_code not in (0, None, KILLED):  # The last two stop every process.
            try:
                await self._script(f"alive {service.port}" for service in self._services)
            except ServiceError as error:
                if not self._lenient:
                    await self._stop_all()
                    raise
                return _noted(result, error)
        return result

    async def _stop(self, groups: str) -> None:
        try:
            await self._script(f"stop {each.port} {shlex.quote(groups)}" for each in self._services)
        except ServiceError:  # A daemon has left its group.
            await self._stop_all()

    async def _stop_all(self) -> None:
        await self._sandbox.run("sleep 60", 0.01)  # A time-out ends every process.

    async def _script(self, steps: Iterable[str]) -> str:
        seconds = self._seconds * len(self._services) + SPARE_SECONDS
        result = await self._sandbox.run(SCRIPT + "\n".join(steps), seconds)
        said = printable(result.output.decode(errors="replace")).strip()
        if result.exit_code == 0:
            return said
        port, how, output = (*said.split("\n", 2), "", "")[:3]
        for service in self._services:
            if str(service.port) == port:
                name = f"the service `{printable(service.command)}` of project.services"
                raise ServiceError(f"{name} {how}" + (f": {output}" if output else ""))
        raise ServiceError(f"project.services could not be started: {said}")


def _noted(result: Result, error: ServiceError) -> Result:
    note = f"\n[Note: {error}]\n".encode()
    return replace(result, output=result.output + note, total_bytes=result.total_bytes + len(note))
