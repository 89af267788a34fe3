"""The subject among other systems: rank, paired tests, and what only it resolved."""

from collections.abc import Callable
from functools import cached_property
from itertools import groupby
from operator import itemgetter

import pandas as pd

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
from crossfix.research.report.inference import ALPHA, paired_tests, with_rates
from crossfix.research.report.results import Facts, NoData, Results
from crossfix.research.report.study import Study

HEAT_MAP_SYSTEMS, HEAT_MAP_REPOS = 40, 30
_COUNTED = ("resolved", "both", "gained", "lost")


class Peers:
    """Every system's outcomes on the tasks of `subject`."""

    def __init__(self, study: Study, subject: Results) -> None:
        self._study, self._subject = study, subject
        codes, ids = pd.factorize(study.outcomes["instance_id"])
        place = subject.tasks.index.get_indexer(pd.Index(ids))[codes]
        rows = study.outcomes.assign(place=place)[place >= 0]
        ours = subject.tasks["resolved"].to_numpy()[rows["place"]]
        theirs = rows["resolved"]
        self._rows = rows.assign(both=ours & theirs, gained=ours & ~theirs, lost=~ours & theirs)
        counts = self._rows.groupby("system").agg(
            tasks=("place", "size"), **{key: (key, "sum") for key in _COUNTED}
        )
        systems = study.outcomes["system"].unique()
        about = pd.DataFrame([study.about(system) for system in systems])
        self._systems = about.join(counts.reindex(systems, fill_value=0), on="system")

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """Each pair is judged on the tasks that both systems have."""
        systems = self._systems
        other_track = systems["system"].isin(self._study.own_names) & (systems["tasks"] == 0)
        others = systems[(systems["system"] != self._subject.name) & ~other_track]
        if (shortlist := self._study.shortlist) is not None:
            others = others[others["system"].isin(shortlist)]
        if others.empty:
            raise NoData("no other system was given (--peers)")
        neither = others["tasks"] - others["both"] - others["gained"] - others["lost"]
        return paired_tests(others.assign(neither=neither))

    def tally(self) -> Facts:
        """Wins and losses at a false discovery rate of 5%."""
        tested = self.comparisons[self.comparisons["tasks"] > 0]
        if tested.empty:
            raise NoData("no other system has any of these tasks")
        ahead = (tested["bh"] <= ALPHA) & (tested["difference"] > 0)
        is_open = tested["open_weights"].eq(True)
        return {
            "tested": len(tested),
            "ahead": ahead.sum(),
            "behind": ((tested["bh"] <= ALPHA) & (tested["difference"] < 0)).sum(),
            "open_tested": is_open.sum(),
            "open_ahead": (ahead & is_open).sum(),
        }

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """Of the systems that have all the subject's tasks. Equals share the better rank."""
        whole = self._systems[self._systems["tasks"] == len(self._subject.tasks)]
        if len(whole) < 2:
            raise NoData("no other system has results for all of these tasks")
        table = whole.rename(columns={"tasks": "total"}).drop(columns=["both", "gained", "lost"])
        table.insert(0, "rank", table["resolved"].rank(method="min", ascending=False).astype(int))
        return with_rates(table).sort_values(["rank", "system"])

    def rank(self) -> Facts:
        ours = self.ranking[self.ranking["system"] == self._subject.name].iloc[0]
        open_ranks = self.ranking.loc[self.ranking["open_weights"].eq(True), "rank"]
        is_open = ours["system"] in self.ranking.loc[open_ranks.index, "system"].to_numpy()
        return {
            "rank": ours["rank"],
            "of": len(self.ranking),
            "tied_with": (self.ranking["rank"] == ours["rank"]).sum() - 1,
            "open_rank": (open_ranks < ours["rank"]).sum() + 1 if is_open else None,
            "open_of": len(open_ranks),
        }

    def by_size(self) -> pd.DataFrame:
        sized = self.ranking[self.ranking["size"].astype(float) > 0]
        if len(sized) < 2:
            raise NoData("fewer than two ranked systems have a known model size (--about)")
        return sized[["system", "name", "size", "resolved", "total", "rate"]]

    def unique_solves(self) -> Facts:
        theirs = self._rows[self._rows["system"].isin(self.comparisons["system"])]
        if theirs.empty:
            raise NoData("no other system has any of these tasks")
        solved = theirs.groupby("place")["resolved"].any()
        unsolved = self._subject.tasks.iloc[solved.index[~solved]]["resolved"]
        rest = self._rows[self._rows["resolved"] & (self._rows["system"] != self._subject.name)]
        elsewhere = rest.loc[rest["place"].isin(solved.index[~solved]), "place"].unique()
        return {
            "peers": theirs["system"].nunique(),
            "resolved_outside": sorted(self._subject.tasks.index[elsewhere].tolist()),
            "only_ours": sorted(unsolved.index[unsolved].tolist()),
            "nobody": sorted(unsolved.index[~unsolved].tolist()),
        }

    def heat_map(self) -> pd.DataFrame:
        """The largest repositories, for the subject and the best of the systems tested."""
        tested = self.comparisons[self.comparisons["tasks"] > 0]
        repos = self._subject.tasks["repo"]
        sizes = repos.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        if tested.empty or len(sizes) < 2:
            raise NoData("it takes two repositories, and another system with the same tasks")
        best = tested.sort_values(["resolved", "system"], ascending=[False, True])["system"]
        systems = [self._subject.name, *best[: HEAT_MAP_SYSTEMS - 1]]
        rows = self._rows[self._rows["system"].isin(systems)]
        groups = rows.assign(repo=repos.to_numpy()[rows["place"]]).groupby(["system", "repo"])
        order = pd.MultiIndex.from_product(
            [systems, sizes.index[:HEAT_MAP_REPOS]], names=["system", "repo"]
        )
        cells = groups.agg(resolved=("resolved", "sum"), total=("resolved", "size"))
        cells = cells.reindex(order, fill_value=0)
        return cells.assign(rate=cells["resolved"] / cells["total"]).reset_index()

    def cautions(self) -> list[str]:
        total = len(self._subject.tasks)
        peers = self._systems[~self._systems["system"].isin(self._study.own_names)]
        partial = peers[peers["tasks"].between(1, total - 1)]
        concerned = {
            "Not compared, having none of these tasks": peers[peers["tasks"] == 0],
            "Not ranked, and compared only on the tasks that they have rows for": partial,
            "Their rows are all successes, so failures may be missing from the table": partial[
                partial["resolved"] == partial["tasks"]
            ],
        }
        return [
            f"{caution}: {', '.join(rows['name'][:5])}{', ...' if len(rows) > 5 else '.'}"
            for caution, rows in concerned.items()
            if not rows.empty
        ]

    def consensus(self) -> "pd.Series[float]":
        """The share of peers that resolved each task: how easy it is, by outside evidence."""
        theirs = self._rows[~self._rows["system"].isin(self._study.own_names)]
        return theirs.groupby("instance_id")["resolved"].mean().reindex(self._subject.tasks.index)


