"""Progress of many tasks, on stderr: a line for each, and a live bar on a terminal."""

import time
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import nullcontext
from datetime import timedelta
from typing import Any, TypeVar

import typer
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from crossfix.cli.summary import run_stoppably
from crossfix.core.errors import STOPPED_BY_USER
from crossfix.core.messages import Usage
from crossfix.core.text import printable
from crossfix.research.benchmarks.workers import Watcher

RUNNING_SHOWN = 8
T = TypeVar("T")


class BatchProgress(Watcher):
    def __init__(self, console: Console) -> None:
        self._console = console
        self._running: dict[str, float] = {}
        self._task_tokens = Counter[str]()
        self._doing: dict[str, str] = {}
        self._last_note = ""
        self._began = time.monotonic()
        self._total = self._earlier = self._ended = self._failed = self._tokens = 0

    def planned(self, waiting: int, done: int) -> None:
        self._total, self._earlier, self._began = waiting + done, done, time.monotonic()
        if done:
            self.notify(f"{done:,} of {self._total:,} need no more work")

    def started(self, name: str) -> None:
        self._running[name] = time.monotonic()

    def doing(self, name: str, text: str) -> None:
        self._doing[name] = printable(text).partition("\n")[0]

    def spent(self, name: str, usage: Usage) -> None:
        self._tokens += usage.tokens
        self._task_tokens[name] += usage.tokens

    def ended(self, name: str, result: str, failed: bool = False) -> None:
        self._running.pop(name, None)
        self._doing.pop(name, None)
        del self._task_tokens[name]
        self._ended += 1
        self._failed += failed
        line = f"[{self._earlier + self._ended}/{self._total}] {name}: {result}"
        outlook = "" if self._console.is_terminal else self._outlook()
        self._print(f"{line} ({outlook})" if outlook else line, "red" if failed else "")

    def passed_over(self, name: str, reason: str) -> None:
        self._running.pop(name, None)
        self._print(f"{name}: passed over, as {reason}", "dim")

    def notify(self, text: str) -> None:
        # Many tasks meet the same thing at the same time.
        if text != self._last_note:
            self._print(text, "dim")
        self._last_note = text

    def __rich__(self) -> RenderableType:
        if not self._total:
            return Group()
        done, running = self._earlier + self._ended, list(self._running.items())
        counts = [f"{done:,} of {self._total:,}", f"{self._failed} failed" * bool(self._failed)]
        rows = [self._row(name, began) for name, began in running[:RUNNING_SHOWN]]
        if len(running) > RUNNING_SHOWN:
            rows.append(f"  and {len(running) - RUNNING_SHOWN} more")
        lines = [", ".join(filter(None, [*counts, self._outlook()])), *rows]
        bar = ProgressBar(self._total, done, width=min(60, self._console.width))
        return Group(bar, Text(), *(Text(line, no_wrap=True) for line in lines))

    def _row(self, name: str, began: float) -> str:
        tokens = self._task_tokens[name]
        spent = f"  {tokens:,} tokens" if tokens else ""
        return (
            f"  {_duration(time.monotonic() - began)}  {name}{spent}  {self._doing.get(name, '')}"
        )

    def _outlook(self) -> str:
        parts = [f"{self._tokens:,} tokens"] if self._tokens else []
        if self._ended and (waiting := self._total - self._earlier - self._ended):
            pace = (time.monotonic() - self._began) / self._ended
            parts.append(f"about {_duration(pace * waiting)} left")
        return ", ".join(parts)

    def _print(self, text: str, style: str) -> None:
        self._console.print(Text(printable(text), style), soft_wrap=True)


def run_watched(job: Callable[[BatchProgress], Coroutine[Any, Any, T]]) -> T:
    """Run the job under the display. If the user stops it, say how to go on, and exit."""
    console = Console(stderr=True)
    progress = BatchProgress(console)
    live = Live(progress, console=console, transient=True, redirect_stdout=False)
    try:
        with live if console.is_terminal else nullcontext():
            return run_stoppably(job(progress))
    except KeyboardInterrupt:
        progress.notify("Stopped. The same command carries on from here.")
        raise typer.Exit(STOPPED_BY_USER) from None


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
