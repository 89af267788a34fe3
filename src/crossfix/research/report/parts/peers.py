"""The subject among other systems."""

from collections.abc import Callable
from itertools import groupby
from operator import itemgetter

from crossfix.core.text import counted
from crossfix.research.report import columns as c
from crossfix.research.report.document import (
    NOTHING,
    Column,
    Names,
    Part,
    Plot,
    Row,
    Series,
    Table,
    TableCell,
)
from crossfix.research.stats.inference import ALPHA


def ranking(report: Row) -> Part:
    rank, rows = report["rank"], report["ranking"]
    tied = f", level with {counted(rank['tied_with'], 'other')}" if rank["tied_with"] else ""
    among_open = f" Among open-weight systems: {rank['open_rank']} of {rank['open_of']}."
    weights = c.text("Weights", "open_weights", lambda is_open: "open" if is_open else "closed")
    columns = [c.text("#", "rank"), c.text("System", "name"), *c.RATES]
    return Part(
        "Rank",
        f"Rank {rank['rank']} of {rank['of']}{tied}.{among_open if rank['open_rank'] else ''}",
        [
            Table(
                [*columns, weights] if rank["open_of"] else columns,
                rows,
                ours=lambda row: row["system"] == report["system"],
                limit=15,
            )
        ],
    )


def _difference(row: Row) -> TableCell:
    if row["difference"] is None:
        return TableCell(NOTHING)
    if row["bh"] > ALPHA:
        return TableCell(c.points(row["difference"]))
    return TableCell(
        f"* {c.points(row['difference'])}", tone="good" if row["difference"] > 0 else "bad"
    )


def _odds(row: Row) -> str:
    if not row["gained"] + row["lost"]:
        return NOTHING
    ratio, low, high = (
        "\N{INFINITY}" if row[key] is None else f"{row[key]:.2f}"
        for key in ("odds_ratio", "odds_ratio_low", "odds_ratio_high")
    )
    return f"{ratio} [{low}, {high}]"


def comparisons(report: Row) -> Part:
    rows = sorted(report["comparisons"], key=lambda row: (not row["tasks"], row["difference"] or 0))
    text = ""
    if tally := report.get("tally"):
        text = (
            f"At a false discovery rate of 5% (*), {report['name']} is ahead of {tally['ahead']} "
            f"and behind {tally['behind']} of {counted(tally['tested'], 'system')}."
        )
        if tally["open_tested"]:
            text += " It is ahead of {open_ahead} of {open_tested} with open weights.".format_map(
                tally
            )
    columns = [
        c.text("Against", "name"),
        Column("Resolved", lambda row: f"{row['resolved']:,}/{row['tasks']:,}"),
        Column("Lead", _difference),
        c.signed_interval(rows, "difference", c.points),
        Column("Won:lost", lambda row: f"{row['gained']}:{row['lost']}"),
        c.column("p", "p", c.p_value),
        c.column("Holm", "holm", c.p_value),
        c.column("BH", "bh", c.p_value),
        Column("Odds ratio [95%]", _odds),
    ]
    return Part(
        "Paired tests",
        text,
        [Table(columns, rows)],
        small_print="The lead is in percentage points. p is McNemar's exact test of the tasks "
        "that only one of the pair resolved, corrected by Holm and by Benjamini and Hochberg (BH).",
    )


def by_model_size(report: Row) -> Part:
    rows = report["by_model_size"]
    groups = {
        report["name"]: [row for row in rows if row["system"] == report["system"]],
        "Other systems": [row for row in rows if row["system"] != report["system"]],
    }
    series = [
        Series(name, [row["size"] for row in group], [row["rate"] for row in group])
        for name, group in groups.items()
        if group
    ]
    columns = [c.text("System", "name"), c.column("Billions", "size"), c.RATES[1]]
    return Part(
        "Against model size",
        tables=[Table(columns, rows, ours=lambda row: row["system"] == report["system"], limit=10)],
        plot=Plot("scatter", "Parameters (billions)", "Resolved", series),
    )


def unique_solves(report: Row) -> Part:
    solves = report["unique_solves"]
    ours, nobody = solves["only_ours"], solves["nobody"]
    return Part(
        "Tasks that no peer resolved",
        f"Left unresolved by {counted(solves['peers'], 'other system')}: "
        f"{counted(len(ours) + len(nobody), 'task')}. "
        f"{report['name']} resolved {len(ours)} of them.",
        lists=[Names("Resolved only here", ours), Names("Resolved by nobody", nobody)],
    )


def _heat(place: int) -> Callable[[Row], TableCell]:
    def show(row: Row) -> TableCell:
        rate = row["cells"][place]["rate"]
        return TableCell(NOTHING) if rate is None else TableCell(f"{100 * rate:.0f}", heat=rate)

    return show


def heat_map(report: Row) -> Part:
    names = {row["system"]: row["name"] for row in (report, *report["comparisons"])}
    rows: list[Row] = [
        {"name": names[system], "system": system, "cells": list(cells)}
        for system, cells in groupby(report["heat_map"], itemgetter("system"))
    ]
    repos = [
        Column(f"{cell['repo']} ({cell['total']})", _heat(place))
        for place, cell in enumerate(rows[0]["cells"])
    ]
    table = Table(
        [c.text("System", "name"), *repos],
        rows,
        ours=lambda row: row["system"] == report["system"],
        heat_map=True,
    )
    return Part("Percent resolved, by repository", tables=[table])
