"""Why tasks were not resolved: kinds of failure, and audits of the trajectories."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal

import pandas as pd
from scipy import stats

from crossfix.research.report import columns as c
from crossfix.research.report.document import Part, Row, Table
from crossfix.research.report.inference import corrected
from crossfix.research.report.results import FAILURES, Facts, NoData, Results

MOST_COMMON = 15
_NO_TRAJECTORIES = "it takes the trajectories in a benchmark's folder"
_MEANINGS = {
    "WRONG_FIX": "the bug's hidden tests still fail",
    "REGRESSION": "it breaks a test that passed",
    "PATCH_DID_NOT_APPLY": "the grader could not apply it",
    "EMPTY_PATCH": "the run made no patch",
    "MISSING_ARTEFACT": "no finished, graded run",
}
_COUNTS = (c.column("Tasks", "tasks"), c.share("Share of unresolved", "share"))


def _unresolved_by(
    results: Results, column: str, what: str, always: tuple[str, ...]
) -> pd.DataFrame:
    unresolved = results.tasks[~results.tasks["resolved"]]
    if unresolved.empty:
        raise NoData("every task was resolved")
    results.having(column, what)
    counts = unresolved[column].fillna("unknown").value_counts().sort_index()
    counts = counts.reindex([*always, *counts.index.difference(list(always))], fill_value=0)
    table = counts.sort_values(ascending=False, kind="stable").rename_axis(column)
    return table.reset_index(name="tasks").assign(share=table.to_numpy() / len(unresolved))


def taxonomy(results: Results) -> pd.DataFrame:
    return _unresolved_by(results, "failure", "kinds of failure", FAILURES)


def categories(results: Results) -> pd.DataFrame:
    return _unresolved_by(results, "category", "verdicts of Multi-SWE-bench's harness", ())


def applicability(results: Results) -> Facts:
    applied = results.having("applied", "record of which patches applied")["applied"]
    return {"applied": int(applied.sum()), "patches": len(applied), "rate": applied.mean()}


def graph(results: Results) -> Facts:
    """Of every candidate, selected or not."""
    if not results.folder:
        raise NoData(_NO_TRAJECTORIES)
    from crossfix.research.benchmarks.folder import BenchmarkFolder
    from crossfix.research.report.folders import walk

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


def show_taxonomy(report: Row) -> Part:
    meaning = c.text("Meaning", "failure", lambda kind: _MEANINGS.get(kind, ""))
    columns = [c.text("Kind", "failure"), *_COUNTS, meaning]
    return Part("Kinds of failure", tables=[Table(columns, report["taxonomy"])])


def show_categories(report: Row) -> Part:
    table = Table([c.text("Category", "category"), *_COUNTS], report["categories"])
    return Part("Multi-SWE-bench's categories", tables=[table])


def show_applicability(report: Row) -> Part:
    text = "{applied:,} of {patches:,} patches applied ({rate:.1%})."
    return Part("Patch applicability", text.format_map(report["applicability"]))


def show_graph_audit(report: Row) -> Part:
    audit = report["graph_audit"]
    endings = ", ".join(
        f"{c.label(ending)} {count:,}" for ending, count in audit["endings"].items()
    )
    columns = [c.text("Task", "task"), c.text("Candidate", "candidate"), c.text("Breach", "breach")]
    return Part(
        "Graph audit",
        f"Trajectories that follow their configured graph: {audit['conforming']:,} of "
        f"{audit['trajectories']:,}. That visit every phase: {audit['visited_every_phase']:,}. "
        f"Endings: {endings}.",
        [Table(columns, audit["breaches"])] if audit["breaches"] else [],
    )


def show_conversation(report: Row) -> Part:
    columns = [
        c.text("Signal", "signal", c.label),
        c.column("Mean if resolved", "mean_resolved"),
        c.column("if not", "mean_unresolved"),
        c.column("Cliff's delta", "delta", "{:+.2f}".format),
        c.column("p", "p", c.p_value),
        c.column("BH", "bh", c.p_value),
    ]
    return Part(
        "Conversation audit",
        tables=[Table(columns, report["conversation"])],
        small_print="Of each task's selected candidate; Mann and Whitney's test. The rationale "
        "is all that a reply holds besides its command, reasoning included.",
    )


def _by_outcome(title: str, first: str, rows: list[Row]) -> Part:
    columns = [
        c.text(first, "name"),
        c.column("Times", "count"),
        c.share("Share", "share"),
        c.column("Seen in resolved", "in_resolved", c.percent),
        c.column("in unresolved", "in_unresolved", c.percent),
    ]
    return Part(title, tables=[Table(columns, rows)])


def show_programs(report: Row) -> Part:
    return _by_outcome("Commands", "Program", report["programs"])


def show_error_markers(report: Row) -> Part:
    return _by_outcome("Error markers in outputs", "Marker", report["error_markers"])
