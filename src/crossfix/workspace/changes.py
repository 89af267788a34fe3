"""A patch as data: the new bytes of each path that differs from the starting tree."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from crossfix.core.errors import InputError

PLAIN, EXECUTABLE, SYMLINK = "100644", "100755", "120000"
UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_DECLARED_ENCODING = re.compile(
    rb"(?:#!.*\n)?[ \t]*(?:#|<\?xml).*?coding[:=][ \t\"']*+(?!utf-?8)\w", re.IGNORECASE
)


class PatchError(InputError):
    """The patch does not apply to the starting tree."""


@dataclass(frozen=True)
class File:
    mode: str
    data: bytes
    """For a symlink, its target."""

    @property
    def is_binary(self) -> bool:
        return b"\0" in self.data[:8000] and not self.data.startswith(UTF16_MARKS)


Changes = Mapping[str, File | None]
"""None deletes the path."""


@dataclass(frozen=True)
class Proposal:
    fix: Changes = field(default_factory=dict)
    tests: Changes = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)
    """Paths, each with the reason."""


def mixes_encodings(before: bytes, after: bytes) -> bool:
    """Whether an edit leaves UTF-8 beside another encoding, in a file that had only one."""
    return len(_encodings(after)) > 1 >= len(_encodings(before))


def _encodings(data: bytes) -> set[str]:
    if data.startswith(UTF16_MARKS):
        return {"other", "utf-8"} if re.search(rb"[ -~]{2}\r?\n(?!\0)", data) else {"other"}
    runs = () if data.isascii() else set(re.findall(rb"[\x80-\xff]+", data))
    found = {"utf-8" if run.decode(errors="ignore").encode() == run else "other" for run in runs}
    return found | {"other"} if _DECLARED_ENCODING.match(data[:300]) else found


def digest(changes: Changes) -> str:
    hashed = hashlib.sha256()
    for path, file in sorted(changes.items()):
        shape = f"{file.mode} {len(file.data)}" if file else "deleted"
        hashed.update(os.fsencode(f"{path}\0{shape}\0"))
        hashed.update(file.data if file else b"")
    return hashed.hexdigest()[:16]
