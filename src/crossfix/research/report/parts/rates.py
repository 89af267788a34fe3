"""The resolve rate, and our own results side by side."""

from collections.abc import Callable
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

_VERDICTS = {
    "better": "is better than",
    "worse": "is worse than",
    "unclear": "is not shown to differ from",
}


def overall(report: Row) -> Part:
    intervals = {"Wilson": report["wilson"], "Bootstrap by repository": report.get("bootstrap")}
    rows = [
        {**report, "method": method, "low": bounds[0], "high": bounds[1]}
        for method, bounds in intervals.items()
        if bounds
    ]
    return Part(
        "Overall",
        tables=c.rates(c.text("Method", "method"), rows),
        small_print="Wilson's interval takes tasks as independent; the bootstrap draws "
        "repositories, then tasks in each, and is rough when repositories are few.",
    )


def by_repo(report: Row) -> Part:
    return Part("By repository", tables=c.rates(c.text("Repository", "repo"), report["by_repo"]))


def by_year(report: Row) -> Part:
    return Part("By year", tables=c.rates(c.text("Year", "year"), report["by_year"]))


def by_difficulty(report: Row) -> Part:
    first = c.text("Difficulty", "difficulty")
    return Part("By difficulty", tables=c.rates(first, report["by_difficulty"]))


def changes(report: Row) -> list[Part]:
    return [_change(pair, len(report["changes"])) for pair in report["changes"]]


def _change(pair: Row, pairs: int) -> Part:
    holm = f", {c.p_value(pair['holm'])} after Holm's correction" if pairs > 1 else ""
    resolved = {
        "measure": "tasks resolved",
        "before": pair["resolved_before"],
        "after": pair["resolved_after"],
    }
    cautions = {
        "Not in both, and so not compared": pair["unshared"],
        "Unfinished or ungraded on one side or both, and counted as unresolved": pair["unfinished"],
    }
    columns = [
        c.text("", "measure"),
        c.column(pair["before"], "before"),
        c.column(pair["after"], "after"),
        c.column("Change", "change", "{:+.1%}".format),
    ]
    small_print = [f"{why}: {counted(n, 'task')}." for why, n in cautions.items() if n]
    if pair["verdict"] == "unclear" and pair["low"] * pair["high"] > 0:
        small_print.append("The interval is approximate and uncorrected; the exact test decides.")
    costs = [{**row, "measure": f"{c.label(row['measure'])} per task"} for row in pair["cost"]]
    return Part(
        f"{pair['after']} against {pair['before']}",
        f"{pair['after']} {_VERDICTS[pair['verdict']]} {pair['before']}: "
        f"{c.points(pair['difference'])} points on {counted(pair['tasks'], 'task')} "
        f"(95% interval {c.span(pair['low'], pair['high'], c.points)}; exact McNemar "
        f"p = {c.p_value(pair['p'])}{holm}), with {pair['gained']} gained and {pair['lost']} lost.",
        [Table(columns, [resolved, *costs])],
        lists=[Names("Gained", pair["gained_tasks"]), Names("Lost", pair["lost_tasks"])],
        small_print=" ".join(small_print),
    )


def _from(key: str, write: Callable[[Row], str]) -> Callable[[Row], str]:
    return lambda track: write(track[key]) if track[key] else NOTHING


def _median(measure: str) -> Callable[[Row], str | TableCell]:
    return lambda track: c.column("", measure).show(track["medians"])


def tracks(report: Row) -> Part:
    sides = report["tracks"]
    measures = dict.fromkeys(measure for side in sides for measure in side["medians"])
    signals: dict[str, Callable[[Row], str | TableCell]] = {
        **{column.title: column.show for column in c.RATES},
        "Rank": _from("rank", "{0[rank]} of {0[of]}".format),
        "Peers beaten": _from("tally", "{0[ahead]} of {0[tested]}".format),
        "Resolved by no peer": _from("unique_solves", lambda solves: str(len(solves["only_ours"]))),
        "Patches that apply": _from("applicability", "{0[applied]}/{0[patches]}".format),
        **{f"Median {c.label(measure)}": _median(measure) for measure in measures},
    }
    rows = [
        {"signal": signal, **{str(n): show(side) for n, side in enumerate(sides)}}
        for signal, show in signals.items()
    ]
    rows = [row for row in rows if list(row.values()).count(NOTHING) < len(sides)]
    columns = [Column(side["track"], itemgetter(str(n))) for n, side in enumerate(sides)]
    shares = [
        Series(side["track"], [p["phase"] for p in phases], [p["share"] for p in phases])
        for side in sides
        if (phases := side["phases"])
    ]
    return Part(
        "Side by side",
        tables=[Table([c.text("", "signal"), *columns], rows)],
        plot=Plot("bars", "Phase", "Share of turns", shares) if shares else None,
    )
