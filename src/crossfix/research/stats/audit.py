"""Audits of a benchmark folder's trajectories."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal

import pandas as pd
from scipy import stats

from crossfix.research.stats.inference import corrected
from crossfix.research.stats.results import Facts, NoData, Results

MOST_COMMON = 15
_NO_TRAJECTORIES = "it takes the trajectories in a benchmark's folder"


def graph(results: Results) -> Facts:
    """Of every candidate, selected or not."""
    if not results.folder:
        raise NoData(_NO_TRAJECTORIES)
    from crossfix.research.benchmarks.folder import BenchmarkFolder
    from crossfix.research.stats.trajectory import walk

    endings, breaches, complete = Counter[str](), [], 0
    for task in results.tasks.index:
        run = BenchmarkFolder(results.folder).run(task)
        agent = run.read().config.get("agent") if run.record_file.exists() else None
        for candidate in run.candidates():
            if agent and candidate.log.exists():
                walked = walk(candidate.events(), agent)
                endings[walked.ending] += 1
                complete += walked.visited >= agent["phases"].keys()
                if walked.breach:
                    breaches.append(
                        {"task": task, "candidate": candidate.name, "breach": walked.breach}
                    )
    if not endings:
        raise NoData(_NO_TRAJECTORIES)
    return {
        "trajectories": endings.total(),
        "conforming": endings.total() - len(breaches),
        "visited_every_phase": complete,
        "endings": dict(endings.most_common()),
        "breaches": breaches,
    }


def _outcomes(results: Results) -> "pd.Series[bool]":
    resolved = results.tasks["resolved"]
    if (resolved := resolved[resolved.index.isin(results.trajectories)]).empty:
        raise NoData(_NO_TRAJECTORIES)
    return resolved


def conversation(results: Results) -> pd.DataFrame:
    """Mann-Whitney's test of each signal, resolved against unresolved, with Cliff's delta."""
    resolved = _outcomes(results)
    signals = pd.DataFrame(
        [results.trajectories[task].signals() for task in resolved.index], index=resolved.index
    )
    rows = []
    for signal, values in signals.items():
        won, lost = values[resolved], values[~resolved]
        row = {"signal": signal, "mean_resolved": won.mean(), "mean_unresolved": lost.mean()}
        if len(won) and len(lost) and values.nunique() > 1:
            test = stats.mannwhitneyu(won, lost)
            row |= {"delta": 2 * test.statistic / (len(won) * len(lost)) - 1, "p": test.pvalue}
        rows.append(row)
    columns = ["signal", "mean_resolved", "mean_unresolved", "delta", "p"]
    table = pd.DataFrame(rows).reindex(columns=columns)
    return table.assign(bh=corrected(table["p"], "fdr_bh"))


def most_common(results: Results, what: Literal["programs", "markers"]) -> pd.DataFrame:
    """Each with the share of resolved, and of unresolved, trajectories that it occurs in."""
    resolved = _outcomes(results)
    total, seen_in = Counter[str](), {True: Counter[str](), False: Counter[str]()}
    for task, outcome in zip(resolved.index, resolved.tolist(), strict=True):
        counts: Mapping[str, int] = getattr(results.trajectories[task], what)
        total.update(counts)
        seen_in[outcome].update(counts.keys())
    if not total:
        raise NoData("the trajectories hold none")
    names = sorted(total, key=lambda name: (-total[name], name))[:MOST_COMMON]
    table = pd.DataFrame({"name": names, "count": [total[name] for name in names]})
    return table.assign(
        share=table["count"] / total.total(),
        in_resolved=table["name"].map(seen_in[True]) / resolved.sum(),
        in_unresolved=table["name"].map(seen_in[False]) / (~resolved).sum(),
    )
