"""`crossfix demo`."""

from pathlib import Path

import typer

from crossfix.cli import options

RECORDED = (
    "No model is used: its replies are recorded. The sandbox, the commands, the tests and the "
    "selection all run live."
)


def command(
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
    from crossfix.cli.summary import summarize, watch
    from crossfix.repair import demo
    from crossfix.runs.folder import RunFolder
    from crossfix.runs.index import new_run_folder, remember_run

    recorded = not (model or base_url)
    if recorded:
        k = demo.RECORDED_CANDIDATES if k is None else min(k, demo.RECORDED_CANDIDATES)
    config = options.resolve_config(
        None,
        "default",
        assignments=assignments,
        model=model,
        base_url=base_url,
        k=1 if k is None else k,
        action_format="markdown_bash" if recorded else None,
        sandbox=sandbox,
        image=image,
    )
    folder = out or new_run_folder(Path("demo"))
    remember_run(folder, Path("demo"))
    issue = (demo.DEMO / "issue.md").read_text(encoding="utf-8")
    typer.echo(f"{RECORDED}\n\n" * recorded + f"The issue: {issue}", err=True)
    record = watch(
        lambda observer: demo.demo(config, folder, recorded=recorded, observer=observer),
        folder,
        as_json,
    )
    more = {"recorded_replies": recorded}
    raise typer.Exit(summarize(RunFolder(folder), record, as_json, more=more))
