"""What several candidates a task could reach, and how much of that the selector got."""

import numpy as np
import pandas as pd
from scipy import stats

from crossfix.research.stats.inference import rates_by
from crossfix.research.stats.results import CANDIDATE, Facts, NoData, Results


def _grades(results: Results) -> pd.DataFrame:
    """A column for each candidate: 1, 0, or nothing where it did not run."""
    columns = {column: match[1] for column, match in results.matching(CANDIDATE).items()}
    if len(columns) < 2:
        raise NoData(
            "it takes several graded candidates a task (-k, then `crossfix grade --candidates`)"
            if results.folder
            else "the results hold no outcomes of several candidates (columns candidate_NAME)"
        )
    return results.tasks[list(columns)].rename(columns=columns).astype(float)


def oracle(results: Results) -> Facts:
    grades, selected = _grades(results), results.tasks["resolved"]
    ran, right = grades.count(axis=1), grades.sum(axis=1)
    attainable = right > 0
    return {
        "k": ran.max(),
        "stopped_early": ran.between(1, ran.max() - 1).sum(),
        "ungraded": (ran == 0).sum(),
        "pass_at_1": (right / ran).sum() / len(grades),
        "oracle": attainable.sum(),
        "selected": selected.sum(),
        "regret": attainable.sum() - selected.sum(),
        "missed": (attainable & ~selected).sum(),
        "all_resolve": (attainable & (right == ran)).sum(),
        "none_resolves": (~attainable).sum(),
        "some_resolve": (attainable & (right < ran)).sum(),
    }


def by_candidate(results: Results) -> pd.DataFrame:
    long = _grades(results).melt(var_name="candidate", value_name="resolved").dropna()
    return rates_by(long.astype({"resolved": int}), "candidate")


def pass_at_k(results: Results) -> pd.DataFrame:
    """The chance that k of a task's candidates, drawn without replacement, include a right one.
    A task that has fewer than k counts with all that it has."""
    grades = _grades(results)
    counts = pd.DataFrame({"ran": grades.count(axis=1), "right": grades.sum(axis=1).astype(int)})
    kinds = counts[counts["ran"] > 0].value_counts().reset_index(name="tasks")
    ran, right = kinds["ran"].to_numpy(), kinds["right"].to_numpy()
    k = np.arange(1, ran.max() + 1)
    chance = stats.hypergeom.sf(0, ran, right, np.minimum(k[:, None], ran))
    expected = chance @ kinds["tasks"].to_numpy()
    return pd.DataFrame({"k": k, "resolved": expected, "rate": expected / len(grades)})


def diversity(results: Results) -> Facts:
    tasks = results.having("distinct_patches", "counts of distinct patches")
    tasks = tasks[tasks["distinct_patches"] > 0].astype({"distinct_patches": int})
    if tasks.empty or (results.folder and tasks["distinct_patches"].max() < 2):
        raise NoData("no task has two different patches")
    return {"mean": tasks["distinct_patches"].mean(), "rates": rates_by(tasks, "distinct_patches")}
