"""What other selection rules would have resolved, replayed from the stored matrices."""

from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from crossfix.research.stats.inference import with_rates
from crossfix.research.stats.results import Facts, NoData, Results

if TYPE_CHECKING:
    from crossfix.selection import Matrix

RULES = ("order", "shortest", "self_tests", "paper", "default")
BUG_WEIGHTS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9)


class Replay:
    def __init__(self, results: Results) -> None:
        self._results = results

    @cached_property
    def _matrices(self) -> dict[str, "Matrix"]:
        """Of the tasks whose every patch was graded."""
        results = self._results
        if not results.folder:
            raise NoData("it takes the test matrices in a benchmark's folder")
        from crossfix.research.benchmarks.folder import BenchmarkFolder
        from crossfix.selection import read_matrix

        matrices = {}
        for task in results.tasks.index:
            if (file := BenchmarkFolder(results.folder).run(task).matrix).exists():
                matrix = read_matrix(file)
                names = [name for patch in matrix.patches() for name in patch.names]
                if names and all(self._grade(task, name) is not None for name in names):
                    matrices[task] = matrix
        if not any(len(matrix.candidates) > 1 for matrix in matrices.values()):
            raise NoData("it takes several candidates a task, and `crossfix grade --candidates`")
        return matrices

    def _grade(self, task: str, candidate: str) -> bool | None:
        column = self._results.tasks.get(f"candidate_{candidate}")
        return None if column is None or pd.isna(column[task]) else bool(column[task])

    def _winners(self, rule: str, weights: tuple[float, float] | None = None) -> dict[str, str]:
        matrices = self._matrices
        from crossfix.selection.ranking import preset_config, rank

        config = preset_config(rule)
        return {task: rank(each, config, weights=weights)[0] for task, each in matrices.items()}

    def _score(self, winners: dict[str, str]) -> Facts:
        """A task that cannot be replayed keeps the outcome that it had."""
        resolved = self._results.tasks["resolved"]
        kept = resolved[~resolved.index.isin(winners)].sum()
        replayed = sum(bool(self._grade(task, winner)) for task, winner in winners.items())
        return {"resolved": kept + replayed, "total": len(resolved)}

    def ablations(self) -> Facts:
        rows = [{"rule": rule, **self._score(self._winners(rule))} for rule in RULES]
        rows.append({"rule": "as_run", **self._score({})})
        return {
            "replayed": len(self._matrices),
            "incomplete": sum(map(_has_gaps, self._matrices.values())),
            "rules": with_rates(pd.DataFrame(rows)),
        }

    def weight_sweep(self) -> pd.DataFrame:
        usual, rows = self._winners("paper"), []
        for bug in BUG_WEIGHTS:
            weights = (bug, round(1 - bug, 1))
            winners = self._winners("paper", weights)
            rows.append(
                {
                    "bug_weight": weights[0],
                    "regression_weight": weights[1],
                    "changed": sum(winners[task] != usual[task] for task in usual),
                    **self._score(winners),
                }
            )
        return with_rates(pd.DataFrame(rows))


def _has_gaps(matrix: "Matrix") -> bool:
    """Whether a lazy selection left a valid test unrun on a patch that had rivals."""
    patches = matrix.patches()
    valid = [test for test in matrix.tests if test.problem is None]
    return len(patches) > 1 and any(
        patch.tested_as(test) is None for patch in patches for test in valid
    )
