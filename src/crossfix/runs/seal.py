"""Telling the user's own runs from other people's.

A run is sealed with digests under a key in the user's state folder. Nobody without the key can
make a run that passes, or change what a sealed run chose. A run that fails is still read, as data.
"""

import hmac
import json
import os
import secrets
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from crossfix.core.files import read_beneath
from crossfix.runs.folder import RunFolder, RunRecord, Seal
from crossfix.runs.index import runs_folder, was_made_in_state_folder

_KEY_BYTES = 32
_CHOICES = {"job", "task", "config", "delivery"}


@dataclass(frozen=True)
class Trust:
    """What can be shown of a run. Each implies the one before."""

    own: bool = False
    """This user chose its task and its settings."""
    in_place: bool = False
    """It is the very folder that they made, and no copy, whose other files anybody may have had."""
    intact: bool = False
    """Its notes on which host paths to copy and mount are as crossfix left them."""


def trust_in(run: RunFolder, record: RunRecord) -> Trust:
    if record.format_version == 1:  # It has no seal, so only a private folder vouches for it.
        own = was_made_in_state_folder(run, record)
        return Trust(own, own, own)
    if not _key_file().exists() or len(_key()) < _KEY_BYTES:
        return Trust()
    sealed, present = record.seal, _seal_of(run, record, _key())
    own = sealed.choices == present.choices
    in_place = own and sealed.place == present.place
    # Working copies may have been deleted whole.
    kept = {path: mark for path, mark in sealed.files.items() if (run.path / path).parent.exists()}
    return Trust(own, in_place, in_place and kept == present.files)


def seal(run: RunFolder, record: RunRecord, *, files: bool = True) -> None:
    """Mark `record` as this user's; without `files`, only its choices. With no state folder to
    keep a key in, it stays unsealed."""
    with suppress(OSError):
        new = _seal_of(run, record, _key())
        record.seal = new if files else record.seal.model_copy(update={"choices": new.choices})


def sign(data: str) -> str:
    """A mark that only this user can make, for what is kept outside a run. Empty with no key."""
    with suppress(OSError):
        if len(key := _key()) >= _KEY_BYTES:
            return hmac.digest(key, b"signed\0" + os.fsencode(data), "sha256").hex()
    return ""


def is_signed(data: str, mark: str) -> bool:
    return bool(mark) and mark == sign(data)


def _seal_of(run: RunFolder, record: RunRecord, key: bytes) -> Seal:
    def mark(name: str, data: bytes) -> str:
        return hmac.digest(key, f"{record.started}\0{name}\0".encode() + data, "sha256").hex()

    # Without defaults, so that a field which a later release adds breaks no seal.
    choices = record.model_dump(mode="json", include=_CHOICES, exclude_defaults=True)
    notes = [*run.start.glob("*.json"), *run.work.glob("*.json")]
    paths = [str(file.relative_to(run.path)) for file in notes]
    return Seal(
        choices=mark("choices", json.dumps(choices, sort_keys=True).encode()),
        place=mark("place", b"%d" % run.path.stat().st_ino),
        files={path: mark(path, read_beneath(run.path, path) or b"") for path in paths},
    )


def _key_file() -> Path:
    return runs_folder().with_name("seal.key")


def _key() -> bytes:
    file = _key_file()
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=file.parent, buffering=0) as draft, suppress(FileExistsError):
            draft.write(secrets.token_bytes(_KEY_BYTES))
            os.fsync(draft.fileno())
            os.link(draft.name, file)  # Of several jobs that start at once, the first wins.
    return file.read_bytes()
