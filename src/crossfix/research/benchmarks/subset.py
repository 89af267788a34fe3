"""Which of a dataset's tasks to take, and which of those are this job's."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Self

from crossfix.core.errors import InputError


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
