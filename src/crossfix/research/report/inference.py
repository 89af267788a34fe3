"""Intervals and tests, all from scipy and statsmodels, at the 95% level."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

from crossfix.research.report.results import NoData

ALPHA = 0.05
SEED = 20260427
RESAMPLES, FEWEST_RESAMPLES, MOST_DRAWS = 10_000, 1_000, 5_000_000


def wilson(count: Any, total: Any) -> tuple[Any, Any]:
    low, high = proportion_confint(count, total, ALPHA, method="wilson")
    # Rounding can leave a bound a hair inside a rate of exactly 0 or 1.
    return np.minimum(low, count / total), np.maximum(high, count / total)


def with_rates(table: pd.DataFrame, count: str = "resolved") -> pd.DataFrame:
    low, high = wilson(table[count], table["total"])
    return table.assign(rate=table[count] / table["total"], low=low, high=high)


def rates_by(tasks: pd.DataFrame, column: str) -> pd.DataFrame:
    groups = tasks.groupby(column, observed=True)["resolved"]
    return with_rates(groups.agg(resolved="sum", total="size").reset_index())


def clustered_interval(clusters: pd.DataFrame) -> list[float]:
    """The percentile bootstrap of the overall rate, drawing clusters and then tasks in each."""
    if len(clusters) < 2:
        raise NoData("all tasks are from one repository")
    if clusters["resolved"].sum() in (0, clusters["total"].sum()):
        raise NoData("every task has the same outcome, so resampling shows no spread")
    rng = np.random.default_rng(SEED)

    def rate(resolved: NDArray[Any], total: NDArray[Any], axis: int) -> Any:
        # Drawing a cluster's tasks with replacement is one binomial draw.
        return rng.binomial(total, resolved / total).sum(axis) / total.sum(axis)

    interval = stats.bootstrap(
        (clusters["resolved"].to_numpy(), clusters["total"].to_numpy()),
        rate,
        paired=True,
        vectorized=True,
        method="percentile",
        n_resamples=max(FEWEST_RESAMPLES, min(RESAMPLES, MOST_DRAWS // len(clusters))),
        batch=1 + 1_000_000 // len(clusters),
        rng=rng,
    ).confidence_interval
    return [float(interval.low), float(interval.high)]


def corrected(p: "pd.Series[float]", method: str) -> "pd.Series[float]":
    """A test that could not be made is no member of the family."""
    made = p.dropna()
    adjusted = multipletests(made, method=method)[1] if len(made) else []
    return pd.Series(adjusted, index=made.index, dtype=float).reindex(p.index)


def paired_tests(pairs: pd.DataFrame) -> pd.DataFrame:
    """For each row of `tasks`, `gained` and `lost`, as one family of tests."""
    paired = pairs[pairs["tasks"] > 0]
    tasks, gained, lost = paired["tasks"], paired["gained"], paired["lost"]
    discordant = gained + lost
    p = [mcnemar([[0, b], [c, 0]], exact=True).pvalue for b, c in zip(gained, lost, strict=True)]
    share = proportion_confint(gained, discordant.clip(lower=1), ALPHA, method="beta")
    odds = [(bound / (1 - bound)).where(discordant > 0) for bound in share]
    bounds = [_difference_interval(*counts) for counts in zip(tasks, gained, lost, strict=True)]
    tested = pd.DataFrame(bounds, index=paired.index, columns=["low", "high"], dtype=float).assign(
        difference=(gained - lost) / tasks,
        p=p,
        odds_ratio=gained / lost,
        odds_ratio_low=odds[0],
        odds_ratio_high=odds[1],
    )
    tested = tested.assign(holm=corrected(tested["p"], "holm"), bh=corrected(tested["p"], "fdr_bh"))
    order = ["difference", "low", "high", "p", "holm", "bh"]
    return pairs.join(tested[order]).join(tested.drop(columns=order))


def _difference_interval(tasks: int, gained: int, lost: int) -> list[float]:
    """Bonett and Price add one task to each discordant cell, so that the interval keeps its
    coverage, and some width, when few tasks flip or none."""
    differences = DescrStatsW([1, -1, 0], weights=[gained + 1, lost + 1, tasks - gained - lost])
    return [float(bound) for bound in np.clip(differences.zconfint_mean(ALPHA), -1, 1)]
