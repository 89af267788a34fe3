"""What is tried before the first model call."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from crossfix.core.errors import InputError
from crossfix.core.text import elide
from crossfix.testing import Examiner, baseline, user_suite

NOT_FOUND, SHOWN_CHARS = (126, 127), 3000


@asynccontextmanager
async def preflight(examiner: Examiner, notify: Callable[[str], None]) -> AsyncIterator[str]:
    """Gives how the user's failing commands fail. A mistaken command is caught now."""
    judge = examiner.judge
    shown = []
    for test in user_suite(judge.workspace.task.tests).tests:
        command, result = test.script.decode().strip(), await baseline(judge, test)
        output = elide(judge.output(result.before).strip(), SHOWN_CHARS)
        if test.kind == "bug" and not result.valid:
            raise InputError(f"`{command}` passes on the starting tree, so it shows no bug")
        if result.before.exit_code in NOT_FOUND:
            last_line = output.rpartition("\n")[2]
            raise InputError(f"`{command}` cannot be run in the sandbox: {last_line}")
        if result.before.outcome == "timeout":
            notify(
                f"`{command}` times out on the starting tree, which counts as failing. "
                "If it is only slow, raise --command-timeout."
            )
        if result.failed:
            shown.append(f"Now `{command}` fails with:\n{output or '(no output)'}")
    yield "\n".join(shown)
