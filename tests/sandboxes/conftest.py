import shutil
from contextlib import ExitStack
from functools import cache

import pytest

from tests import needs
from tests.sandboxes.engines import make_rootfs, private_engine
from tests.sandboxes.rig import Rig

IMAGE_FILES = {
    "/etc/profile": "PATH=/usr/bin:/bin\necho noise from the profile\n",
    "/root/.bashrc": '[ -z "$PS1" ] && return\necho warning >&2\nexport PATH=/opt/rc:$PATH\n',
    "/opt/rc/from_rc": "#!/bin/sh\necho rc\n",
    "/opt/env/from_env": "#!/bin/sh\necho env\n",
    "/home/fix.patch": "the answer\n",
    "/home/answers/test.patch": "the answer\n",
    "/testbed/a.txt": "in the image\n",
}
REDIS = [name for name in ("redis-server", "redis-cli") if shutil.which(name)]
ENGINES = [
    pytest.param(kind, marks=[needs.heavy(f"root and {kind}"), needs.program(kind)])
    for kind in ("podman", "apptainer")
]
HOST = [pytest.param("bubblewrap", marks=needs.program("bwrap")), "none"]
KINDS = {
    "every": [*HOST, *ENGINES],
    "confined": [HOST[0], *ENGINES],
    "imaged": ENGINES,
    "hosted": HOST,
    "bubblewrap": HOST[:1],
}


def pytest_generate_tests(metafunc):
    """The fixture that a test asks for says on which backends it runs."""
    for fixture, kinds in KINDS.items():
        if fixture in metafunc.fixturenames:
            metafunc.parametrize("kind", kinds)


@pytest.fixture(scope="session")
def engines(tmp_path_factory):
    """An engine and its image, each started on first use."""

    @cache
    def engine_of(kind):
        folder = tmp_path_factory.mktemp(kind)
        engine = stack.enter_context(private_engine(kind, folder))
        rootfs = make_rootfs(folder / "rootfs", ["setpriv", "mount", *REDIS], IMAGE_FILES)
        return engine, engine.build(rootfs, env={"PATH": "/opt/env:/usr/bin:/bin"})

    with ExitStack() as stack:
        yield engine_of


@pytest.fixture
def rig(kind, tmp_path, engines, monkeypatch):
    if kind in ("bubblewrap", "none"):
        return Rig(tmp_path, kind=kind)
    engine, image = engines(kind)
    monkeypatch.setenv("PATH", engine.path)
    return Rig(tmp_path, kind=kind, image=image)


def _alias(name):
    return pytest.fixture(name=name)(lambda rig: rig)


every, confined, imaged, hosted, bubblewrap = map(_alias, KINDS)
