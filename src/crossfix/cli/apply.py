"""`crossfix apply`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from crossfix.cli import delivery, options
from crossfix.core.text import printable


def command(
    run: options.Run = None,
    candidate: Annotated[
        str | None, typer.Option(metavar="N", help="Take this candidate's patch, not the winner.")
    ] = None,
    repo: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Another clone than the run's own.")
    ] = None,
    branch: delivery.Branch = None,
    pr: delivery.Pr = False,
    remote: delivery.Remote = None,
    base: delivery.Base = None,
    as_json: options.AsJson = False,
) -> None:
    """Apply a run's patch, or make it a branch or a pull request.

    Its changes to test files go with it. Edits that you made since the run began are kept; if they
    conflict with the patch, nothing is written. Unlike `fix --apply`, this also takes a patch that
    is not verified, and says so.

    \b
    Examples:
      crossfix apply
      crossfix apply --candidate 3
      crossfix apply --branch fix-empty-mean
      crossfix apply --pr
    """
    import asyncio

    from crossfix import api
    from crossfix.runs.index import latest_run_in

    call = api.apply(
        latest_run_in(repo or Path()) if run is None else run,
        candidate=candidate,
        repo=repo,
        branch=branch,
        pr=pr,
        remote=remote,
        base=base,
        notify=lambda text: typer.echo(printable(text), err=True),
    )
    result, error = asyncio.run(delivery.settle(call))
    if as_json:
        own = {"status": result.status, "run": str(result.path)}
        typer.echo(json.dumps(own | delivery.facts(result.delivery, error)))
    delivery.report(result.delivery, error, as_json)
    raise typer.Exit(1 if error else 0)
