"""Where resolution varies: with patch size, effort and phases."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import stats

from crossfix.core.text import counted
from crossfix.research.report import columns as c
from crossfix.research.report.document import Column, Part, Row, Table
from crossfix.research.report.inference import rates_by, with_rates
from crossfix.research.report.results import COVARIATE, EFFORT, PATCH, PHASE, Facts, NoData, Results

SIZES = {"0": 0, "1-4": 4, "5-10": 10, "11-25": 25, "26-50": 50, "51-100": 100, "101+": np.inf}
TASKS_PER_TERM = 10
_MEASURE = c.text("Measure", "measure", c.label)


def by_patch_size(results: Results) -> pd.DataFrame:
    results.having("patch_lines", "patch sizes")
    tasks = results.tasks
    # A task that failed without leaving a patch belongs to the size 0.
    lines = tasks["patch_lines"].mask(tasks["patch_lines"].isna() & _has_no_patch(results), 0)
    sizes = pd.cut(lines, [-1, *SIZES.values()], labels=list(SIZES))
    return rates_by(tasks.assign(lines=sizes), "lines")


def _has_no_patch(results: Results) -> "pd.Series[bool]":
    failure = results.tasks.reindex(columns=["failure"])["failure"]
    return failure.isin(["MISSING_ARTEFACT", "EMPTY_PATCH"])


def by_effort(results: Results) -> pd.DataFrame:
    tasks = results.having("calls", "counts of model calls")
    if tasks["calls"].nunique() < 2:
        raise NoData("every task took the same number of model calls")
    fifths = np.ceil(tasks["calls"].rank(method="max", pct=True) * 5)
    calls = tasks.groupby(fifths).agg(fewest_calls=("calls", "min"), most_calls=("calls", "max"))
    rates = rates_by(tasks.assign(fifth=fifths), "fifth").drop(columns="fifth")
    return calls.reset_index(drop=True).join(rates)


def _measures(results: Results) -> list[str]:
    if not (measures := [column for column in (*EFFORT, *PATCH) if results.has(column)]):
        raise NoData("the results hold no measure of effort or patch size (such as column calls)")
    return measures


def summary(results: Results) -> pd.DataFrame:
    rows = []
    for measure in _measures(results):
        values, resolved = results.tasks[measure].astype(float), results.tasks["resolved"]
        rows.append(
            {
                "measure": measure,
                "tasks": values.count(),
                "sum": values.sum(),
                "mean": values.mean(),
                "median": values.median(),
                "p95": values.quantile(0.95),
                "median_resolved": values[resolved].dropna().median(),
                "median_unresolved": values[~resolved].dropna().median(),
            }
        )
    return pd.DataFrame(rows)


def correlations(results: Results) -> pd.DataFrame:
    by_phase = [column for column, match in results.matching(PHASE).items() if match[2] != "done"]
    rows = []
    for measure in (*_measures(results), *by_phase):
        known = results.tasks[["resolved", measure]].dropna().astype(float)
        if len(known) > 2 and known.nunique().min() > 1:
            r, p = stats.pointbiserialr(known["resolved"], known[measure])
            rho, rho_p = stats.spearmanr(known["resolved"], known[measure])
            rows.append((measure, len(known), r, p, rho, rho_p))
    if not rows:
        raise NoData("it takes three tasks that differ in outcome and in some measure")
    return pd.DataFrame(rows, columns=["measure", "tasks", "r", "p", "rho", "rho_p"])


def phases(results: Results) -> pd.DataFrame:
    columns = {
        match[1]: name for name, match in results.matching(PHASE).items() if match[2] == "turns"
    }
    turns = results.tasks[list(columns.values())].dropna(how="all").fillna(0)
    if not turns.to_numpy().any():
        raise NoData("the results hold no turns by phase (columns phase_NAME_turns)")
    tasks = results.tasks.loc[turns.index]
    rows = []
    for phase, column in columns.items():
        exits = tasks.reindex(columns=[f"phase_{phase}_done", f"phase_{phase}_giveups"])
        done, giveups = exits.iloc[:, 0], exits.iloc[:, 1]
        rows.append(
            {
                "phase": phase,
                "share": turns[column].sum() / turns.to_numpy().sum(),
                "mean_turns": turns[column].mean(),
                "mean_turns_resolved": turns.loc[tasks["resolved"], column].mean(),
                "mean_turns_unresolved": turns.loc[~tasks["resolved"], column].mean(),
                "done": done.sum(min_count=1),
                "giveups": giveups.sum(min_count=1),
                "gave_up": (giveups > 0).sum() if giveups.notna().any() else np.nan,
                "total": len(tasks),
            }
        )
    return with_rates(pd.DataFrame(rows), "gave_up")


def regression(results: Results, consensus: Callable[[], "pd.Series[float]"]) -> Facts:
    """Logistic, on standardised predictors, with errors clustered by repository."""
    tasks = results.tasks
    logged = [column for column in ("calls", "patch_lines", "seconds") if results.has(column)]
    given = {match[1]: tasks[column] for column, match in results.matching(COVARIATE).items()}
    terms = {f"log_{column}": np.log1p(tasks[column].astype(float)) for column in logged} | given
    if not terms:
        raise NoData("the results hold no predictor (calls, patch_lines, seconds, covariate_NAME)")
    if not given and (easiness := consensus()).notna().all():
        terms["peer_consensus"] = easiness
    x = pd.DataFrame(terms).astype(float).dropna()
    x = x.loc[:, x.nunique() > 1]
    if x.columns.empty:
        raise NoData("no predictor varies between tasks")
    x = (x - x.mean()) / x.std(ddof=0)
    x.insert(0, "intercept", 1.0, allow_duplicates=True)
    known = tasks.loc[x.index]
    _check_estimable(x, known)
    return {"tasks": len(x), "clusters": known["repo"].nunique(), "terms": _fit(x, known)}


def _check_estimable(x: pd.DataFrame, tasks: pd.DataFrame) -> None:
    if tasks["resolved"].nunique() < 2:
        raise NoData("every task has the same outcome")
    if tasks["repo"].nunique() < 2:
        raise NoData("errors cannot be clustered when all tasks are from one repository")
    if len(x) < (needed := TASKS_PER_TERM * x.shape[1]):
        raise NoData(f"its {x.shape[1]} terms need {needed} tasks, and there are {len(x)}")
    if np.linalg.matrix_rank(x.to_numpy()) < x.shape[1]:
        raise NoData("some predictors are copies or sums of others")


def _fit(x: pd.DataFrame, tasks: pd.DataFrame) -> pd.DataFrame:
    from statsmodels.discrete.discrete_model import Logit

    clusters = {"groups": pd.factorize(tasks["repo"])[0]}
    no_estimate = NoData("the predictors separate the outcomes, so no estimate exists")
    with warnings.catch_warnings(action="ignore"):
        try:
            fit = Logit(tasks["resolved"].astype(float), x).fit(
                disp=False, cov_type="cluster", cov_kwds=clusters
            )
        except np.linalg.LinAlgError:
            raise no_estimate from None
        # With separation, Newton's steps may stall at a huge value that looks converged.
        if not fit.mle_retvals["converged"] or not fit.params.abs().max() < 25:
            raise no_estimate
        if not (fit.bse > 1e-8).all():
            raise NoData("the repositories are too alike to estimate clustered errors from")
    low, high = fit.conf_int().to_numpy().T
    return pd.DataFrame(
        {
            "term": x.columns,
            "coefficient": fit.params,
            "odds_ratio": np.exp(fit.params),
            "error": fit.bse,
            "p": fit.pvalues,
            "low": low,
            "high": high,
        }
    )


def show_by_patch_size(report: Row) -> Part:
    first = c.text("Lines changed", "lines")
    return Part("By patch size", tables=c.rates(first, report["by_patch_size"]))


def show_by_effort(report: Row) -> Part:
    calls = Column(
        "Model calls",
        lambda row: c.span(row["fewest_calls"], row["most_calls"], c.quantity),
        numeric=False,
    )
    return Part("By effort, in fifths", tables=c.rates(calls, report["by_effort"]))


def show_effort(report: Row) -> Part:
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


def show_correlations(report: Row) -> Part:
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


def show_phases(report: Row) -> Part:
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


def show_regression(report: Row) -> Part:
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
