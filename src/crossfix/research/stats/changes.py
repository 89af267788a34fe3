"""Our own results side by side: before and after a change, or on different tracks."""

from itertools import combinations

import pandas as pd

from crossfix.research.stats import effort, failures
from crossfix.research.stats.inference import ALPHA, paired_tests, wilson
from crossfix.research.stats.peers import Peers
from crossfix.research.stats.results import EFFORT, Facts, NoData, Results, unless_no_data
from crossfix.research.stats.study import Study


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
