"""Where resolution varies."""

from crossfix.core.text import counted
from crossfix.research.report import columns as c
from crossfix.research.report.document import Column, Part, Row, Table

_MEASURE = c.text("Measure", "measure", c.label)


def by_patch_size(report: Row) -> Part:
    first = c.text("Lines changed", "lines")
    return Part("By patch size", tables=c.rates(first, report["by_patch_size"]))


def by_effort(report: Row) -> Part:
    calls = Column(
        "Model calls",
        lambda row: c.span(row["fewest_calls"], row["most_calls"], c.quantity),
        numeric=False,
    )
    return Part("By effort, in fifths", tables=c.rates(calls, report["by_effort"]))


def effort(report: Row) -> Part:
    columns = [
        _MEASURE,
        c.column("Median", "median"),
        c.column("if resolved", "median_resolved"),
        c.column("if not", "median_unresolved"),
        c.column("Mean", "mean"),
        c.column("95th percentile", "p95"),
        c.column("All tasks", "sum"),
    ]
    return Part("Effort and patch size per task", tables=[Table(columns, report["effort"])])


def correlations(report: Row) -> Part:
    columns = [
        _MEASURE,
        c.column("Point-biserial r", "r", c.decimal),
        c.column("p", "p", c.p_value),
        c.column("Spearman's rho", "rho", c.decimal),
        c.column("p", "rho_p", c.p_value),
    ]
    return Part(
        "Correlation with being resolved",
        tables=[Table(columns, sorted(report["correlations"], key=lambda row: -abs(row["r"])))],
        small_print="Hard tasks both cost more and fail more, so these show no cause. "
        "The p values are not corrected.",
    )


def phases(report: Row) -> Part:
    columns = [
        c.text("Phase", "phase"),
        c.share("Share of turns", "share"),
        c.column("Mean if resolved", "mean_turns_resolved"),
        c.column("if not", "mean_turns_unresolved"),
        c.column("Done", "done"),
        c.column("Give-ups", "giveups"),
        c.column("Tasks with a give-up", "rate", c.percent),
        c.RATES[2],
    ]
    return Part("Phases", tables=[Table(columns, report["phases"])])


def regression(report: Row) -> Part:
    fit = report["regression"]
    columns = [
        c.text("Term", "term", c.label),
        c.column("Coefficient", "coefficient", c.decimal),
        c.signed_interval(fit["terms"], "coefficient", "{:.2f}".format),
        c.column("Standard error", "error", c.decimal),
        c.column("Odds ratio", "odds_ratio", "{:.2f}".format),
        c.column("p", "p", c.p_value),
    ]
    return Part(
        "Logistic regression",
        tables=[Table(columns, fit["terms"])],
        small_print=f"On {counted(fit['tasks'], 'task')}, for one standard deviation of each "
        f"predictor. Errors are clustered over {fit['clusters']} repositories; "
        "with few, they tend to be too small.",
    )
