"""`crossfix fix`."""

from collections.abc import Coroutine
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from crossfix.cli import delivery, options


def command(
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
    from crossfix.agent import Observer
    from crossfix.cli.summary import summarize, watch
    from crossfix.delivery.forges.issue import read_standard_input
    from crossfix.runs.index import new_run_folder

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
    folder = out or new_run_folder(repo)

    # Now, while Ctrl-C can still break a read and no progress display hides what is typed.
    source = read_standard_input() if issue == "-" else issue

    def job(observer: Observer) -> Coroutine[Any, Any, tuple[api.Run, str | None]]:
        call = api.fix(
            source,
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
            observer=observer,
        )
        return delivery.settle(call)

    run, error = watch(job, folder, as_json)
    done = replace(run.delivery, candidate=run.winner, verified=run.status == "verified")
    taken = done.applied or bool(done.branch)
    code = summarize(
        run.folder, run.record, as_json, more=delivery.facts(done, error), applied=taken
    )
    if (apply or branch or pr) and run.winner and run.status != "verified":
        error = (
            "the patch is not verified, so it stays in the run; `crossfix apply` takes it anyway"
        )
    delivery.report(done, error, as_json)
    raise typer.Exit(code or int(bool(error)))
