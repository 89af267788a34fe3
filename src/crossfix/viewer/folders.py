"""The folders that `view` and `export` work on, which may have come from anyone."""

from pathlib import Path
from typing import Any

from crossfix.core.errors import InputError
from crossfix.core.files import read_beneath
from crossfix.research.benchmarks.folder import BenchmarkFolder
from crossfix.runs.folder import CandidateFolder, RunFolder, RunRecord


def open_folder(path: Path) -> RunFolder | BenchmarkFolder:
    if RunFolder(path).record_file.is_file():
        return RunFolder(path)
    if BenchmarkFolder(path).manifest_file.is_file():
        return BenchmarkFolder(path)
    raise InputError(f"{path} is neither a run's folder nor a benchmark's")


def runs_of(benchmark: BenchmarkFolder) -> dict[str, RunFolder]:
    """By task, those that have begun."""
    names = [name for name in benchmark.manifest().tasks if "/" not in name and name != ".."]
    runs = {name: benchmark.run(name) for name in names}
    return {name: run for name, run in runs.items() if run.record_file.is_file()}


def is_within(run: RunFolder, path: Path) -> bool:
    return path.resolve().is_relative_to(run.path.resolve())


def authors_of(run: RunFolder) -> dict[str, CandidateFolder]:
    """The candidates, then the referee's hearings. One that links out of the run is left out."""
    authors = {folder.name: folder for folder in run.candidates()}
    for number, folder in enumerate(run.hearings(), 1):
        authors["referee" if number == 1 else f"referee-{number}"] = folder
    return {
        name: folder
        for name, folder in authors.items()
        if is_within(run, folder.log)
        and is_within(run, folder.share)
        and (folder.log.is_file() or not folder.log.exists())
    }


def text_of(run: RunFolder, path: Path) -> str | None:
    """A regular file of the run, reached through no link."""
    if ".." in path.parts[len(run.path.parts) :] or not path.is_relative_to(run.path):
        return None
    data = read_beneath(run.path, str(path.relative_to(run.path)))
    return None if data is None else data.decode(errors="replace")


def outcome_of(run: RunFolder, record: RunRecord, candidate: CandidateFolder) -> dict[str, Any]:
    """What both formats say beside the conversation. Settings may hold secrets, and stay out."""
    return {
        "candidate": candidate.name,
        "winner": candidate.name == record.winner,
        "run_status": record.status,
        "preset": record.config.get("preset"),
        "patch": text_of(run, candidate.patch) or "",
        "tests_diff": text_of(run, candidate.tests_diff) or "",
    }


def destination(out: Path, source: Path, *, is_file: bool) -> Path:
    """`out`, with the folder above it made. It is never one of the records that are being read."""
    target = out.expanduser().resolve()
    if out.exists() and not (target.is_file() if is_file else target.is_dir()):
        raise InputError(f"--out {out} must be a {'file' if is_file else 'folder'}, and is not")
    if target.name in _record_names() and target.is_relative_to(source):
        raise InputError(f"--out {out} would replace one of the folder's own records")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder for --out {out}: {error.strerror}") from None
    return target


def _record_names() -> set[str]:
    """Of all that the layouts name."""
    layouts = (RunFolder(Path()), CandidateFolder(Path()), BenchmarkFolder(Path()))
    places = (
        getattr(layout, name)
        for layout in layouts
        for name, member in vars(type(layout)).items()
        if isinstance(member, property)
    )
    return {place.name for place in places if isinstance(place, Path)}
