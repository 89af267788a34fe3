"""`crossfix runs`."""

import json
import shutil
import time
from typing import TYPE_CHECKING, Annotated

import typer

from crossfix.cli import options
from crossfix.core.errors import InputError
from crossfix.core.text import counted, headline, printable

if TYPE_CHECKING:
    from crossfix.runs.index import StoredRun

DAYS_KEPT = 30


def command(
    pruning: Annotated[
        bool,
        typer.Option("--prune", help=f"Delete runs; by default those over {DAYS_KEPT} days old."),
    ] = False,
    older_than: Annotated[
        float | None, typer.Option(min=0, metavar="DAYS", help="Prune only runs older than this.")
    ] = None,
    keep: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Prune all but the newest N.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """List past runs, newest first, or prune them.

    Wherever a command takes RUN, the last four characters of a listed name will do. A run that is
    in use is never pruned, and one that was written with --out is only taken off the list.

    \b
    Examples:
      crossfix runs
      crossfix runs --prune --keep 10
      crossfix runs --prune --older-than 7
    """
    from crossfix.runs.index import prune, runs_folder, stored_runs

    if not pruning and (older_than, keep) != (None, None):
        raise InputError("--older-than and --keep say what to delete: add --prune")
    pruned = []
    if pruning:
        usual = DAYS_KEPT if keep is None else 0
        pruned = prune(keep or 0, usual if older_than is None else older_than)
    runs = stored_runs()
    if as_json:
        typer.echo(json.dumps({"runs": [_fields(run) for run in runs], "pruned": pruned}))
    elif pruning:
        typer.echo(f"Pruned {counted(len(pruned), 'run')}; {len(runs):,} left in {runs_folder()}")
    else:
        typer.echo(_table(runs) if runs else f"There is no run in {runs_folder()} yet.")


def _fields(run: "StoredRun") -> dict[str, str]:
    return {
        "name": run.entry.name,
        "status": run.record.status,
        "started": time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(run.record.started)),
        "run": str(run.folder.path),
        "repo": str(run.record.task.repo),
        "issue": headline(run.record.task.issue, 200),
    }


def _table(runs: list["StoredRun"]) -> str:
    rows = [("RUN", "STATUS", "ISSUE")]
    rows += [(run["name"], run["status"], run["issue"]) for run in map(_fields, runs)]
    width = max(len(name) for name, _, _ in rows)
    max_chars = max(shutil.get_terminal_size().columns - width - 16, 20)
    lines = (f"{name:{width}}  {status:11}  {issue[:max_chars]}" for name, status, issue in rows)
    return printable("\n".join(lines))
