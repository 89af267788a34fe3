"""Progress on stderr: a row for each candidate on a terminal, plain lines in a pipe."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from crossfix.agent import Observer, State
from crossfix.core import events
from crossfix.core.messages import REFEREE_NUMBER
from crossfix.core.text import counted, printable
from crossfix.runs.folder import candidate_name

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table


def _label(number: int) -> str:
    return "referee" if number == REFEREE_NUMBER else candidate_name(number)


def _spent(state: State) -> str:
    return f"{counted(state.turns, 'turn')}, {counted(state.usage.tokens, 'token')}"


class PlainProgress(Observer):
    def notify(self, text: str) -> None:
        with suppress(OSError):  # A closed pipe is no reason to lose the run.
            print(printable(text), file=sys.stderr, flush=True)

    def event(self, number: int, event: events.Event, state: State) -> None:
        match event:
            case events.Opened() if not state.turns:
                self.notify(f"[{_label(number)}] {event.phase}")
            case events.HandedOver(cause="done" | "giveup") if event.target != "end":
                how = f" (gave up {event.phase})" if event.cause == "giveup" else ""
                self.notify(f"[{_label(number)}] {event.target}{how}: {_spent(state)} so far")
            case events.Ended():
                self.notify(f"[{_label(number)}] {event.reason}: {_spent(state)}")


@dataclass
class _Row:
    phase: str = ""
    turns: int = 0
    tokens: int = 0
    doing: str = ""
    style: str = "cyan"


class LiveProgress(Observer):
    def __init__(self, console: "Console") -> None:
        self._console = console
        self._rows: dict[int, _Row] = {}

    def notify(self, text: str) -> None:
        self._console.print(printable(text), markup=False, emoji=False, soft_wrap=True)

    def event(self, number: int, event: events.Event, state: State) -> None:
        row = self._rows.setdefault(number, _Row())
        row.phase, row.turns, row.tokens = state.phase, state.turns, state.usage.tokens
        row.style = "cyan"
        match event:
            case events.Acted():
                row.doing = "$ " + " ".join(event.command[:200].split())
            case events.Observed(exit=events.Exit()) | events.HandedOver():
                row.doing = "checking its work"
            case events.Ended(ending="finished"):
                row.phase, row.doing, row.style = "finished", "", "green"
            case events.Ended() | events.Interrupted():
                row.phase, row.doing, row.style = "stopped", event.reason, "yellow"
            case _:
                row.doing = "waiting for the model"

    def __rich__(self) -> "Table":
        from rich.table import Column, Table
        from rich.text import Text

        table = Table(
            Column("candidate"),
            Column("phase", width=11),
            Column("turns", justify="right"),
            Column("tokens", justify="right", min_width=9),
            Column("", no_wrap=True, ratio=1, style="dim"),
            box=None,
            expand=True,
            pad_edge=False,
            show_header=bool(self._rows),
        )
        for number, row in sorted(
            self._rows.copy().items(), key=lambda item: item[0] or sys.maxsize
        ):
            phase, doing = Text(row.phase, row.style), Text(printable(row.doing))
            table.add_row(_label(number), phase, f"{row.turns:,}", f"{row.tokens:,}", doing)
        return table


@contextmanager
def progress() -> Iterator[Observer]:
    if not sys.stderr.isatty():
        yield PlainProgress()
        return
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True, highlight=False)
    display = LiveProgress(console)
    with Live(display, console=console, refresh_per_second=4, redirect_stdout=False):
        yield display
