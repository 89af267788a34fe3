"""`crossfix resume`."""

import typer

from crossfix.cli import options


def command(
    run: options.Run = None,
    model: options.ModelName = None,
    base_url: options.BaseUrl = None,
    sandbox: options.Sandbox = None,
    assignments: options.Assignments = None,
    as_json: options.AsJson = False,
) -> None:
    """Carry on a run that was interrupted.

    It keeps its settings, except those given here.

    \b
    Examples:
      crossfix resume
      crossfix resume my-run --base-url http://127.0.0.1:8001/v1
    """
    from crossfix import repair
    from crossfix.cli.summary import summarize, watch
    from crossfix.runs.folder import RunFolder
    from crossfix.runs.index import find_run

    folder = find_run(run)
    layers = options.layers_from(None, assignments, model=model, base_url=base_url, sandbox=sandbox)
    record = watch(
        lambda observer: repair.resume(folder, observer=observer, layers=layers), folder, as_json
    )
    raise typer.Exit(summarize(RunFolder(folder), record, as_json))
