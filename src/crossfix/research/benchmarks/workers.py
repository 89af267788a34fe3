"""Doing one thing for many tasks, a few at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TypeVar

from filelock import AsyncFileLock

from crossfix.core.messages import Usage

Item = TypeVar("Item")


class Watcher:
    """Is told how a batch goes. This one keeps quiet."""

    def planned(self, waiting: int, done: int) -> None: ...

    def started(self, name: str) -> None: ...

    def doing(self, name: str, text: str) -> None: ...

    def spent(self, name: str, usage: Usage) -> None: ...

    def ended(self, name: str, result: str, failed: bool = False) -> None: ...

    def passed_over(self, name: str, reason: str) -> None:
        """It was started, and turned out not to count."""

    def notify(self, text: str) -> None: ...


def claim(path: Path) -> AsyncFileLock:
    """A job that wants a task which another has waits for it, and then finds it done."""
    lock = path.with_name(f".{path.name}.lock")
    return AsyncFileLock(lock, run_in_executor=False, poll_interval=0.5)


async def for_each(
    items: Iterable[Item], work: Callable[[Item], Awaitable[None]], workers: int
) -> None:
    """Items are drawn as workers fall free, so that those which wait cost no memory."""
    waiting = iter(items)

    async def worker() -> None:
        for item in waiting:
            await work(item)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(workers):
                group.create_task(worker())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
