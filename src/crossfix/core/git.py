"""Running git on the host."""

import asyncio
import os
from collections.abc import Container, Iterable, Mapping
from pathlib import Path

from crossfix.core.errors import InfrastructureError, InputError

ISOLATED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
_LOCATION_VARIABLES = {
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_PREFIX", "GIT_NAMESPACE",
}  # fmt: skip
"""Set when crossfix runs from a git hook; they would point git at the wrong repository."""


class GitError(InfrastructureError):
    def __init__(self, verb: str, stderr: str) -> None:
        self.stderr = stderr.strip()
        super().__init__(f"git {verb} failed: {'; '.join(self.stderr.splitlines()[-3:])}")


async def git(
    *args: str | Path,
    cwd: Path,
    stdin: bytes = b"",
    env: Mapping[str, str] = {},
    user_config: bool = False,
    ok: Container[int] = (0,),
) -> bytes:
    """Git's output. It reads the user's global settings only with `user_config`, and never
    refreshes an index on its own."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in _LOCATION_VARIABLES and (user_config or not name.startswith("GIT_"))
    }
    own = {"GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"} | ({} if user_config else ISOLATED)
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            *("git", "-c", "core.fsmonitor=false", *args),
            cwd=cwd,
            env=inherited | own | dict(env),
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            limit=2**22,
        )
    except FileNotFoundError as error:
        raise InputError(f"cannot run git: {error.filename} was not found") from None
    try:
        output, errors = await process.communicate(stdin)
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode not in ok:
        verb = next(word for word in map(str, args) if word[0] != "-" and "=" not in word)
        raise GitError(verb, errors.decode(errors="replace"))
    return output


def checkout_top(repo: Path) -> Path:
    repo = repo.resolve()
    return next((folder for folder in (repo, *repo.parents) if (folder / ".git").exists()), repo)


def split_paths(output: bytes) -> list[str]:
    """The records that git wrote with `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def join_paths(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


def quote(path: str) -> str:
    """A path in the C-style quotes that git reads wherever it cannot take `-z`."""
    escaped = path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'
