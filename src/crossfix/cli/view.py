"""`crossfix view`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from crossfix.cli.options import run_names
from crossfix.core.text import printable

PAGE = "view.html"


def command(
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

    return (folder if os.access(folder, os.W_OK) else Path(mkdtemp(prefix="crossfix-"))) / PAGE


def _has_browser() -> bool:
    """Without a desktop, `webbrowser` would start a text browser, which runs no script."""
    variables = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    return sys.platform == "darwin" or any(map(os.environ.get, variables))
