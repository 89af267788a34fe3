"""Finding and reading a dataset, one record at a time, and choosing the tasks to run."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Self

from crossfix.core.errors import InfrastructureError, InputError
from crossfix.research.benchmarks.folder import TaskInfo
from crossfix.research.benchmarks.records import TaskRecord, parse

MAX_TASKS = 200_000
MAX_JSON_CHARACTERS = 2**29
"""For one line of JSONL, or a whole JSON file."""
SUFFIXES = (".jsonl", ".ndjson", ".json", ".parquet")
MULTI_LANGUAGES = ("java", "c", "cpp", "go", "js", "rust", "ts")


@dataclass(frozen=True)
class HubDataset:
    repository: str
    files: tuple[str, ...] = ("data/test-*.parquet", "test.parquet", "test.jsonl")


def _multi(*languages: str) -> HubDataset:
    files = tuple(f"{language}/*.jsonl" for language in languages)
    return HubDataset("ByteDance-Seed/Multi-SWE-bench", files)


KNOWN = {
    "verified": HubDataset("SWE-bench/SWE-bench_Verified"),
    "lite": HubDataset("SWE-bench/SWE-bench_Lite"),
    "multilingual": HubDataset("SWE-bench/SWE-bench_Multilingual"),
    "full": HubDataset("SWE-bench/SWE-bench"),
    "multi-swe-bench": _multi(*MULTI_LANGUAGES),
    **{f"multi-swe-bench-{language}": _multi(language) for language in MULTI_LANGUAGES},
}


def locate(dataset: str) -> list[Path]:
    """The dataset's files on this machine, downloaded if need be."""
    path = Path(dataset).expanduser()
    hub = hub_dataset(dataset)
    if path.is_file():
        return [path.resolve()]
    # A folder called `verified` is far more often this command's own --out than a dataset.
    if hub and not (path.is_dir() and "/" in dataset):
        return _download(hub, dataset.partition("@")[2] or None)
    if not path.is_dir():
        raise InputError(f"`{dataset}` is not a file, nor a known dataset: {', '.join(KNOWN)}")
    if files := sorted(file.resolve() for file in path.iterdir() if file.suffix in SUFFIXES):
        return files
    raise InputError(f"{path} holds no JSON, JSONL or Parquet file")


def read(files: list[Path]) -> Iterator[TaskRecord]:
    places: dict[str, str] = {}
    for file in files:
        for where, row in rows(file):
            record = parse(row, where, file.parent)
            # Some file systems would give two ids that differ in letter case one folder.
            if (first := places.setdefault(record.instance_id.casefold(), where)) != where:
                raise InputError(f"{where}: the id `{record.instance_id}` is also at {first}")
            if len(places) > MAX_TASKS:
                raise InputError(f"{file} has more than {MAX_TASKS:,} tasks, the limit")
            yield record
    if not places:
        raise InputError(f"{files[0]} has no records")


def rows(file: Path) -> Iterator[tuple[str, object]]:
    """Each row, with its place for messages."""
    try:
        yield from (_parquet_rows if file.suffix.lower() == ".parquet" else _json_rows)(file)
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None


def _json_rows(file: Path) -> Iterator[tuple[str, object]]:
    # Line by line, as plain JSON: Multi-SWE-bench's rows have no schema in common.
    with file.open(encoding="utf-8-sig") as stream:
        whole = file.suffix.lower() == ".json" or stream.read(1) == "["
        stream.seek(0)
        take = stream.read if whole else stream.readline
        for line, text in enumerate(iter(lambda: take(MAX_JSON_CHARACTERS), ""), 1):
            if len(text) == MAX_JSON_CHARACTERS:
                raise InputError(f"{file}, line {line}, is past the limit of 512 MiB")
            for place, value in _values(text, file, line):
                if isinstance(value, list):
                    yield from ((f"{file}, record {n}", row) for n, row in enumerate(value, 1))
                else:
                    yield f"{file}, line {place}", value


def _values(text: str, file: Path, line: int) -> Iterator[tuple[int, object]]:
    """The JSON values in a text. `datasets` saves JSON lines under the name `.json`."""
    decoder, counted, position = json.JSONDecoder(), 0, 0
    nonblank = re.compile(r"\S")
    while found := nonblank.search(text, position):
        line += text.count("\n", counted, found.start())
        counted = found.start()
        try:
            value, position = decoder.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            line += text.rstrip().count("\n", counted, error.pos)
            raise InputError(f"{file}, line {line}, is not JSON: {error.msg}") from None
        except (RecursionError, ValueError):
            raise InputError(f"{file}, line {line}, holds a value too deep or long") from None
        yield line, value


def _parquet_rows(file: Path) -> Iterator[tuple[str, object]]:
    from arro3.io import read_parquet

    with file.open("rb") as stream:
        stream.seek(max(0, file.stat().st_size - 4))
        if stream.read() != b"PAR1":
            raise InputError(f"cannot read {file} as Parquet: it is something else, or cut short")
    number = 0
    try:
        for batch in read_parquet(file):
            columns = [batch.column(name).to_pylist() for name in batch.column_names]
            for values in zip(*columns, strict=True):
                number += 1
                yield f"{file}, row {number}", dict(zip(batch.column_names, values, strict=True))
    except (GeneratorExit, KeyboardInterrupt):
        raise
    except BaseException as error:  # Damage makes the reader panic, which is no `Exception`.
        raise InputError(f"cannot read {file} as Parquet: {error}") from None


