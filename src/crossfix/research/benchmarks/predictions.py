"""`preds.jsonl`: each task's patch, in a line that its benchmark's own harness reads."""

import codecs
import hashlib
import json
import re
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from filelock import FileLock

from crossfix.core.errors import InputError
from crossfix.core.files import write_atomically
from crossfix.core.git import git, join_paths
from crossfix.research.benchmarks.datasets import rows
from crossfix.research.benchmarks.folder import BenchmarkFolder
from crossfix.research.benchmarks.records import Row, TaskRecord, read_record
from crossfix.runs.folder import RunFolder
from crossfix.workspace.checkout import find_checkout

_FILE_START = re.compile(r"^(?=diff --git )", re.MULTILINE)
_MOVED = re.compile(r"^(?:rename from|rename to|copy to) (.+)$", re.MULTILINE)


def as_text(patch: bytes) -> str:
    return patch.decode(errors="surrogateescape")


def as_bytes(patch: str) -> bytes:
    return patch.encode(errors="surrogateescape")


def portable_twin(patch: Path) -> Path:
    return patch.with_suffix(".ascii.diff")


def read_patch(path: Path) -> str:
    file = next(filter(Path.is_file, (portable_twin(path), path)), None)
    return as_text(file.read_bytes()) if file else ""


def changed_paths(patch: str) -> set[str]:
    return {path for part in _FILE_START.split(patch) for path in _paths(part)}


def without_hidden_files(patch: str, record: TaskRecord) -> str:
    """The patch, less the files that the hidden tests change.

    Test files are out of a run's patch already; these are the ones that did not look like tests.
    SWE-bench's harness would reset them, but Multi-SWE-bench's would apply neither patch.
    """
    hidden = changed_paths(record.test_patch)
    return "".join(part for part in _FILE_START.split(patch) if not hidden & _paths(part))


def prediction(record: TaskRecord, patch: str, system: str) -> str:
    """Its line."""
    row: Row = {
        "instance_id": record.instance_id,
        "model_name_or_path": system,
        "model_patch": patch,
    }
    if record.kind == "multi_swe_bench":
        row |= {"org": record.org, "repo": record.repo, "number": record.number, "fix_patch": patch}
    return json.dumps(row) + "\n"


def lock(folder: BenchmarkFolder) -> FileLock:
    """Held briefly, to change the files that all shards share."""
    return FileLock(folder.path / ".lock")


def refuse_foreign_predictions(folder: BenchmarkFolder) -> None:
    """Runs that were made beside another agent's patches would be scored as one system."""
    if not folder.predictions.exists():
        return
    with lock(folder):
        manifest, lines = folder.manifest(), folder.predictions.read_bytes().splitlines()
        # A folder that is only prepared has no settings yet, and no line of ours.
        foreign = [
            line
            for line in filter(bytes.strip, lines)
            if not manifest.settings or _is_foreign(line, folder, manifest.system)
        ]
    if foreign:
        raise InputError(
            f"{folder.predictions} holds predictions that crossfix did not make here: "
            "choose another --out, and compare the two with `crossfix report`"
        )


def _is_foreign(line: bytes, folder: BenchmarkFolder, system: str) -> bool:
    try:
        row = json.loads(line)
        return row.get("model_name_or_path") != system and not folder.finished(row["instance_id"])
    except (ValueError, KeyError, TypeError, AttributeError):  # A killed job may leave half a line.
        return False


def add_prediction(folder: BenchmarkFolder, instance_id: str, system: str) -> None:
    answer = _answers(folder, [instance_id])
    line = lines_for(folder, answer, system)
    with lock(folder):
        _append(folder.predictions, line)
        _append(folder.answers_taken, _notes(answer))
        folder.results_file.unlink(missing_ok=True)


def write_predictions(folder: BenchmarkFolder) -> None:
    """Anew, in the dataset's order, from every run that has an answer."""
    with lock(folder):
        manifest = folder.manifest()
        answers = _answers(folder, manifest.tasks)
        _replace(folder, lines_for(folder, answers, manifest.system))
        write_atomically(folder.answers_taken, _notes(answers))


