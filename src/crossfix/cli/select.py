"""`crossfix select`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crossfix.cli import options

if TYPE_CHECKING:
    from crossfix.selection import Selection


def command(
    candidates: Annotated[
        list[Path],
        typer.Argument(
            metavar="CANDIDATE",
            help="A patch file, or a folder with patch.diff and optionally share/tests/.",
        ),
    ],
    repo: options.Repo = Path(),
    tests: Annotated[
        list[str] | None,
        typer.Option("--test", metavar="COMMAND", help="Your own test. It outranks the others."),
    ] = None,
    issue: Annotated[
        str | None,
        typer.Option("--issue", metavar="ISSUE", help="For the referee: text, a file, - or a URL."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option("--model", metavar="NAME", help="A referee for ties. Default: no model."),
    ] = None,
    base_url: options.BaseUrl = None,
    preset: options.Preset = None,
    config: options.ConfigFiles = None,
    assignments: options.Assignments = None,
    action_format: options.ActionFormat = None,
    sandbox: options.Sandbox = None,
    image: options.Image = None,
    command_timeout: options.CommandTimeout = None,
    out: options.Out = None,
    as_json: options.AsJson = False,
) -> None:
    """Cross-test any agent's patches, and pick the best.

    \b
    Examples:
      crossfix select one.diff two.diff --test "pytest tests/test_stats.py"
      crossfix select my-run/candidates/0[1-3] --json
    """
    from crossfix import api
    from crossfix.cli.summary import EXIT_CODES, summarize, watch
    from crossfix.delivery.forges.issue import read_standard_input
    from crossfix.runs.folder import RunFolder
    from crossfix.runs.index import new_run_folder
    from crossfix.selection import Selection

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
        command_timeout=command_timeout,
    )
    run = RunFolder(out or new_run_folder(repo))
    text = read_standard_input() if issue == "-" else issue
    job = partial(api.select, candidates, repo, issue=text, tests=tests or (), referee=bool(model))
    record = watch(
        lambda observer: job(config=resolved, out=run.path, observer=observer), run.path, as_json
    ).record
    if record.status == "interrupted":
        raise typer.Exit(summarize(run, record, as_json))
    if as_json:
        typer.echo(run.selection.read_bytes(), nl=False)
    else:
        _show_standings(Selection.model_validate_json(run.selection.read_bytes()))
        summarize(run, record, as_json)
    raise typer.Exit(EXIT_CODES[record.status])


def _show_standings(selection: "Selection") -> None:
    from crossfix.core.text import printable

    width = max(len(name) for name in ["candidate", *(each.name for each in selection.candidates)])
    typer.echo(f"{'candidate':<{width}}  passed  failed  not run   bytes")
    for each in selection.candidates:
        figures = f"{each.passed:>6}  {each.failed:>6}  {each.not_run:>7}  {each.patch_bytes:>6}"
        note = f"  same as {each.duplicate_of}" if each.duplicate_of else ""
        note = "  winner" if each.name == selection.winner else note
        line = f"{each.name:<{width}}  {'excluded' if each.excluded else figures}{note}"
        typer.echo(printable(line))