def hub_dataset(dataset: str) -> HubDataset | None:
    name = dataset.partition("@")[0]
    spelled = name.lower().replace("_", "-")
    for short, hub in KNOWN.items():
        if spelled in (short, f"swe-bench-{short}", hub.repository.lower().replace("_", "-")):
            return hub
    on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not name.lower().endswith(SUFFIXES)
    return HubDataset(name) if on_hub and not Path(name).parent.is_dir() else None


def _download(hub: HubDataset, revision: str | None) -> list[Path]:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import RepositoryNotFoundError, RevisionNotFoundError

    try:
        folder = snapshot_download(
            hub.repository, repo_type="dataset", revision=revision, allow_patterns=list(hub.files)
        )
    except (RepositoryNotFoundError, RevisionNotFoundError):
        raise InputError(f"`{hub.repository}` is not a file, nor a dataset on the hub") from None
    except Exception as error:  # Which HTTP library's errors arrive depends on the hub's version.
        reason = str(error).strip().partition("\n")[0]
        raise InfrastructureError(f"cannot download {hub.repository}: {reason}") from None
    if files := [file for pattern in hub.files for file in sorted(Path(folder).glob(pattern))]:
        return files
    raise InputError(f"{hub.repository} has no {' or '.join(hub.files)}; download its files")


@dataclass(frozen=True)
class Shard:
    number: int = 1
    of: int = 1

    @classmethod
    def parse(cls, text: str | None) -> Self:
        found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", (text or "1/1").strip())
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise InputError(f"--shard takes I/N, with I from 1 to N, not `{text}`")
        return cls(int(found[1]), int(found[2]))

    def take(self, ids: Sequence[str]) -> list[str]:
        """Dealt in turn, so that each shard has its share of every repository."""
        return list(ids[self.number - 1 :: self.of])


@dataclass(frozen=True)
class Subset:
    ids: Sequence[str] = ()
    """Here and in `exclude`, `@FILE` stands for the ids in that file, one a line."""
    exclude: Sequence[str] = ()
    pattern: str | None = None
    shuffle: bool = False
    span: str | None = None

    def take(self, ids: Sequence[str]) -> list[str]:
        wanted, unwanted = _expanded(self.ids), _expanded(self.exclude)
        if unknown := sorted(wanted - set(ids)):
            close = get_close_matches(unknown[0], ids[:5000], n=1)
            hint = f"; did you mean `{close[0]}`?" if close else ""
            raise InputError(f"the dataset has no task `{unknown[0]}`{hint}")
        pattern = self._compiled()
        taken = [
            name
            for name in ids
            if (name in wanted or not self.ids) and name not in unwanted and pattern.search(name)
        ]
        if self.shuffle:
            # By hash, so that every shard, on any machine, sees the same order.
            taken.sort(key=lambda name: hashlib.sha256(name.encode()).digest())
        if not (taken := taken[self._slice()]):
            raise InputError(f"the filters leave none of the dataset's {len(ids):,} tasks")
        return taken

    def _compiled(self) -> re.Pattern[str]:
        try:
            return re.compile(self.pattern or "")
        except re.error as error:
            raise InputError(f"--filter is not a regular expression: {error}") from None

    def _slice(self) -> slice:
        if not (found := re.fullmatch(r"(-?\d+)?:(-?\d+)?", (self.span or ":").strip())):
            raise InputError(f"--slice takes START:END, such as 0:10, not `{self.span}`")
        return slice(*(bound and int(bound) for bound in found.groups()))


def _expanded(names: Sequence[str]) -> set[str]:
    ids = {name.strip() for name in names if not name.startswith("@")}
    for file in (Path(name[1:]) for name in names if name.startswith("@")):
        try:
            lines = map(str.strip, file.read_text(encoding="utf-8-sig").splitlines())
        except OSError as error:
            raise InputError(f"cannot read {file}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise InputError(f"{file} is not UTF-8 text; save it as UTF-8") from None
        ids |= {line for line in lines if line and not line.startswith("#")}
    return ids


@dataclass(frozen=True)
class ChosenTasks:
    dataset: str
    files: list[Path]
    tasks: dict[str, TaskInfo]
    own: list[str]
    """This shard's part of the tasks."""

    @classmethod
    def of(cls, dataset: str, subset: Subset, shard: Shard) -> Self:
        files = locate(dataset)
        every = {record.instance_id: record.info for record in read(files)}
        taken = subset.take(list(every))
        return cls(dataset, files, {name: every[name] for name in taken}, shard.take(taken))

    def own_records(self) -> Iterator[TaskRecord]:
        """Read again rather than kept: a dataset can be gigabytes."""
        own = set(self.own)
        return (record for record in read(self.files) if record.instance_id in own)
