"""The commands that make a run or carry one on: fix, demo, resume, replay and select."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crossfix.cli import delivery, options
from crossfix.core.text import counted, printable

if TYPE_CHECKING:
    from crossfix.api import Run
    from crossfix.delivery.forges import Issue
    from crossfix.runs.selection import Selection

MOST_DIFFERENCES = 20
Checkout = Annotated[
    Path | None,
    typer.Option(
        "--repo", metavar="DIR", help="Your checkout, if it moved or the run is not yours."
    ),
]


def fix(
    issue: Annotated[
        str | None,
        typer.Argument(metavar="ISSUE", help="Text, a file, - for stdin, or an issue's URL."),
    ] = None,
    repo: options.Repo = Path(),
    failing: Annotated[
        list[str] | None,
        typer.Option(metavar="COMMAND", help="It fails now and must pass. It can replace ISSUE."),
    ] = None,
    tests: Annotated[
        list[str] | None,
        typer.Option("--test", metavar="COMMAND", help="It must pass, whether or not it does now."),
    ] = None,
    model: options.ModelName = None,
    base_url: options.BaseUrl = None,
    k: options.K = None,
    no_early_stop: options.NoEarlyStop = False,
    preset: options.Preset = None,
    config: options.ConfigFiles = None,
    assignments: options.Assignments = None,
    action_format: options.ActionFormat = None,
    sandbox: options.Sandbox = None,
    image: options.Image = None,
    command_timeout: options.CommandTimeout = None,
    out: options.Out = None,
    apply: Annotated[
        bool, typer.Option("--apply", help="Write a verified patch into the working tree.")
    ] = False,
    branch: delivery.Branch = None,
    pr: delivery.Pr = False,
    remote: delivery.Remote = None,
    base: delivery.Base = None,
    as_json: options.AsJson = False,
) -> None:
    """Repair the bug that an issue describes.

    Your checkout is not written to unless you pass --apply, --branch or --pr, and then only for a
    verified patch. It exits 0 for a verified patch, 1 for none, 2 for bad input, and 3 if the model
    server or the sandbox failed.

    \b
    Examples:
      crossfix fix "mean([]) raises ZeroDivisionError" --apply
      crossfix fix issue.md --base-url http://127.0.0.1:8000/v1 -k 4
      crossfix fix --failing "pytest tests/test_stats.py" --branch fix-mean
      crossfix fix https://github.com/OWNER/NAME/issues/7 --pr
    """
    from crossfix import api

    resolved = options.resolve_config(
        repo,
        preset,
        config=config,
        assignments=assignments,
        no_early_stop=no_early_stop,
        model=model,
        base_url=base_url,
        k=k,
        action_format=action_format,
        sandbox=sandbox,
        image=image,
        command_timeout=command_timeout,
    )
    folder = _folder(out, repo)
    job = partial(
        api.fix,
        _read(issue),
        repo,
        failing=failing or (),
        tests=tests or (),
        config=resolved,
        out=folder,
        apply=apply,
        branch=branch,
        pr=pr,
        remote=remote,
        base=base,
    )
    _end(job, folder, as_json)


def demo(
    out: options.Out = None,
    model: options.ModelName = None,
    base_url: options.BaseUrl = None,
    k: options.K = None,
    assignments: options.Assignments = None,
    sandbox: options.Sandbox = None,
    image: options.Image = None,
    as_json: options.AsJson = False,
) -> None:
    """Repair a bundled example.

    Without --model or --base-url, the model's replies are recorded and all else is live.

    \b
    Examples:
      crossfix demo
      crossfix demo --base-url http://127.0.0.1:8000/v1
    """
    from crossfix import api
    from crossfix.cli.summary import summarize, watch

    layers = options.layers_from(None, assignments, k=k, sandbox=sandbox, image=image)
    folder = _folder(out, Path("demo"))
    job = partial(api.demo, model=model, base_url=base_url, config=layers, out=folder)
    run = watch(lambda observer: job(observer=observer), folder, as_json)
    more = {"recorded_replies": run.folder.replies.exists()}
    raise typer.Exit(summarize(run.folder, run.record, as_json, more=more))


def resume(
    run: options.Run = None,
    repo: Checkout = None,
    model: options.ModelName = None,
    base_url: options.BaseUrl = None,
    k: options.K = None,
    config: options.ConfigFiles = None,
    assignments: options.Assignments = None,
    sandbox: options.Sandbox = None,
    image: options.Image = None,
    command_timeout: options.CommandTimeout = None,
    as_json: options.AsJson = False,
) -> None:
    """Carry on a run that was interrupted.

    Your own run keeps its settings, and its --apply, --branch or --pr. An option given here holds
    from now on, or is refused. Somebody else's run gets its server and sandbox from your settings.

    \b
    Examples:
      crossfix resume
      crossfix resume my-run --base-url http://127.0.0.1:8001/v1
    """
    from crossfix import api
    from crossfix.runs.index import find_run

    folder = find_run(run)
    layers = options.layers_from(
        config,
        assignments,
        model=model,
        base_url=base_url,
        k=k,
        sandbox=sandbox,
        image=image,
        command_timeout=command_timeout,
    )
    _end(partial(api.resume, folder, repo=repo, config=layers), folder, as_json)


def replay(
    run: options.Run = None,
    repo: Checkout = None,
    out: options.Out = None,
    config: options.ConfigFiles = None,
    assignments: options.Assignments = None,
    sandbox: options.Sandbox = None,
    image: options.Image = None,
    command_timeout: options.CommandTimeout = None,
    as_json: options.AsJson = False,
) -> None:
    """Run a run's replies again, and show what differs.

    No model is asked. Commands and tests run live, on the run's own starting tree.

    \b
    Example:
      crossfix replay my-run --out again
    """
    from crossfix import api
    from crossfix.cli.summary import show_diff, summarize, watch

    layers = options.layers_from(
        config, assignments, sandbox=sandbox, image=image, command_timeout=command_timeout
    )
    folder = _folder(out, Path("replay"))
    job = partial(api.replay, run, repo=repo, config=layers, out=folder)
    again = watch(lambda observer: job(observer=observer), folder, as_json)
    if not as_json and again.status != "interrupted":
        for difference in again.differences[:MOST_DIFFERENCES]:
            typer.secho(f"\n{printable(difference.where)}", bold=True)
            show_diff(difference.detail)
        count = counted(len(again.differences), "difference")
        found = f"{count} from the recorded run (-) to this one (+)."
        typer.echo(f"\n{found if again.differences else 'Every result is the same as recorded.'}")
    more = {"differences": [vars(difference) for difference in again.differences]}
    raise typer.Exit(summarize(again.folder, again.record, as_json, more=more))


def select(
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
    folder = _folder(out, repo)
    job = partial(
        api.select, candidates, repo, issue=_read(issue), tests=tests or (), referee=bool(model)
    )
    run = watch(
        lambda observer: job(config=resolved, out=folder, observer=observer), folder, as_json
    )
    if run.record.finished and (selection := run.selection):
        if as_json:
            typer.echo(selection.model_dump_json(indent=2))
            raise typer.Exit(EXIT_CODES[run.status])
        _show_standings(selection)
    raise typer.Exit(summarize(run.folder, run.record, as_json))


def _folder(out: Path | None, repo: Path) -> Path:
    """Known before the run starts, so that Ctrl-C can say what to resume."""
    from crossfix.runs.index import new_run_folder

    return out or new_run_folder(repo)


def _read(issue: str | None) -> "str | Issue | None":
    """Now, while Ctrl-C can still break a read and no progress display hides what is typed."""
    from crossfix.delivery.forges.issue import read_standard_input

    return read_standard_input() if issue == "-" else issue


def _end(job: Callable[..., Awaitable["Run"]], folder: Path, as_json: bool) -> None:
    """See through a run whose patch may be delivered."""
    from crossfix.cli.summary import summarize, watch

    run, error = watch(lambda observer: delivery.settle(job(observer=observer)), folder, as_json)
    error = error or run.held_back
    done = replace(run.delivery, candidate=run.winner, verified=run.status == "verified")
    taken, more = done.applied or bool(done.branch), delivery.facts(done, error)
    code = summarize(run.folder, run.record, as_json, more=more, applied=taken)
    delivery.report(done, error, as_json)
    raise typer.Exit(code or int(bool(error)))


def _show_standings(selection: "Selection") -> None:
    width = max(len(name) for name in ["candidate", *(each.name for each in selection.candidates)])
    typer.echo(f"{'candidate':<{width}}  passed  failed  not run   bytes")
    for each in selection.candidates:
        figures = f"{each.passed:>6}  {each.failed:>6}  {each.not_run:>7}  {each.patch_bytes:>6}"
        note = f"  same as {each.duplicate_of}" if each.duplicate_of else ""
        note = "  winner" if each.name == selection.winner else note
        line = f"{each.name:<{width}}  {'excluded' if each.excluded else figures}{note}"
        typer.echo(printable(line))
