"""Reads everything that a request names, and settles who is compared with whom."""

import difflib
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from crossfix.core.errors import InputError
from crossfix.research.report import ReportRequest, Source, tables
from crossfix.research.report.results import Results
from crossfix.research.report.sheet import fold, respelled

OUTCOME = [*tables.KEY, "resolved"]
_BILLIONS = re.compile(r"(?<![\w.])(\d+(?:\.\d+)?)B(?![a-z])", re.IGNORECASE)


@dataclass
class Study:
    subject: Results
    own: list[Results]
    """One for each source, in their order; the subject is among them."""
    outcomes: pd.DataFrame
    """The columns OUTCOME, of every system."""
    described: dict[str, dict[str, Any]] = field(default_factory=dict)
    shortlist: set[str] | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def own_names(self) -> list[str]:
        return [results.name for results in self.own]

    def about(self, system: str) -> dict[str, Any]:
        known = self.described.get(system, {})
        name = known.get("name", system)
        sizes = _BILLIONS.findall(f"{name} {known.get('family', '')} {system}".replace("_", " "))
        return {
            "system": system,
            "name": name,
            "open_weights": known.get("open_weights"),
            "size": known.get("size", max(map(float, sizes), default=None)),  # Its largest model.
        }


def load(request: ReportRequest) -> Study:
    notes = list(request.notes)
    sources = [_read_source(source, request, notes) for source in request.sources]
    own = [results for results, _ in sources]
    _tell_apart(own, request)
    others = pd.concat([rows for _, rows in sources])
    subject = _choose(request.system, own, others)
    for path in request.columns:
        tables.add_columns(subject, path, notes)
    ours = [each.tasks.assign(system=each.name).reset_index()[OUTCOME] for each in own]
    study = Study(subject, own, pd.concat([*ours, others], ignore_index=True), notes=notes)
    if len(own) > 1 or request.sources[0].name:
        _merge(study, others[:0], "the sources")
    for path in request.peers:
        _add_peers(study, path)
    _describe(study, request)
    return study


def _read_source(
    source: Source, request: ReportRequest, notes: list[str]
) -> tuple[Results, pd.DataFrame]:
    """Its own system, and the outcomes of any others in it."""
    path, alone = source.path, len(request.sources) == 1
    unnamed = source.name or (request.system if alone else None)
    if path.is_dir():
        from crossfix.research.report.folders import read_folder

        results = read_folder(path, unnamed or (None if alone else path.resolve().name))
        others = results.tasks.assign(system="").reset_index()[OUTCOME][:0]
    else:
        rows = tables.read_outcomes(path, unnamed or path.stem, notes)
        systems = rows["system"].unique().tolist()
        asked = fold(request.system or "")
        system = next((each for each in systems if fold(each) == asked), systems[0])
        is_own = rows["system"] == system
        tasks = rows[is_own].drop(columns="system").set_index("instance_id")
        results, others = Results(source.name or system, tasks), rows.loc[~is_own, OUTCOME]
    if request.exclude:
        from crossfix.research.benchmarks.datasets import Subset

        kept = Subset(exclude=list(request.exclude)).take(results.tasks.index.tolist())
        results.tasks = results.tasks.loc[kept]
    return results, others


def _tell_apart(own: list[Results], request: ReportRequest) -> None:
    """Sources that would have one name, such as a/results and b/results, go by their paths."""
    uses = Counter(results.name for results in own)
    for results, source in zip(own, request.sources, strict=True):
        if uses[results.name] > 1:
            results.name = source.name or str(source.path)
    name, times = Counter(results.name for results in own).most_common(1)[0]
    if times > 1:
        raise InputError(f"two sources are both called {name}: give each as NAME=PATH")


def _choose(system: str | None, own: list[Results], others: pd.DataFrame) -> Results:
    by_name = {results.name: results for results in own}
    if system is None:
        return own[-1]
    if matching := [each for each in own if fold(each.name) == fold(system)]:
        return by_name.get(system, matching[0])
    known = [*by_name, *others["system"].unique()]
    nearest = difflib.get_close_matches(system, known, n=8, cutoff=0)
    more = ", ..." if len(known) > len(nearest) else ""
    raise InputError(f"there is no system {system!r}; there are: {', '.join(nearest)}{more}")


def _add_peers(study: Study, path: Path) -> None:
    if path.is_dir() or path.suffix.lower() == ".json":
        rows, listing = _read_leaderboard(study, path)
    else:
        rows, only_resolved = tables.read_peer_table(path)
        listing = rows["system"].unique().tolist() if only_resolved else []
    known = pd.concat([each.tasks["repo"] for each in study.own]).index
    rows = rows.assign(instance_id=respelled(pd.Index(rows["instance_id"]), known))
    if listing:
        rows = pd.concat(
            [rows[~rows["system"].isin(listing)], _fill_in(study, path, rows, listing)]
        )
    _merge(study, rows, str(path))


def _read_leaderboard(study: Study, path: Path) -> tuple[pd.DataFrame, list[str]]:
    """Also the systems that list only what they resolved."""
    from crossfix.research.report.leaderboard import read_submissions

    submissions = read_submissions(path)
    study.described |= {each.system: each.about for each in submissions}
    rows = [
        (each.system, task, task in each.resolved)
        for each in submissions
        for task in sorted(each.attempted | each.resolved)
    ]
    table = pd.DataFrame(rows, columns=OUTCOME).astype(study.outcomes.dtypes)
    return table, [each.system for each in submissions if not each.attempted]


def _fill_in(study: Study, path: Path, rows: pd.DataFrame, listing: list[str]) -> pd.DataFrame:
    """Outcomes for systems that list only what they resolved. They are taken to have attempted
    all tasks of each of our sources that any of them names a task of."""
    solved = pd.MultiIndex.from_frame(rows.loc[rows["system"].isin(listing), tables.KEY])
    named = solved.get_level_values("instance_id")
    tracks = [each.tasks.index for each in study.own if each.tasks.index.isin(named).any()]
    if tracks:
        study.notes.append(
            f"{path.name} lists only what was resolved: every other task counts as failed."
        )
    tasks = sorted(set().union(*tracks) or set(named))
    grid = pd.MultiIndex.from_product([listing, tasks], names=tables.KEY)
    return grid.to_frame(index=False).assign(resolved=grid.isin(solved))


def _merge(study: Study, rows: pd.DataFrame, where: str) -> None:
    """A system may be in several files, as ours may be on a leaderboard, if they agree."""
    study.outcomes = pd.concat([study.outcomes, rows], ignore_index=True).drop_duplicates()
    if not (clashes := study.outcomes[study.outcomes.duplicated(tables.KEY)]).empty:
        system, task = clashes.iloc[0][tables.KEY]
        raise InputError(
            f"{system} has two different outcomes for {task} (see {where}); "
            "if these are two systems, give yours another name as NAME=PATH"
        )


def _describe(study: Study, request: ReportRequest) -> None:
    shortlist = [request.shortlist] if request.shortlist else []
    for system, known in tables.read_descriptions([*request.about, *shortlist]).items():
        study.described.setdefault(system, {}).update(known)
    if shortlist:
        study.shortlist = set(tables.read_descriptions(shortlist))
        if unknown := sorted(study.shortlist - set(study.outcomes["system"].unique())):
            raise InputError(f"{shortlist[0]} lists {unknown[0]}, of which there are no results")