def current_predictions(folder: BenchmarkFolder) -> dict[str, str]:
    """Those in the file, but for runs whose answer has changed since it was put there, as by
    `crossfix resume`."""
    with lock(folder):
        manifest, file = folder.manifest(), folder.answers_taken
        patches = read_predictions(folder, manifest.tasks)
        answers = _answers(folder, manifest.tasks)
        notes = file.read_text("utf-8", "replace").split("\n") if file.exists() else []
        taken = {name: digest for digest, _, name in (note.partition(" ") for note in notes)}
        newer = {
            name: patch
            for name, patch in answers.items()
            if (taken[name] != _digest(patch) if name in taken else name not in patches)
        }
        if newer:
            patches |= newer
            _replace(folder, lines_for(folder, patches, manifest.system))
        write_atomically(file, _notes(answers))
    return patches


def lines_for(folder: BenchmarkFolder, patches: Mapping[str, str], system: str) -> bytes:
    lines = []
    for name, patch in patches.items():
        record = read_record(folder.record_file(name))
        lines.append(prediction(record, without_hidden_files(patch, record), system))
    return "".join(lines).encode()


def read_predictions(folder: BenchmarkFolder, tasks: Mapping[str, object]) -> dict[str, str]:
    """Patches by task. Of two lines for a task the last counts, as in SWE-bench's harness."""
    patches = {}
    for where, row in rows(folder.predictions) if folder.predictions.exists() else ():
        match row:
            case {"instance_id": str(name), "model_patch": str() | None as patch} if name in tasks:
                patches[name] = patch or ""
            case {"instance_id": str(name)} if name not in tasks:
                raise InputError(f"{where}: `{name}` is not one of this benchmark's tasks")
            case _:
                raise InputError(f"{where}: a prediction needs `instance_id` and `model_patch`")
    return patches


def _answers(folder: BenchmarkFolder, names: Iterable[str]) -> dict[str, str]:
    return {name: read_patch(folder.run(name).patch) for name in names if folder.finished(name)}


def _replace(folder: BenchmarkFolder, lines: bytes) -> None:
    """A line may be the only copy of somebody's patch, so none is thrown away."""
    before = folder.predictions.read_bytes() if folder.predictions.exists() else None
    if before == lines:
        return
    staying = {b"", *lines.splitlines()}
    if lost := [line for line in (before or b"").splitlines() if line not in staying]:
        _append(folder.replaced_predictions, b"\n".join(lost) + b"\n")
    folder.results_file.unlink(missing_ok=True)
    write_atomically(folder.predictions, lines)


def _append(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)


def _notes(answers: Mapping[str, str]) -> bytes:
    return "".join(f"{_digest(patch)} {name}\n" for name, patch in answers.items()).encode()


def _digest(patch: str) -> str:
    return hashlib.sha256(as_bytes(patch)).hexdigest()[:16]


def _paths(part: str) -> set[str]:
    """The paths that one file's part of a git diff changes."""
    if not part.startswith("diff --git "):
        return set()
    header = part.partition("\n@@")[0]
    if moved := _MOVED.findall(header):
        return set(map(_unquoted, moved))
    # Both names are the same, which is the only way to tell where one with spaces ends.
    names = header.partition("\n")[0].removeprefix("diff --git ").removesuffix("\r")
    return {_unquoted(names[: len(names) // 2]).removeprefix("a/")}


def _unquoted(name: str) -> str:
    if not name.startswith('"'):
        return name
    return as_text(codecs.decode(as_bytes(name[1:-1]), "unicode_escape").encode("latin-1"))


async def make_portable(run: RunFolder, repo: Path) -> None:
    """Beside each such patch of the run, write it as git's binary patch, which is ASCII."""
    for file in (run.patch, *(candidate.patch for candidate in run.candidates())):
        patch = file.read_bytes() if file.is_file() else b""
        if patch.decode(errors="ignore").encode() != patch:
            top = (await find_checkout(repo)).top
            write_atomically(portable_twin(file), await _as_binary(patch, top))


async def _as_binary(patch: bytes, repo: Path) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch)
        await git("init", "--quiet", "--bare", cwd=store)
        (store / "info").mkdir(exist_ok=True)
        (store / "info/attributes").write_text("* -diff -text -ident -working-tree-encoding\n")
        env = {"GIT_DIR": scratch, "GIT_WORK_TREE": str(repo)}
        paths = join_paths(changed_paths(as_text(patch)))
        add = ("update-index", "--add", "--remove", "-z", "--stdin")
        await git(*add, cwd=repo, env=env, stdin=paths)
        before = (await git("write-tree", cwd=repo, env=env)).decode().strip()
        await git("apply", "--cached", cwd=repo, env=env, stdin=patch)
        return await git("diff-index", "--cached", "--binary", before, cwd=repo, env=env)
