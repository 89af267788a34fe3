"""`crossfix view` and `crossfix export`."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from crossfix.cli.options import run_names
from crossfix.core.errors import InputError
from crossfix.core.text import counted, printable

NOTHING = {
    "sft": "no candidate with a conversation is known to be right: a run must be verified, and a "
    "benchmark's task resolved",
    "dpo": "no task has a right and a wrong candidate whose conversations part; a benchmark needs "
    "`crossfix grade --candidates`",
}


class Format(StrEnum):
    ATIF = "atif"
    MINI = "mini"
    SFT = "sft"
    DPO = "dpo"


def view(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="RUN|DIR",
            help="A run's folder or name, or a benchmark's folder. Default: the latest run.",
            autocompletion=run_names,
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the page there, and open nothing.")
    ] = None,
) -> None:
    """See a run or a benchmark in the browser.

    The page is one file that works offline. Without --out it is view.html in the folder.

    \b
    Examples:
      crossfix view
      crossfix view sweep --out sweep.html
    """
    from crossfix.core.files import write_atomically
    from crossfix.runs.index import find_run
    from crossfix.viewer.folders import destination, open_folder
    from crossfix.viewer.pages import page_of

    folder = open_folder(find_run(source))
    page = destination(out, folder.path, is_file=True) if out else _usual_place(folder.path)
    write_atomically(page, page_of(folder))
    typer.echo(printable(str(page)))
    if not out and _has_browser():
        import webbrowser

        webbrowser.open(page.as_uri())


def _usual_place(folder: Path) -> Path:
    from tempfile import mkdtemp

    from crossfix.viewer.pages import PAGE

    return (folder if os.access(folder, os.W_OK) else Path(mkdtemp(prefix="crossfix-"))) / PAGE


def _has_browser() -> bool:
    """Without a desktop, `webbrowser` would start a text browser, which runs no script."""
    variables = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    return sys.platform == "darwin" or any(map(os.environ.get, variables))


def export(
    source: Annotated[
        str,
        typer.Argument(
            metavar="RUN|DIR",
            help="A run's folder or name, or a benchmark's.",
            autocompletion=run_names,
        ),
    ],
    kind: Annotated[
        Format,
        typer.Option(
            "--format",
            case_sensitive=False,
            help="Trajectories (ATIF 1.8, mini-swe-agent), or training data.",
        ),
    ],
    out: Annotated[
        Path,
        typer.Option(
            metavar="PATH",
            help="Trajectories: a folder for all, or a .json file for the winner's. "
            "Training data: a file of JSON lines.",
        ),
    ],
    candidate: Annotated[
        str | None, typer.Option(metavar="N|winner", help="Only this candidate's trajectory.")
    ] = None,
) -> None:
    """Write a run or a benchmark in another tool's format.

    \b
    Examples:
      crossfix export RUN --format atif --out trajectory.json
      crossfix export sweep --format mini --out trajectories
      crossfix export sweep --format sft --out sft.jsonl
    """
    from crossfix.runs.index import find_run
    from crossfix.viewer.export import is_one_file, write_trajectories
    from crossfix.viewer.folders import destination, open_folder

    folder = open_folder(find_run(source))
    if kind in NOTHING:
        if candidate:
            raise InputError("--candidate is for atif and mini; training data goes by results")
        made = counted(_write_training_data(folder.path, kind, out), "row")
    else:
        target = destination(out, folder.path, is_file=is_one_file(out))
        count = write_trajectories(
            folder, "atif" if kind is Format.ATIF else "mini", target, candidate
        )
        made = counted(count, "trajectory file")
    typer.echo(printable(f"Wrote {made} to {out}"))


def _write_training_data(source: Path, kind: Format, out: Path) -> int:
    from itertools import chain

    from crossfix.research.training.data import attempts, preference_pairs, sft_rows, write_rows
    from crossfix.viewer.folders import destination

    tasks = attempts([source])
    rows = sft_rows(tasks) if kind is Format.SFT else preference_pairs(tasks)
    if (first := next(rows, None)) is None:
        raise InputError(f"there is nothing to export: {NOTHING[kind]}")
    return write_rows(chain([first], rows), destination(out, source, is_file=True))
