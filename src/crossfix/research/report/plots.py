"""Plots as SVG files that follow the reader's light or dark scheme."""

import io
import warnings
from typing import Any

import matplotlib.rcsetup
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from crossfix.core.text import printable
from crossfix.research.report.document import Plot

INK, GRID = "#3d444d", "#d8dee4"
PALETTE = {"#0b62c4": "#58a6ff", "#b45309": "#f0a04b", "#15803d": "#56d364", "#8250df": "#c297ff"}
"""Each colour, and what it becomes in the dark."""
DARK = {INK: "#c5ced8", GRID: "#333b45", **PALETTE}
LABEL_CHARS = 44
_SETTINGS = {
    "svg.fonttype": "none",
    "svg.hashsalt": "crossfix",
    "text.parse_math": False,
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.prop_cycle": matplotlib.rcsetup.cycler(color=list(PALETTE)),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "legend.frameon": False,
    **dict.fromkeys(("axes.edgecolor", "grid.color"), GRID),
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}


def draw(plot: Plot) -> str:
    # The browser draws the text, so a glyph that matplotlib's font lacks is no loss.
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(4.8, 3.5), layout="constrained")
        axes = figure.add_subplot()
        (_bars if plot.kind == "bars" else _points)(axes, plot)
        labels = [series.label for series in plot.series] + list(plot.level or ())[:1]
        if len(labels) > 1:
            handles: list[Any] = [*axes.containers, *axes.lines]
            figure.legend(handles, list(map(_label, labels)), loc="outside upper left")
        svg = io.StringIO()
        figure.savefig(
            svg, format="svg", transparent=True, metadata={"Date": None, "Creator": None}
        )
    return svg.getvalue().replace("</style>", f"{_dark_rules()}</style>", 1)


def _label(text: object) -> str:
    line = printable(" ".join(str(text).split()))
    return line if len(line) <= LABEL_CHARS else f"{line[: LABEL_CHARS - 3]}..."


def _points(axes: Axes, plot: Plot) -> None:
    for place, series in enumerate(plot.series):
        axes.plot(
            series.x,
            series.y,
            marker="" if plot.kind == "steps" else "oD"[place % 2],
            linestyle="" if plot.kind == "scatter" else "-",
            drawstyle="steps-post" if plot.kind == "steps" else "default",
            zorder=10 - place,
        )
    if plot.level:
        axes.axhline(plot.level[1], color="C1", linestyle="--")
    if plot.kind == "scatter":
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(nbins=7, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel=plot.x_label, ylabel=plot.y_label)
    axes.grid(axis="y")


def _bars(axes: Axes, plot: Plot) -> None:
    names = list(dict.fromkeys(name for series in plot.series for name in series.x))
    height = 0.8 / len(plot.series)
    for place, series in enumerate(plot.series):
        rows = [names.index(name) - 0.4 + (place + 0.5) * height for name in series.x]
        axes.barh(rows, series.y, height)
    axes.set_yticks(range(len(names)), list(map(_label, names)))
    axes.invert_yaxis()
    axes.xaxis.set_major_locator(MaxNLocator(nbins=5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel(plot.y_label)
    axes.grid(axis="x")


def _dark_rules() -> str:
    rules = [
        f'[style*="{paint}: {light}"] {{{paint}: {dark} !important}}'
        for light, dark in DARK.items()
        for paint in ("fill", "stroke")
    ]
    fonts = "text {font-family: system-ui, sans-serif !important}"
    return f"{fonts} @media (prefers-color-scheme: dark) {{{' '.join(rules)}}}"
