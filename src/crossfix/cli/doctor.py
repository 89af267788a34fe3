"""`crossfix doctor`."""

import json
from pathlib import Path

import typer

from crossfix.cli import options
from crossfix.cli.serve import say
from crossfix.core.text import printable

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": None}


def command(
    repo: options.Repo = Path(),
    model: options.ModelName = None,
    base_url: options.BaseUrl = None,
    preset: options.Preset = None,
    config: options.ConfigFiles = None,
    assignments: options.Assignments = None,
    action_format: options.ActionFormat = None,
    sandbox: options.Sandbox = None,
    image: options.Image = None,
    as_json: options.AsJson = False,
) -> None:
    """Check the sandbox, some of the project's tests in it, the model server and one action.

    \b
    Example:
      crossfix doctor --base-url http://127.0.0.1:8000/v1
    """
    from crossfix.cli.checkup import Check, examine
    from crossfix.cli.summary import run_stoppably

    resolved = options.resolve_config(
        repo,
        preset,
        config=config,
        assignments=assignments,
        model=model,
        base_url=base_url,
        action_format=action_format,
        sandbox=sandbox,
        image=image,
    )
    checks: list[Check] = []

    async def run() -> None:
        async for check in examine(resolved, repo, say):
            checks.append(check)
            status = typer.style(f"{check.status:8}", fg=_COLOURS[check.status])
            detail = " ".join(printable(check.detail).split())
            typer.echo(f"{status} {check.name:10} {detail}", err=as_json)

    run_stoppably(run())
    failed = any(check.status == "failed" for check in checks)
    if as_json:
        status = "failed" if failed else "ok"
        typer.echo(json.dumps({"status": status, "checks": [vars(check) for check in checks]}))
    raise typer.Exit(int(failed))
