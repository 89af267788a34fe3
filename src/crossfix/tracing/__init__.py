"""Shows what a program really ran. Importing this is cheap: each part loads on first use.

A small probe in the traced program's own language (`guest/tracers`) writes records. All else
happens here, once for every language: choosing probes, folding, ranking and the output.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from crossfix.workspace.session import Call, HostTool

if TYPE_CHECKING:
    from crossfix.testing.suite import Suite
    from crossfix.workspace import Workspace


def _on_first_use(name: str) -> HostTool:
    async def tool(call: Call) -> int:
        from crossfix.tracing import commands

        command: HostTool = getattr(commands, name)
        return await command(call)

    return tool


TOOLS: Mapping[str, HostTool] = {
    name: _on_first_use(name) for name in ("line_trace", "caller_trace", "suspects")
}


def downloads() -> Path:
    """Where the host keeps what probes need. A sandbox has it as `$CROSSFIX_TRACERS`."""
    from platformdirs import user_cache_path

    return user_cache_path("crossfix") / "tracers"


def provision() -> Mapping[str, Path]:
    """The read-only folders that the tools need, by variable. They are filled on first use."""
    with suppress(OSError):
        downloads().mkdir(parents=True, exist_ok=True)
        return {"CROSSFIX_TRACERS": downloads()}
    return {}


async def suspects_brief(ws: Workspace, suite: Suite, seconds: float) -> str:
    """The functions that the bug tests point at, for a prompt; "" if there are none."""
    from crossfix.tracing.suspects import brief

    return await brief(ws, suite, seconds)
