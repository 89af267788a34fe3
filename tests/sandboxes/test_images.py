"""What only the backends that run an image do."""

import os
import subprocess

import pytest

from crossfix.core.errors import InputError, SandboxError
from crossfix.sandboxes import containers, copy_out, pull
from tests import needs
from tests.sandboxes.rig import Rig, says, write

FAKE_DOCKER = """#!/bin/bash
echo "$*" >>"$0.log"
case $1 in
image) test -e "$0.pulled" ;;
pull) sleep "$(cat "$0.pull-seconds")" && touch "$0.pulled" ;;
ps) cat "$0.containers" ;;
run) echo "docker: no engine here" >&2; echo "See 'docker run --help'." >&2; exit 125 ;;
esac
"""


async def test_tools_from_env_and_from_bashrc_are_found_without_noise(imaged):
    assert await imaged.says("from_env; from_rc") == "env\nrc\n"


async def test_answers_in_the_image_are_hidden(imaged):
    hide = ["/home/fix.patch", "/home/answers", "/home/answers/test.patch", "/home/absent"]
    assert "the answer" in await imaged.says("grep -r answer /home")
    assert await imaged.says("grep -r answer /home; true", hide=hide) == ""


async def test_changes_to_the_image_last_through_a_time_out_and_no_further(imaged):
    async with imaged.start() as box:
        await says(box, "head -c 70000000 /dev/zero >~/installed")
        assert (await box.run("sleep 60", 0.1)).exit_code is None
        await says(box, "test -s /root/installed")
    await imaged.says("test ! -e /root/installed")


async def test_a_folder_is_copied_out(imaged):
    await copy_out(imaged.config(), "/testbed", imaged.root / "out")
    assert (imaged.root / "out/a.txt").read_text() == "in the image\n"
    with pytest.raises(SandboxError, match=r"cannot copy /absent.*No such file"):
        await copy_out(imaged.config(), "/absent", imaged.root / "out")


@needs.heavy("root and apptainer")
@pytest.mark.parametrize("kind", ["apptainer"])
async def test_a_sif_file_runs(rig, engines):
    engine, image = engines("apptainer")
    engine("--silent", "build", rig.root / "image.sif", image)
    assert await rig.says("from_rc", image=str(rig.root / "image.sif")) == "rc\n"


@needs.heavy("root and podman")
@pytest.mark.parametrize("kind", ["podman"])
class TestPodman:
    async def test_a_root_engine_leaves_only_the_callers_files(self, rig, monkeypatch):
        monkeypatch.setattr(os, "getuid", lambda: 1234)
        script = """from_rc; test -w /root/.bashrc && mkdir -m 700 d && touch d/f "$SHARE/f" /tmp/f
            chown 0 d/f 2>/dev/null; id -un"""
        assert await rig.says(script) == "rc\ncrossfix\n"
        made = (rig.copy / "d", rig.copy / "d/f", rig.share / "f", rig.tmp / "f")
        assert {path.stat().st_uid for path in made} == {1234}

    async def test_no_container_is_left_and_a_removed_one_is_an_error(self, rig, engines):
        engine, _ = engines("podman")
        async with rig.start() as box:
            (container,) = engine("ps", "-aq", f"--filter=label={containers.LABEL}").split()
            engine("rm", "--force", "--time=0", container)
            with pytest.raises(SandboxError, match="went away"):
                await box.run("true", 60)
        await rig.says("sleep 60 &")
        assert engine("ps", "-aq") == ""

    async def test_those_of_a_killed_crossfix_are_removed_by_label(self, rig, engines):
        engine, image = engines("podman")
        with subprocess.Popen(["true"]) as gone:
            pass
        label = f"--label={containers.LABEL}={containers.host_label()}"
        for pid in (gone.pid, os.getpid()):
            engine("create", f"--name=crossfix-{pid}-a", label, image, "true")
        await rig.says("true")
        assert engine("ps", "-a", "--format={{.Names}}") == f"crossfix-{os.getpid()}-a\n"
        engine("rm", f"crossfix-{os.getpid()}-a")


@pytest.fixture
def docker(tmp_path, monkeypatch):
    program = write(tmp_path / "bin/docker", FAKE_DOCKER, 0o755)
    write(program.with_suffix(".containers"), "")
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    return program


async def test_pulling_has_a_time_limit_of_its_own(tmp_path, docker):
    rig = Rig(tmp_path, image="some/image")
    write(docker.with_suffix(".pull-seconds"), rig.mark)
    with pytest.raises(SandboxError, match="docker could not pull some/image: not finished"):
        await pull(rig.config(pull_timeout=0.2))
    write(docker.with_suffix(".pull-seconds"), "0.3")
    for _ in range(2):
        await pull(rig.config(command_timeout=0.01))
    assert docker.with_suffix(".log").read_text().count("pull some/image") == 2


async def test_a_container_that_fails_to_start_is_removed(tmp_path, docker):
    docker.with_suffix(".pulled").touch()
    with pytest.raises(SandboxError, match=r"could not run bash in x: docker: no engine here$"):
        await Rig(tmp_path, image="x").says("true")
    calls = [line.split() for line in docker.with_suffix(".log").read_text().splitlines()]
    started = [call[1].removeprefix("--name=") for call in calls if call[0] == "run"]
    assert started == [call[-1] for call in calls if call[0] == "rm"] != []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "chroot"}, "unknown sandbox 'chroot': choose one of bubblewrap, none, docker"),
        ({"kind": "docker"}, "needs an image"),
        ({"kind": "none", "image": "x"}, "runs no image"),
        ({"image": "x", "mounts": ["/no/such/folder"]}, "/no/such/folder does not exist"),
    ],
)
async def test_bad_settings_are_named(tmp_path, docker, settings, message):
    with pytest.raises(InputError, match=message):
        await Rig(tmp_path, **settings).says("true")


async def test_another_package_can_add_a_sandbox(tmp_path, monkeypatch):
    write(tmp_path / "extra-1.dist-info/METADATA", "Name: extra\nVersion: 1\n")
    entry = "[crossfix.sandboxes]\nextra = crossfix.sandboxes.unconfined:open_unconfined\n"
    write(tmp_path / "extra-1.dist-info/entry_points.txt", entry)
    monkeypatch.syspath_prepend(tmp_path)
    assert await Rig(tmp_path, kind="extra").says("echo hello") == "hello\n"
