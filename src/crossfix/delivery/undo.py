"""Applying so that it can be taken back, and taking it back.

Before a byte is written, all that will be lost is saved in the user's state folder as `pending`.
That record becomes `last` once the apply is whole, and `pending` again while it is being undone.
So after any crash, `pending` says what to restore. No run's folder is read.
"""

import hashlib
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_state_path
from pydantic import BaseModel, ConfigDict, ValidationError

from crossfix.core.errors import InputError
from crossfix.core.files import remove
from crossfix.core.text import some
from crossfix.delivery import Delivery, DeliveryError, Obstacle
from crossfix.delivery.worktree import folders_around, read_present, swap_in
from crossfix.runs.index import SHORTEST_NAME
from crossfix.workspace.changes import File
from crossfix.workspace.checkout import find_checkout
from crossfix.workspace.edits import Conflict, Edit

LOCK_SECONDS = 30


class _Record(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    # Paths are bytes, since a file's name need not be UTF-8.
    checkout: bytes
    run: bytes
    scratch: str
    files: list[tuple[bytes, Edit]]
    permissions: list[tuple[bytes, int]]
    """Of the files and folders that were there."""


class ApplyJournal:
    """The one way to write to a working tree: whatever it writes, `undo` can restore."""

    def __init__(self, top: Path) -> None:
        self.top = top
        folder = _journals() / hashlib.sha256(os.fsencode(top)).hexdigest()[:16]
        self._last, self._pending = folder / "last.json", folder / "pending.json"

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            # It holds copies of private code.
            _journals().mkdir(mode=0o700, parents=True, exist_ok=True)
            self._last.parent.mkdir(exist_ok=True)
            with FileLock(self._last.with_name("lock"), timeout=LOCK_SECONDS):
                yield
        except Timeout:
            raise Obstacle(f"another crossfix command is writing to {self.top}") from None
        except OSError as error:
            raise Obstacle(f"{error.strerror}: {error.filename or self._last.parent}") from None

    def recover(self) -> None:
        """Takes back what a crash left half done."""
        if self._pending.exists():
            try:
                self.undo()
            except Obstacle as error:
                raise Obstacle(
                    f"an earlier apply was cut off, and {error}; to keep the files as they are, "
                    f"delete {self._pending}"
                ) from None

    def apply(self, edits: Mapping[str, Edit], run: Path) -> None:
        if not edits:
            return
        there = [*folders_around(self.top, edits), *(p for p, e in edits.items() if e.before)]
        record = _Record(
            checkout=os.fsencode(self.top),
            run=os.fsencode(run.resolve()),
            scratch=f".crossfix-{secrets.token_hex(4)}",
            files=[(os.fsencode(path), edit) for path, edit in edits.items()],
            permissions=[(os.fsencode(path), (self.top / path).lstat().st_mode) for path in there],
        )
        draft = self._pending.with_suffix(".draft")
        with draft.open("wb") as file:
            file.write(record.model_dump_json().encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._pending)
        try:
            swap_in(self.top, edits, record.scratch)
        except Obstacle as error:
            self._pending.unlink()
            raise Obstacle(f"nothing was applied: {error}") from None
        self._pending.replace(self._last)

    def last_run(self) -> Path | None:
        record = _read(self._pending) or _read(self._last)
        return Path(os.fsdecode(record.run)) if record else None

    def undo(self) -> list[str]:
        """The paths that were restored."""
        cut_off = self._pending.exists()
        if (record := _read(self._pending if cut_off else self._last)) is None:
            return []
        files = {os.fsdecode(path): edit for path, edit in record.files}
        edits = self._way_back(files, self.top / record.scratch if cut_off else None)
        permissions = {os.fsdecode(path): mode for path, mode in record.permissions}
        if not cut_off:
            self._last.replace(self._pending)
        try:
            swap_in(self.top, edits, record.scratch, permissions, around=files)
        except Obstacle as error:
            if not cut_off:
                self._pending.replace(self._last)
            raise Obstacle(f"nothing was undone: {error}") from None
        self._pending.unlink()
        return list(edits)

    def _way_back(self, files: Mapping[str, Edit], scratch: Path | None) -> dict[str, Edit]:
        """`scratch` is given after a crash, which may have left a file set aside there."""
        created = {path for path, edit in files.items() if edit.before is None}
        edits, changed = {}, []
        for path, edit in files.items():
            known: list[File | None] = [edit.before, edit.after, *([None] if scratch else [])]
            try:
                if (present := read_present(self.top, path, created)) not in known:
                    raise Conflict
            except Conflict:
                changed.append(path)
            else:
                if present != edit.before:
                    edits[path] = Edit(present, edit.before)
        if changed:
            raise Obstacle(f"nothing was undone, since {some(changed)} changed after the apply")
        if scratch:
            remove(scratch)
        return edits


async def undo(repo: Path, run: Path | None) -> Delivery:
    """Takes back the last apply to the checkout that holds `repo`, if it was of `run`."""
    journal = ApplyJournal((await find_checkout(repo)).top)
    done = Delivery(checkout=str(journal.top))
    try:
        with journal.locked():
            applied = journal.last_run()
            if applied is None:
                raise InputError(f"there is no apply to undo in {journal.top}")
            if run is not None and not _is_run(applied, run):
                raise InputError(f"the last apply to {journal.top} was of {applied}, not of {run}")
            done.run = str(applied)
            done.files, done.undone = journal.undo(), True
    except Obstacle as error:
        raise DeliveryError(str(error), Path(done.run or ""), done) from None
    return done


def applied_to(run: Path) -> list[Path]:
    """The checkouts whose last apply was of that run."""
    found = set()
    for file in _journals().glob("*/*.json"):
        with suppress(Obstacle):
            if (record := _read(file)) and _is_run(Path(os.fsdecode(record.run)), run):
                found.add(Path(os.fsdecode(record.checkout)))
    return sorted(found)


def _journals() -> Path:
    return user_state_path("crossfix") / "applied"


def _read(file: Path) -> _Record | None:
    try:
        return _Record.model_validate_json(file.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise Obstacle(f"its record, {file}, is damaged") from None


def _is_run(applied: Path, given: Path) -> bool:
    """A run that was pruned is still known by its name, or the start or end of that."""
    part = str(given)
    by_name = applied.name.startswith(part) or applied.name.endswith(part)
    if by_name and len(part) >= SHORTEST_NAME and not given.exists():
        return True
    return given.resolve() == applied
