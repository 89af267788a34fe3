"""The user's own repository, read with the user's own git settings."""

import io
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from crossfix.core.git import GitError, git, split_paths
from crossfix.workspace.changes import File
from crossfix.workspace.patches import GITLINK

FOLDER = "040000"
_PATHS_A_CALL = 500


@dataclass(frozen=True)
class UserRepo:
    top: Path
    env: Mapping[str, str] = field(default_factory=dict)

    async def raw(
        self,
        *args: str,
        stdin: bytes = b"",
        env: Mapping[str, str] = {},
    ) -> bytes:
        # Hooks often run the project's code, which after `--apply` is partly the model's.
        return await git(
            *("-c", f"core.hooksPath={os.devnull}", *args),
            cwd=self.top,
            stdin=stdin,
            env={**self.env, **env},
            user_config=True,
        )

    async def run(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] = {}) -> str:
        return os.fsdecode(await self.raw(*args, stdin=stdin, env=env)).strip()

    async def ask(self, *args: str) -> str | None:
        """None where git's answer is no."""
        try:
            return await self.run(*args)
        except GitError:
            return None

    async def commit_of(self, name: str) -> str | None:
        return await self.ask("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")

    async def own_index(self, *args: str, env: Mapping[str, str], stdin: bytes = b"") -> str:
        """For a command on the throwaway index that `env` names, which must stand alone."""
        whole = ("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false")
        return await self.run(*whole, *args, stdin=stdin, env=env)

    async def entries(
        self, tree: str, paths: Iterable[str], *, recurse: bool = False
    ) -> dict[str, tuple[str, str]]:
        """The mode and object of what is at these paths."""
        waiting, records = list(paths), []
        for first in range(0, len(waiting), _PATHS_A_CALL):
            some = waiting[first : first + _PATHS_A_CALL]
            command = ("--literal-pathspecs", "ls-tree", "-z", *["-r"] * recurse, tree, "--", *some)
            records += split_paths(await self.raw(*command))
        fields = (record.split("	", 1) for record in records)
        found = {path: (about[:6], about.rpartition(" ")[2]) for about, path in fields}
        # Asked for a folder and a path inside it, git lists the whole folder.
        return found if recurse else {path: found[path] for path in waiting if path in found}

    async def files_at(self, tree: str, paths: Iterable[str]) -> dict[str, File]:
        """Those of the paths that are files there."""
        entries = await self.entries(tree, paths)
        found = {
            path: entry for path, entry in entries.items() if entry[0] not in (GITLINK, FOLDER)
        }
        blobs = "".join(f"{blob}\n" for _, blob in found.values()).encode()
        stream = io.BytesIO(await self.raw("cat-file", "--batch", stdin=blobs))
        return {
            path: File(mode, stream.read(int(stream.readline().split()[2]) + 1)[:-1])
            for path, (mode, _) in found.items()
        }
