"""Runs a command in the sandbox with probes in it."""

import asyncio
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

from crossfix.core.errors import InfrastructureError
from crossfix.tracing import downloads
from crossfix.tracing.languages import Language, known
from crossfix.tracing.project import FIND_ROOT
from crossfix.tracing.records import Recording, collect
from crossfix.workspace.session import Call

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


@dataclass(frozen=True)
class Query:
    """What to record. A probe reads each field from `$CROSSFIX_TRACE_<FIELD>`."""

    mode: Literal["lines", "callers", "coverage"]
    file: str = ""
    """Probes get its real, absolute path."""
    function: str = ""
    """The end of a qualified name, with dots: `total`, `Cart.total`."""
    call: int = 0
    first: int = 0
    last: int = 2**31 - 1


def languages_of(files: Iterable[str]) -> list[Language]:
    names = [file.lower() for file in files]
    return [each for each in known() if any(name.endswith(each.suffixes) for name in names)]


async def record(
    call: Call, query: Query, languages: Sequence[Language], command: Sequence[str]
) -> Recording:
    """The command runs even if no probe can: the notes then say why."""
    problems, ready = [], []
    for language in languages:
        try:
            if language.fetch:
                await language.fetch(call, downloads())
            ready.append(language)
        except (InfrastructureError, OSError) as error:
            problems.append(str(error))
    exit_code = await call.run(_script(query, ready, command))
    recording = await asyncio.to_thread(collect, call, exit_code)
    problems += (call.read("problems", 2_000) or b"").decode(errors="replace").splitlines()
    recording.notes += problems
    return recording


def _script(query: Query, languages: Sequence[Language], command: Sequence[str]) -> str:
    if len(command) == 1 and re.search(r"\s", command[0]):
        command = ["bash", "-c", command[0]]
    assignments = list(takewhile(_ASSIGNMENT.match, command[:-1]))
    settings = [f"CROSSFIX_TRACE_{name.upper()}={value}" for name, value in vars(query).items()]
    setups = "\n".join(f"setup() {{ {language.setup}\n}}; setup" for language in languages)
    return f"""
        export {shlex.join([*assignments, *settings])}
        COMMAND=({shlex.join(command[len(assignments) :])})
        {FIND_ROOT}; export CROSSFIX_TRACE_ROOT=$ROOT
        [[ $CROSSFIX_TRACE_FILE ]] && CROSSFIX_TRACE_FILE=$(realpath -- "$CROSSFIX_TRACE_FILE")
        . "$CROSSFIX_GUEST/tracers/launch.sh"
        {setups}
        {{ env -- "${{COMMAND[@]}}" 2>&9 9>&-; }} 9>&2 2>/dev/null # Else a crash quotes this.
    """
