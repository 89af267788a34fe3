"""Which parts a report has, in which order, and what is said of those that it lacks."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from crossfix.research.report import columns as c
from crossfix.research.report.document import Document, Headline, Part, ReportSection, Row
from crossfix.research.report.parts import candidates, effort, failures, peers, rates

Builder = Callable[[Row], Part | list[Part]]
OUTLINE: dict[tuple[str, str], list[tuple[str, str, Builder | None]]] = {
    ("change", "Did the change help?"): [("changes", "before and after", rates.changes)],
    ("rate", "Resolve rate"): [
        ("wilson", "", rates.overall),
        ("bootstrap", "bootstrap", None),
        ("by_repo", "", rates.by_repo),
        ("by_year", "by year", rates.by_year),
        ("by_difficulty", "", rates.by_difficulty),
    ],
    ("peers", "Peers"): [
        ("ranking", "rank", peers.ranking),
        ("comparisons", "paired tests", peers.comparisons),
        ("by_model_size", "model size", peers.by_model_size),
        ("unique_solves", "tasks that no peer resolved", peers.unique_solves),
        ("heat_map", "heat map", peers.heat_map),
    ],
    ("variation", "Where results vary"): [
        ("by_patch_size", "patch size", effort.by_patch_size),
        ("by_effort", "by effort", effort.by_effort),
        ("effort", "effort", effort.effort),
        ("correlations", "correlations", effort.correlations),
        ("phases", "phases", effort.phases),
        ("regression", "regression", effort.regression),
    ],
    ("failures", "Failures and audits"): [
        ("taxonomy", "taxonomy", failures.taxonomy),
        ("categories", "Multi-SWE-bench's categories", failures.categories),
        ("applicability", "applicability", failures.applicability),
        ("graph_audit", "graph audit", failures.graph_audit),
        ("conversation", "conversation audit", failures.conversation),
        ("programs", "commands", failures.programs),
        ("error_markers", "error markers", failures.error_markers),
    ],
    ("selection", "Selection and cost"): [
        ("oracle", "selector regret", candidates.oracle),
        ("by_candidate", "pass@1", candidates.by_candidate),
        ("pass_at_k", "pass@k", candidates.pass_at_k),
        ("ablations", "ablations", candidates.ablations),
        ("weight_sweep", "weight sweep", candidates.weight_sweep),
        ("diversity", "diversity", candidates.diversity),
        ("cost_curve", "cost curve", candidates.cost_curve),
    ],
    ("tracks", "Tracks"): [("tracks", "two tracks side by side", rates.tracks)],
}
"""By section: each part's key in the analysis, its name if it is left out, and its builder."""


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
        yield Headline(
            f"{c.points(change['difference'])} points",
            f"from {change['before']} to {change['after']}, p = {c.p_value(change['p'])}",
        )
    elif rank := report.get("rank"):
        yield Headline(f"{rank['rank']} of {rank['of']}", "by tasks resolved")
    if oracle := report.get("oracle"):
        yield Headline(c.percent(oracle["pass_at_1"]), "with one candidate")
        yield Headline(
            c.percent(oracle["oracle"] / report["total"]), f"with the best of {oracle['k']}"
        )
