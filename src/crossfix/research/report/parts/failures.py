"""Why tasks failed, and the audits of trajectories."""

from crossfix.research.report import columns as c
from crossfix.research.report.document import Part, Row, Table

_MEANINGS = {
    "WRONG_FIX": "the bug's hidden tests still fail",
    "REGRESSION": "it breaks a test that passed",
    "PATCH_DID_NOT_APPLY": "the grader could not apply it",
    "EMPTY_PATCH": "the run made no patch",
    "MISSING_ARTEFACT": "no finished, graded run",
}
_COUNTS = (c.column("Tasks", "tasks"), c.share("Share of unresolved", "share"))


def taxonomy(report: Row) -> Part:
    meaning = c.text("Meaning", "failure", lambda kind: _MEANINGS.get(kind, ""))
    columns = [c.text("Kind", "failure"), *_COUNTS, meaning]
    return Part("Kinds of failure", tables=[Table(columns, report["taxonomy"])])


def categories(report: Row) -> Part:
    table = Table([c.text("Category", "category"), *_COUNTS], report["categories"])
    return Part("Multi-SWE-bench's categories", tables=[table])


def applicability(report: Row) -> Part:
    text = "{applied:,} of {patches:,} patches applied ({rate:.1%})."
    return Part("Patch applicability", text.format_map(report["applicability"]))


def graph_audit(report: Row) -> Part:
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


def conversation(report: Row) -> Part:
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


def programs(report: Row) -> Part:
    return _by_outcome("Commands", "Program", report["programs"])


def error_markers(report: Row) -> Part:
    return _by_outcome("Error markers in outputs", "Marker", report["error_markers"])
