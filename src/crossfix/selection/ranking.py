"""The order of the candidates: a pure function of the matrix."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from itertools import groupby
from math import sqrt

import yaml
from pydantic import ValidationError

from crossfix.config.selection import Rule, SelectionConfig
from crossfix.core.errors import InputError
from crossfix.runs.matrix import USER, Matrix, MatrixSource, read_matrix
from crossfix.selection.votes import Row, Votes

PRESETS = ("default", "paper")
ABLATIONS = ("order", "shortest", "self_tests")
ROUNDING = 12
"""Digits of a score that count, so that the order of a sum cannot break a tie."""


@dataclass(frozen=True)
class Place:
    row: Row
    score: float
    tier: tuple[int, ...]
    """Counts before the score: `Votes.tier`, then whether it passes everything."""


def agreement_score(votes: Votes, passed: int, supporters: int) -> float:
    """CodeT's rule: the tests passed, times the root of how many candidates behave alike."""
    return round(votes.merit(passed) * sqrt(supporters), ROUNDING)


def support(votes: Votes) -> Counter[int]:
    """How many candidates, duplicates included, pass exactly each set of tests."""
    return Counter(row.passed & votes.all for row in votes.rows for _ in row.patch.names)


def _agreement(votes: Votes) -> list[float]:
    alike = support(votes)
    return [agreement_score(votes, row.passed, alike[row.passed & votes.all]) for row in votes.rows]


def _by_author(votes: Votes, row: Row) -> dict[str, float]:
    """The terms of the paper's equation 1."""
    bug, regression = votes.rates("bug", row.passed), votes.rates("regression", row.passed)
    return {
        author: votes.config.bug_weight * bug.get(author, 0)
        + votes.config.regression_weight * regression.get(author, 0)
        for author in bug | regression
        if author != USER
    }


def _weighted(votes: Votes) -> list[float]:
    runs = {candidate.name for candidate in votes.matrix.candidates}
    terms = [_by_author(votes, row) for row in votes.rows]
    return [sum(each.values()) / len(runs | each.keys()) for each in terms]


def _self_tests(votes: Votes) -> list[float]:
    return [
        max(_by_author(votes, row).get(name, 0) for name in row.patch.names) for row in votes.rows
    ]


def _order(votes: Votes) -> list[float]:
    position = {candidate.name: n for n, candidate in enumerate(votes.matrix.candidates)}
    return [1 / (1 + position[row.patch.name]) for row in votes.rows]


SCORERS: dict[Rule, Callable[[Votes], list[float]]] = {
    "agreement": _agreement,
    "weighted": _weighted,
    "self_tests": _self_tests,
    "shortest": lambda votes: [0] * len(votes.rows),
    "order": _order,
}


def ties(votes: Votes) -> list[list[Place]]:
    """The distinct patches in groups that tie, best first. In each, the winner comes first."""
    rule = votes.config.rule
    margin = votes.config.tie if rule in ("weighted", "self_tests") else 0
    places = [
        Place(
            row,
            round(score, ROUNDING),
            (
                *votes.tier(row.passed),
                rule == "agreement" and not votes.attained & ~row.passed,
            ),
        )
        for row, score in zip(votes.rows, SCORERS[rule](votes), strict=True)
    ]
    places.sort(key=lambda place: (place.tier, place.score), reverse=True)
    groups: list[list[Place]] = []
    for _, tier in groupby(places, key=lambda place: place.tier):
        best = None
        for place in tier:
            if best is None or round(best - place.score, ROUNDING) > margin:
                best = place.score
                groups.append([])
            groups[-1].append(place)
    in_order = {row.patch: position for position, row in enumerate(votes.rows)}
    for group in groups:
        group.sort(
            key=lambda place: (
                -(place.row.passed & votes.referee).bit_count(),
                in_order[place.row.patch],
            )
        )
    return groups


def twins_in_order(matrix: Matrix, row: Row) -> list[str]:
    """Of the candidates that made one patch, first the least in doubt, then the best tested."""
    if len(row.patch.names) == 1:
        return [row.patch.name]

    def doubt(name: str) -> tuple[bool, int, int]:
        kinds = {test.kind for test in matrix.tests if test.author == name and test.valid}
        examined = matrix.candidate(name).examination is not None
        return not examined, len(matrix.doubts(name, row.patch)), -len(kinds)

    return sorted(row.patch.names, key=doubt)


def preset_config(preset: str) -> SelectionConfig:
    """An ablation is the paper's preset with another rule."""
    name = preset.lower().replace("-", "_")
    if name in ABLATIONS:
        return preset_config("paper").model_copy(update={"rule": name})
    if name not in PRESETS:
        raise InputError(f"no preset {preset!r}: choose from {', '.join(PRESETS + ABLATIONS)}")
    text = (files("crossfix") / "presets" / "selection" / f"{name}.yaml").read_text()
    return SelectionConfig.model_validate(yaml.safe_load(text)["selection"])


def _reweighted(config: SelectionConfig, weights: tuple[float, float]) -> SelectionConfig:
    if config.rule not in ("weighted", "self_tests"):
        raise InputError(f"the rule {config.rule!r} has no weights: use the preset 'paper'")
    try:
        bug, regression = weights
        changed = {"bug_weight": bug, "regression_weight": regression}
        return SelectionConfig.model_validate(config.model_dump() | changed)
    except (ValidationError, ValueError, TypeError):
        raise InputError("weights are two numbers, neither negative: (bug, regression)") from None


def rank(
    matrix: MatrixSource,
    preset: str | SelectionConfig = "default",
    *,
    weights: tuple[float, float] | None = None,
) -> list[str]:
    """Candidates' names, best first, without the excluded. A test not run is not passed.

    `matrix` is a matrix.json: as a dictionary, as a file, or as its run's folder.
    `preset` is `default`, `paper`, or an ablation: `order`, `shortest` or `self_tests`.
    `weights` replaces the paper's (0.3, 0.7) for bug and regression tests.
    """
    config = preset_config(preset) if isinstance(preset, str) else preset
    if weights is not None:
        config = _reweighted(config, weights)
    votes = Votes(read_matrix(matrix), config)
    rows = [place.row for group in ties(votes) for place in group]
    return [name for row in rows for name in twins_in_order(votes.matrix, row)]
