"""The whole report as plain data: what `--json` prints, and what the pages are made from."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from crossfix.core.text import counted
from crossfix.research.stats import audit, candidates, changes, effort, failures
from crossfix.research.stats.inference import clustered_interval, rates_by, wilson
from crossfix.research.stats.peers import Peers
from crossfix.research.stats.request import ReportRequest
from crossfix.research.stats.results import Facts, NoData, Results
from crossfix.research.stats.selector import Replay
from crossfix.research.stats.study import Study, load

FORMAT_VERSION = 1


def analyse(request: ReportRequest) -> Facts:
    """A part without data is absent, and `left_out` has the reason under its key."""
    study = load(request)
    subject, peers = study.subject, Peers(study, study.subject)
    resolved, total = subject.tasks["resolved"].sum(), len(subject.tasks)
    report: Facts = {
        "format_version": FORMAT_VERSION,
        "system": subject.name,
        "name": study.about(subject.name)["name"],
        "sources": study.own_names,
        "resolved": resolved,
        "total": total,
        "rate": resolved / total,
        "wilson": list(wilson(resolved, total)),
        "comparisons": [],
    }
    left_out = {}
    for key, compute in _parts(study, peers).items():
        try:
            report[key] = compute()
        except NoData as reason:
            left_out[key] = str(reason)
    notes = [*study.notes, *_cautions(subject), *peers.cautions()]
    return dict(plain(report | {"notes": notes, "left_out": left_out}))


def _parts(study: Study, peers: Peers) -> dict[str, Callable[[], Any]]:
    subject, replay = study.subject, Replay(study.subject)
    by_repo = rates_by(subject.tasks, "repo").sort_values("total", ascending=False, kind="stable")
    return {
        "changes": lambda: changes.changes(study),
        "bootstrap": lambda: clustered_interval(by_repo),
        "by_repo": lambda: by_repo,
        "by_year": lambda: rates_by(subject.having("year", "dates").astype({"year": int}), "year"),
        "by_difficulty": lambda: rates_by(subject.having("difficulty", "levels"), "difficulty"),
        "comparisons": lambda: peers.comparisons,
        "tally": peers.tally,
        "rank": peers.rank,
        "ranking": lambda: peers.ranking,
        "by_model_size": peers.by_size,
        "unique_solves": peers.unique_solves,
        "heat_map": peers.heat_map,
        "by_patch_size": lambda: effort.by_patch_size(subject),
        "by_effort": lambda: effort.by_effort(subject),
        "effort": lambda: effort.summary(subject),
        "correlations": lambda: effort.correlations(subject),
        "phases": lambda: effort.phases(subject),
        "regression": lambda: effort.regression(subject, peers.consensus),
        "taxonomy": lambda: failures.taxonomy(subject),
        "categories": lambda: failures.categories(subject),
        "applicability": lambda: failures.applicability(subject),
        "graph_audit": lambda: audit.graph(subject),
        "conversation": lambda: audit.conversation(subject),
        "programs": lambda: audit.most_common(subject, "programs"),
        "error_markers": lambda: audit.most_common(subject, "markers"),
        "oracle": lambda: candidates.oracle(subject),
        "by_candidate": lambda: candidates.by_candidate(subject),
        "pass_at_k": lambda: candidates.pass_at_k(subject),
        "ablations": replay.ablations,
        "weight_sweep": replay.weight_sweep,
        "diversity": lambda: candidates.diversity(subject),
        "cost_curve": lambda: effort.cost_curve(subject),
        "tracks": lambda: changes.tracks(study),
    }


def _cautions(subject: Results) -> list[str]:
    known = subject.tasks.reindex(columns=["failure", "ungraded"])
    lost = {
        "task": known["failure"].eq("MISSING_ARTEFACT").sum(),
        "candidate": known["ungraded"].sum(),
    }
    return [
        f"Counted as unresolved, being unfinished or ungraded: {counted(int(count), what)}."
        for what, count in lost.items()
        if count
    ]


def plain(value: Any) -> Any:
    """JSON's own types. What is undefined or infinite becomes None."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [plain(each) for each in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value
