"""`crossfix replay`."""

import typer

from crossfix.cli import options

MOST_SHOWN = 20


def command(
    run: options.Run = None,
    out: options.Out = None,
    sandbox: options.Sandbox = None,
    assignments: options.Assignments = None,
    as_json: options.AsJson = False,
) -> None:
    """Run a run's replies again, and show what differs.

    No model is asked. Commands and tests run live, on the run's own starting tree.

    \b
    Example:
      crossfix replay my-run --out again
    """
    from crossfix.cli.summary import show_diff, summarize, watch
    from crossfix.config import Layer
    from crossfix.core.text import counted, printable
    from crossfix.repair.replay import replay
    from crossfix.runs.folder import RunFolder
    from crossfix.runs.index import find_run, new_run_folder, remember_run

    source = find_run(run)
    earlier = RunFolder(source).read()
    folder = out or new_run_folder(earlier.task.repo)
    remember_run(folder, earlier.task.repo)
    layers = options.layers_from(None, assignments, sandbox=sandbox)
    if not sandbox and earlier.config["sandbox"]["kind"] == "none":
        # The folder may be somebody else's, and its commands are a model's.
        layers.insert(0, Layer.setting("replay", "sandbox.kind", None))
    record, differences = watch(
        lambda observer: replay(source, folder, observer=observer, layers=layers), folder, as_json
    )
    if not as_json and record.status != "interrupted":
        for difference in differences[:MOST_SHOWN]:
            typer.secho(f"\n{printable(difference.where)}", bold=True)
            show_diff(difference.detail)
        found = (
            f"{counted(len(differences), 'difference')} from the recorded run (-) to this one (+)."
        )
        typer.echo(f"\n{found if differences else 'Every result is the same as recorded.'}")
    more = {"differences": [vars(difference) for difference in differences]}
    raise typer.Exit(summarize(RunFolder(folder), record, as_json, more=more))
