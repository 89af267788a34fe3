"""What the tools need to know about a language."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from crossfix.workspace.session import Call


@dataclass(frozen=True)
class Language:
    name: str
    suffixes: tuple[str, ...]
    setup: str
    """Bash that runs in the sandbox before the command, and arranges for the probe to load.

    It may export variables, change the array `COMMAND`, and use `guest/tracers/launch.sh`.
    """
    hint: str
    """What to try when nothing was recorded."""
    fetch: Callable[[Call, Path], Awaitable[None]] | None = None
    """Runs on the host before `setup`, and puts what is missing into `$CROSSFIX_TRACERS`."""
    covers: bool = False
    """Whether its probe can serve `suspects`."""
