"""The parts of a report, in order: `analyse` computes them as plain data, `compose` words them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crossfix.core.text import counted
from crossfix.research.report import ReportRequest
from crossfix.research.report import columns as c
from crossfix.research.report.document import Document, Headline, Part, ReportSection, Row
from crossfix.research.report.inference import clustered_interval, rates_by, wilson
from crossfix.research.report.results import Facts, NoData, Results
from crossfix.research.report.sections import candidates, effort, failures, peers, rates
from crossfix.research.report.sections.candidates import Replay
from crossfix.research.report.sections.peers import Peers
from crossfix.research.report.study import Study, load

FORMAT_VERSION = 1
Builder = Callable[[Row], Part | list[Part]]
OUTLINE: dict[tuple[str, str], list[tuple[str, str, Builder | None]]] = {
    ("change", "Did the change help?"): [("changes", "before and after", rates.show_changes)],
    ("rate", "Resolve rate"): [
        ("wilson", "", rates.show_overall),
        ("bootstrap", "bootstrap", None),
        ("by_repo", "", rates.show_by_repo),
        ("by_year", "by year", rates.show_by_year),
        ("by_difficulty", "", rates.show_by_difficulty),
    ],
    ("peers", "Peers"): [
        ("ranking", "rank", peers.show_ranking),
        ("comparisons", "paired tests", peers.show_comparisons),
        ("by_model_size", "model size", peers.show_by_model_size),
        ("unique_solves", "tasks that no peer resolved", peers.show_unique_solves),
        ("heat_map", "heat map", peers.show_heat_map),
    ],
    ("variation", "Where results vary"): [
        ("by_patch_size", "patch size", effort.show_by_patch_size),
        ("by_effort", "by effort", effort.show_by_effort),
        ("effort", "effort", effort.show_effort),
        ("correlations", "correlations", effort.show_correlations),
        ("phases", "phases", effort.show_phases),
        ("regression", "regression", effort.show_regression),
    ],
    ("failures", "Failures and audits"): [
        ("taxonomy", "taxonomy", failures.show_taxonomy),
        ("categories", "Multi-SWE-bench's categories", failures.show_categories),
        ("applicability", "applicability", failures.show_applicability),
        ("graph_audit", "graph audit", failures.show_graph_audit),
        ("conversation", "conversation audit", failures.show_conversation),
        ("programs", "commands", failures.show_programs),
        ("error_markers", "error markers", failures.show_error_markers),
    ],
    ("selection", "Selection and cost"): [
        ("oracle", "selector regret", candidates.show_oracle),
        ("by_candidate", "pass@1", candidates.show_by_candidate),
        ("pass_at_k", "pass@k", candidates.show_pass_at_k),
        ("ablations", "ablations", candidates.show_ablations),
        ("weight_sweep", "weight sweep", candidates.show_weight_sweep),
        ("diversity", "diversity", candidates.show_diversity),
        ("cost_curve", "cost curve", candidates.show_cost_curve),
    ],
    ("tracks", "Tracks"): [("tracks", "two tracks side by side", rates.show_tracks)],
}
"""By section: each part's key in the analysis, its name if it is left out, and its builder."""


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
        "changes": lambda: rates.changes(study),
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
        "graph_audit": lambda: failures.graph(subject),
        "conversation": lambda: failures.conversation(subject),
        "programs": lambda: failures.most_common(subject, "programs"),
        "error_markers": lambda: failures.most_common(subject, "markers"),
        "oracle": lambda: candidates.oracle(subject),
        "by_candidate": lambda: candidates.by_candidate(subject),
        "pass_at_k": lambda: candidates.pass_at_k(subject),
        "ablations": replay.ablations,
        "weight_sweep": replay.weight_sweep,
        "diversity": lambda: candidates.diversity(subject),
        "cost_curve": lambda: candidates.cost_curve(subject),
        "tracks": lambda: rates.tracks(study),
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


def compose(report: Row) -> Document:
    sections = [_section(report, *heading) for heading in OUTLINE]
    if not sections[0].parts:
        sections.append(sections.pop(0))
    return Document(report["name"], list(_headlines(report)), report["notes"], sections)


def _section(report: Row, anchor: str, title: str) -> ReportSection:
    section, lacking = ReportSection(anchor, title), dict[str, list[str]]()
    for key, name, build in OUTLINE[anchor, title]:
        if key in report["left_out"]:
            lacking.setdefault(report["left_out"][key], []).extend([name] if name else [])
        elif build:
            built = build(report)
            parts = built if isinstance(built, list) else [built]
            section.parts += [replace(part, key=key) for part in parts]
    section.left_out = [
        f"Left out ({', '.join(names)}): {why}." for why, names in lacking.items() if names
    ]
    return section


def _headlines(report: Row) -> Iterator[Headline]:
    yield Headline(
        c.percent(report["rate"]),
        f"resolved: {report['resolved']:,}/{report['total']:,}, "
        f"95% interval {c.span(*report['wilson'])}",
    )
    if len(changes := report.get("changes", [])) == 1:
        change = changes[0]
        difference = f"{c.points(change['difference'])} points"
        between = f"from {change['before']} to {change['after']}, p = {c.p_value(change['p'])}"
        if change["verdict"] == "unclear":
            yield Headline("No clear change", f"{between}: {difference} may be chance")
        else:
            yield Headline(difference, between)
    elif rank := report.get("rank"):
        yield Headline(f"{rank['rank']} of {rank['of']}", "by tasks resolved")
    if oracle := report.get("oracle"):
        yield Headline(c.percent(oracle["pass_at_1"]), "with one candidate")
        yield Headline(
            c.percent(oracle["oracle"] / report["total"]), f"with the best of {oracle['k']}"
        )
