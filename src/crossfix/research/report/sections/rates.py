"""The resolve rate, and our own results side by side: before and after, or on several tracks."""

from collections.abc import Callable
from itertools import combinations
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
from crossfix.research.report.inference import ALPHA, paired_tests, wilson
from crossfix.research.report.results import EFFORT, Facts, NoData, Results, unless_no_data
from crossfix.research.report.sections import effort, failures
from crossfix.research.report.sections.peers import Peers
from crossfix.research.report.study import Study

_VERDICTS = {
    "better": "is better than",
    "worse": "is worse than",
    "unclear": "is not shown to differ from",
}


def changes(study: Study) -> pd.DataFrame:
    """Each source against each earlier one, on the tasks that both have."""
    pairs = [_pair(before, after) for before, after in combinations(study.own, 2)]
    if not (pairs := [pair for pair in pairs if pair["tasks"]]):
        raise NoData("it takes two folders or tables that have tasks in common")
    tested = paired_tests(pd.DataFrame(pairs))
    direction = (tested["difference"] > 0).map({True: "better", False: "worse"})
    return tested.assign(verdict=direction.where(tested["holm"] <= ALPHA, "unclear"))


def _pair(before: Results, after: Results) -> Facts:
    shared = before.tasks.index.intersection(after.tasks.index).sort_values()
    old, new = before.tasks.loc[shared], after.tasks.loc[shared]
    gained = shared[new["resolved"] & ~old["resolved"]].tolist()
    lost = shared[old["resolved"] & ~new["resolved"]].tolist()
    kinds = pd.concat([each.reindex(columns=["failure"]) for each in (old, new)], axis=1)
    return {
        "before": before.name,
        "after": after.name,
        "tasks": len(shared),
        "unshared": len(before.tasks) + len(after.tasks) - 2 * len(shared),
        "unfinished": kinds.eq("MISSING_ARTEFACT").any(axis=1).sum(),
        "resolved_before": old["resolved"].sum(),
        "resolved_after": new["resolved"].sum(),
        "gained": len(gained),
        "lost": len(lost),
        "gained_tasks": gained,
        "lost_tasks": lost,
        "cost": [cost for measure in EFFORT if (cost := _cost(measure, old, new))],
    }


def _cost(measure: str, old: pd.DataFrame, new: pd.DataFrame) -> Facts | None:
    """Means over the tasks for which both sides know the measure."""
    if measure not in old or measure not in new:
        return None
    both = pd.DataFrame({"before": old[measure], "after": new[measure]}).dropna().astype(float)
    if both.empty:
        return None
    before, after = both.mean()
    change = after / before - 1 if before else None
    return {"measure": measure, "before": before, "after": after, "change": change}


def tracks(study: Study) -> list[Facts]:
    sides = _tracks(study)
    if len(sides) < 2:
        raise NoData(
            "it takes two sources with no task in common, or tasks of two languages or tracks"
        )
    return [_track(label, results, Peers(study, results)) for label, results in sides]


def _tracks(study: Study) -> list[tuple[str, Results]]:
    subject = study.subject
    others = [each.tasks.index for each in study.own if each is not subject]
    if any(tasks.intersection(subject.tasks.index).empty for tasks in others):
        return [(each.name, each) for each in study.own]
    groups = subject.tasks.groupby("track") if subject.has("track") else ()
    return [(str(track), Results(subject.name, tasks, subject.folder)) for track, tasks in groups]


def _track(label: str, results: Results, peers: Peers) -> Facts:
    resolved, total = results.tasks["resolved"].sum(), len(results.tasks)
    measures = [measure for measure in (*EFFORT, "patch_lines") if results.has(measure)]
    return {
        "track": label,
        "resolved": resolved,
        "total": total,
        "rate": resolved / total,
        **dict(zip(("low", "high"), wilson(resolved, total), strict=True)),
        "medians": results.tasks[measures].astype(float).median().to_dict(),
        "rank": unless_no_data(peers.rank),
        "tally": unless_no_data(peers.tally),
        "unique_solves": unless_no_data(peers.unique_solves),
        "applicability": unless_no_data(lambda: failures.applicability(results)),
        "phases": unless_no_data(lambda: effort.phases(results)[["phase", "share"]]),
    }


def show_overall(report: Row) -> Part:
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


def show_by_repo(report: Row) -> Part:
    return Part("By repository", tables=c.rates(c.text("Repository", "repo"), report["by_repo"]))


def show_by_year(report: Row) -> Part:
    return Part("By year", tables=c.rates(c.text("Year", "year"), report["by_year"]))


def show_by_difficulty(report: Row) -> Part:
    first = c.text("Difficulty", "difficulty")
    return Part("By difficulty", tables=c.rates(first, report["by_difficulty"]))


def show_changes(report: Row) -> list[Part]:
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


def show_tracks(report: Row) -> Part:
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
