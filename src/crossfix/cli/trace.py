"""`crossfix trace`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crossfix.cli import options
from crossfix.core.errors import InputError
from crossfix.core.text import printable

if TYPE_CHECKING:
    from crossfix.config import Config
    from crossfix.sandboxes import Result

CONTEXT = {"allow_interspersed_args": False}
TIMED_OUT = 124


def command(
    tool: Annotated[
        str, typer.Argument(metavar="TOOL", help="line_trace, caller_trace or suspects.")
    ],
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="ARGS...", help="The tool's own options, then -- and a command."),
    ] = None,
    repo: options.Repo = Path(),
    config: options.ConfigFiles = None,
    assignments: options.Assignments = None,
    sandbox: options.Sandbox = None,
    image: options.Image = None,
    command_timeout: options.CommandTimeout = None,
) -> None:
    """Show what a command really ran: lines and values, callers, or suspect code.

    It runs in the sandbox, on a throwaway copy of the repository, and exits as the command did.

    \b
    Examples:
      crossfix trace line_trace --file shop.py --function total -- python -m pytest
      crossfix trace caller_trace --function Cart.total -- mvn -o -q test
      crossfix trace suspects -- python -m pytest tests/test_shop.py
      crossfix trace line_trace --help
    """
    from crossfix.cli.summary import run_stoppably
    from crossfix.tracing.commands import parse
    from crossfix.workspace.session import ToolError

    try:
        parse(tool, arguments or [])
    except ToolError as error:
        if not str(error).startswith("usage:"):
            raise InputError(str(error).partition("\n")[0]) from error
        typer.echo(str(error))
        return
    resolved = options.resolve_config(
        repo,
        None,
        config=config,
        assignments=assignments,
        sandbox=sandbox,
        image=image,
        command_timeout=command_timeout,
    )
    result = run_stoppably(_trace(repo, resolved, tool, arguments or []))
    typer.echo(printable(result.output.decode(errors="replace")), nl=False)
    if result.exit_code is None:
        typer.echo(
            "crossfix: the command ran out of time: raise --command-timeout, "
            "or put `timeout SECONDS` before it to see how far it gets",
            err=True,
        )
    raise typer.Exit(TIMED_OUT if result.exit_code is None else result.exit_code)


async def _trace(repo: Path, config: "Config", tool: str, arguments: list[str]) -> "Result":
    from tempfile import mkdtemp

    from crossfix import tracing
    from crossfix.core.files import remove
    from crossfix.core.task import Task
    from crossfix.runs.folder import RunFolder
    from crossfix.workspace import open_workspace
    from crossfix.workspace.session import Call, ToolError

    refusals = []

    def notify(text: str) -> None:
        typer.echo(printable(text), err=True)

    async def answer(call: Call) -> int:
        try:
            return await tracing.TOOLS[tool](call)
        except ToolError as error:
            refusals.append(str(error))
            raise

    run = RunFolder(Path(mkdtemp(prefix="crossfix-trace-")))
    try:
        async with open_workspace(Task(issue="", repo=repo), config, run, notify) as ws:
            readonly = tracing.provision()
            async with ws.throwaway({}, readonly=readonly, tools={tool: answer}) as session:
                line = shlex.join([tool, *arguments])
                result = await session.run(line, config.sandbox.command_timeout)
    finally:
        remove(run.path)
    if refusals:
        raise InputError(refusals[0])
    return result
