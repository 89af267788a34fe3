"""Several candidates a task: what they reach, what the selector keeps, and what it costs."""

from crossfix.core.text import counted
from crossfix.research.report import columns as c
from crossfix.research.report.document import Part, Plot, Row, Series, Table

_RULES = {
    "order": "first candidate",
    "shortest": "shortest patch",
    "self_tests": "own tests only",
    "paper": "the paper's equation 1",
    "default": "agreement (the default)",
    "as_run": "as it was run",
}


def oracle(report: Row) -> Part:
    facts, total = report["oracle"], report["total"]
    counts = {
        "One candidate (pass@1)": facts["pass_at_1"] * total,
        "Selected": facts["selected"],
        f"Oracle (pass@{facts['k']})": facts["oracle"],
        "Every candidate resolves": facts["all_resolve"],
        "Some do": facts["some_resolve"],
        "None does": facts["none_resolves"],
    }
    rows = [{"what": what, "tasks": n, "share": n / total} for what, n in counts.items()]
    cautions = {
        f"With fewer than {facts['k']} candidates, as after an early stop, so that the oracle "
        "is a lower bound": facts["stopped_early"],
        "With no graded candidate, and counted as resolved by none": facts["ungraded"],
    }
    return Part(
        "Selector regret",
        f"Regret, the oracle minus the selector: {counted(facts['regret'], 'task')} "
        f"({100 * facts['regret'] / total:.1f} points). "
        f"A right patch lost in {counted(facts['missed'], 'task')}.",
        [Table([c.text("", "what"), c.column("Tasks", "tasks"), c.share("Share", "share")], rows)],
        small_print=" ".join(f"{why}: {counted(n, 'task')}." for why, n in cautions.items() if n),
    )


def by_candidate(report: Row) -> Part:
    first = c.text("Candidate", "candidate")
    uneven = "After early stops, later candidates ran only where the first ones disagreed."
    return Part(
        "Each candidate alone",
        tables=c.rates(first, report["by_candidate"]),
        small_print=uneven if report["oracle"]["stopped_early"] else "",
    )


def pass_at_k(report: Row) -> Part:
    rows = report["pass_at_k"]
    curve = Series("Oracle", [row["k"] for row in rows], [row["rate"] for row in rows])
    columns = [c.text("k", "k"), c.column("Expected tasks", "resolved"), c.RATES[1]]
    return Part(
        "Oracle pass@k",
        tables=[Table(columns, rows, limit=32)],
        plot=Plot("lines", "Candidates", "Resolved", [curve], ("Selected", report["rate"])),
    )


def ablations(report: Row) -> Part:
    facts = report["ablations"]
    small_print = (
        f"Replayed from the matrices of {counted(facts['replayed'], 'task')}; "
        "any others keep their outcome."
    )
    if facts["incomplete"]:
        small_print += (
            f" In {facts['incomplete']:,} of them some tests were never run on some patches, and "
            "count as failed, which pulls the rules that use tests towards the actual winner. "
            "Run with selection.lazy=false for a fair comparison."
        )
    tables = c.rates(c.text("Rule", "rule", _RULES.__getitem__), facts["rules"])
    return Part("Selector ablations", tables=tables, small_print=small_print)


def weight_sweep(report: Row) -> Part:
    columns = [
        c.text("Bug tests", "bug_weight"),
        c.text("Regression tests", "regression_weight"),
        c.column("Other winner", "changed"),
        *c.RATES,
    ]
    return Part("Weights in equation 1", tables=[Table(columns, report["weight_sweep"])])


def diversity(report: Row) -> Part:
    facts = report["diversity"]
    return Part(
        "Diversity",
        f"A task that has a patch has {facts['mean']:.2f} distinct ones on average.",
        c.rates(c.text("Distinct patches", "distinct_patches"), facts["rates"]),
    )


def cost_curve(report: Row) -> Part:
    facts = report["cost_curve"]
    points = facts["points"]
    curve = Series("", [0, *(p["calls"] for p in points)], [0, *(p["rate"] for p in points)])
    rows = [{"share": share, "calls": calls} for share, calls in facts["calls_for"].items()]
    columns = [c.text("Of resolved tasks", "share"), c.column("Model calls, at most", "calls")]
    return Part(
        "Cost and resolution",
        tables=[Table(columns, rows)],
        plot=Plot("steps", "Budget of model calls per task", "Resolved", [curve]),
    )
