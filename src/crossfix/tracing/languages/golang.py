"""Go: `go test` and `go run` start their programs under Delve, as does a Go binary by itself."""

import asyncio
import shutil
from pathlib import Path
from uuid import uuid4

from crossfix.core import programs
from crossfix.tracing.languages.base import Language
from crossfix.workspace.session import Call


async def _fetch_delve(call: Call, downloads: Path) -> None:
    if not (downloads / "dlv").exists() and await call.run("command -v dlv >/dev/null"):
        draft = downloads / f".dlv.{uuid4().hex}"
        await asyncio.to_thread(shutil.copy, await programs.find("dlv", spec="delve"), draft)
        draft.replace(downloads / "dlv")


LANGUAGE = Language(
    name="Go",
    suffixes=(".go",),
    setup="""
        export CROSSFIX_TRACE_DELVE=$(command -v dlv || command -v "$CROSSFIX_TRACERS/dlv")
        [[ $CROSSFIX_TRACE_DELVE ]] ||
            { note "Tracing Go needs Delve: put dlv on PATH."; return; }
        # Only the project's own packages lose their optimisations, so the build cache still serves.
        flags="$(go env GOFLAGS 2>/dev/null) -count=1 '-exec=$PROBES/go/delve.sh'"
        plain="-N -l -dwarf=true"
        flags+=" '-ldflags=-s=false -w=false' '-gcflags=$plain'"
        for module in $(go list -m 2>/dev/null); do flags+=" '-gcflags=$module/...=$plain'"; done
        export GOFLAGS=$flags
        program=$(command -v "${COMMAND[0]}")
        if [[ ${program##*/} != go ]] && grep -qsaF ' Go buildinf:' "$program"; then
            COMMAND=("$PROBES/go/delve.sh" "$program" "${COMMAND[@]:1}")
        fi
    """,
    hint=(
        "Go is traced under `go test` and `go run`, or as the command itself if built with "
        "`-gcflags='-N -l'` and not stripped."
    ),
    fetch=_fetch_delve,
)
