"""Why tasks were not resolved."""

import pandas as pd

from crossfix.research.stats.results import FAILURES, Facts, NoData, Results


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