def show_ranking(report: Row) -> Part:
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


def show_comparisons(report: Row) -> Part:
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


def show_by_model_size(report: Row) -> Part:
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


def show_unique_solves(report: Row) -> Part:
    solves = report["unique_solves"]
    ours, nobody, outside = solves["only_ours"], solves["nobody"], solves["resolved_outside"]
    return Part(
        "Tasks that no peer resolved",
        f"Left unresolved by {counted(solves['peers'], 'other system')}: "
        f"{counted(len(ours) + len(nobody), 'task')}. "
        f"{report['name']} resolved {len(ours)} of them."
        + f" Systems outside the shortlist resolved {len(outside)}."
        * bool(outside),
        lists=[
            Names("Resolved only here", [task for task in ours if task not in outside]),
            Names("Resolved here, and outside the shortlist", sorted({*ours} & {*outside})),
            Names("Resolved only outside the shortlist", sorted({*nobody} & {*outside})),
            Names("Resolved by nobody", [task for task in nobody if task not in outside]),
        ],
    )


def _heat(place: int) -> Callable[[Row], TableCell]:
    def show(row: Row) -> TableCell:
        rate = row["cells"][place]["rate"]
        return TableCell(NOTHING) if rate is None else TableCell(f"{100 * rate:.0f}", heat=rate)

    return show


def show_heat_map(report: Row) -> Part:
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
