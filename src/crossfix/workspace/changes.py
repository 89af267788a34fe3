"""A patch as data: the new bytes of each path that differs from the starting tree."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from crossfix.core.errors import InputError

PLAIN, EXECUTABLE, SYMLINK = "100644", "100755", "120000"


class PatchError(InputError):
    """The patch does not apply to the starting tree."""


@dataclass(frozen=True)
class File:
    mode: str
    data: bytes
    """For a symlink, its target."""

    @property
    def is_binary(self) -> bool:
        utf16 = self.data.startswith((b"\xff\xfe", b"\xfe\xff"))
        return b"\0" in self.data[:8000] and not utf16


Changes = Mapping[str, File | None]
"""None deletes the path."""


@dataclass(frozen=True)
class Proposal:
    fix: Changes = field(default_factory=dict)
    tests: Changes = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)
    """Paths, each with the reason."""


def digest(changes: Changes) -> str:
    hashed = hashlib.sha256()
    for path, file in sorted(changes.items()):
        shape = f"{file.mode} {len(file.data)}" if file else "deleted"
        hashed.update(os.fsencode(f"{path}\0{shape}\0"))
        hashed.update(file.data if file else b"")
    return hashed.hexdigest()[:16]
