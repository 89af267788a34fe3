"""The folders of one sandbox, laid out as the workspace does it."""

import os
import time
from contextlib import asynccontextmanager

import psutil

from crossfix.config.schema import SandboxConfig
from crossfix.sandboxes import Layout, Mount, open_backend


class Rig:
    def __init__(self, root, **settings):
        self.root, self.settings = root, settings
        self.repo, self.scratch = root / "project/repo", root / "run"
        self.copy, self.tmp, self.share = (self.scratch / n for n in ("copy", "tmp", "share"))
        for folder in (self.repo, self.copy, self.tmp, self.share):
            folder.mkdir(parents=True, exist_ok=True)
        self.layout = {}
        self.mark = f"600.{int.from_bytes(os.urandom(4))}"
        """A time to sleep that tells this test's processes from all others."""

    def config(self, **settings):
        return SandboxConfig(**{**self.settings, **settings})

    def backend(self, **settings):
        return open_backend(self.config(**settings), self.repo, self.scratch, lambda _: None)

    def make_layout(self):
        usual = {
            "repo": Mount(self.copy, str(self.repo), writable=True),
            "tmp": self.tmp,
            "writable": {"SHARE": self.share},
        }
        return Layout(**{**usual, **self.layout})

    @asynccontextmanager
    async def start(self, **settings):
        async with self.backend(**settings) as backend, backend.start(self.make_layout()) as box:
            yield box

    async def says(self, command, **settings):
        async with self.start(**settings) as box:
            return await says(box, command)

    def sleepers(self):
        found = psutil.process_iter(["cmdline"])
        return [p for p in found if p.info["cmdline"] == ["sleep", self.mark]]


async def says(box, command):
    result = await box.run(command, 300)
    assert result.exit_code == 0, result.output.decode(errors="replace")
    return result.output.decode()


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path
