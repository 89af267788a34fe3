"""Cross-testing: which candidate's patch wins, and why."""

from typing import TYPE_CHECKING, Any

from crossfix.runs.matrix import Matrix, MatrixCandidate, MatrixTest, read_matrix
from crossfix.runs.selection import Selection, Standing
from crossfix.selection.ranking import rank

if TYPE_CHECKING:
    from crossfix.selection.selector import agrees, select

__all__ = [
    "Matrix",
    "MatrixCandidate",
    "MatrixTest",
    "Selection",
    "Standing",
    "agrees",
    "rank",
    "read_matrix",
    "select",
]


def __getattr__(name: str) -> Any:
    """These two need the agent, which reports and `rank` should not have to import."""
    if name not in ("agrees", "select"):
        raise AttributeError(name)
    from crossfix.selection import selector

    return getattr(selector, name)
