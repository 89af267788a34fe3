"""Predictions are JSON text, so a patch to a file that is not UTF-8 needs another spelling."""

import tempfile
from pathlib import Path

from crossfix.core.files import write_atomically
from crossfix.core.git import git, join_paths
from crossfix.research.benchmarks.predictions import as_text, changed_paths, portable_twin
from crossfix.runs.folder import RunFolder
from crossfix.workspace.checkout import find_checkout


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
