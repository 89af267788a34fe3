"""What a command cannot do, on every backend but `none`."""

import socket
from pathlib import Path

import pytest

from crossfix.core.errors import InputError
from crossfix.sandboxes import Mount
from tests.sandboxes.rig import says, write


async def test_the_copy_is_at_the_repositorys_path_and_nothing_else_shows(confined):
    write(confined.repo / "uncopied", "x")
    write(confined.root / "project/other/secret", "x")
    write(confined.copy / "copied", "x")
    async with confined.start() as box:
        assert await says(box, "pwd; ls; ls ..") == f"{confined.repo}\ncopied\nrepo\n"
        assert (await box.run(f"ls {confined.scratch}", 60)).exit_code != 0


async def test_read_only_folders_stay_as_they_are(confined):
    tools, modules, extra = (confined.root / name for name in ("tools", "modules", "extra"))
    for folder in (tools, modules, extra):
        write(folder / "file", "kept")
    confined.layout = {"readonly": {"T": tools}, "nested": [Mount(modules, f"{confined.repo}/m")]}
    async with confined.start(mounts=[extra]) as box:
        for folder in ("$T", "m", extra):
            assert await says(box, f"cat {folder}/file") == "kept"
            result = await box.run(f"mount -o remount,bind,rw {folder}; : >{folder}/file", 60)
            assert b"Read-only file system" in result.output


async def test_settings_that_name_paths_in_the_repository(confined):
    venv = write(confined.repo / "env/file", "mounted\n").parent
    large = write(confined.repo / "data/large.bin", "one file\n")
    confined.layout = {"nested": [Mount(large, str(large))]}
    assert await confined.says("cat env/file data/*", mounts=[venv]) == "mounted\none file\n"
    with pytest.raises(InputError, match="is in the repository"):
        await confined.says("true", hide=[str(venv)])


async def test_a_server_on_the_hosts_loopback_is_out_of_reach(confined):
    with socket.create_server(("127.0.0.1", 0)) as server:
        async with confined.start() as box:
            result = await box.run(f": </dev/tcp/127.0.0.1/{server.getsockname()[1]}", 60)
    assert result.exit_code == 1


async def test_the_network_can_be_turned_on(bubblewrap):
    bubblewrap.layout = {"network": True}
    with socket.create_server(("127.0.0.1", 0)) as server:
        await bubblewrap.says(f": </dev/tcp/localhost/{server.getsockname()[1]}")


async def test_killing_every_process_or_emptying_tmp_is_a_result(confined):
    async with confined.start() as box:
        # Go on only with a /tmp and a process namespace of the sandbox's own.
        write(confined.tmp / confined.mark, "")
        await says(box, f"test -e /tmp/{confined.mark}")
        assert await says(box, "readlink /proc/self/ns/pid") != f"{_own_pid_namespace()}\n"
        for command in ("kill -9 -1", "kill -9 1; kill 1; kill -STOP 1", "rm -rf /tmp/*"):
            assert (await box.run(command, 60)).exit_code is not None
            assert await says(box, "echo again") == "again\n"


def _own_pid_namespace():
    return Path("/proc/self/ns/pid").readlink()


async def test_symlinks_left_on_the_way_to_mount_points_do_not_touch_the_host(confined):
    outside, modules = confined.root / "outside", confined.root / "modules"
    outside.mkdir()
    modules.mkdir()
    (confined.tmp / "x").symlink_to(outside)
    (confined.copy / "web").symlink_to(outside)
    write(confined.copy / "file", "copy\n")
    confined.layout = {
        "repo": Mount(confined.copy, "/tmp/x/repo", writable=True),
        "nested": [Mount(modules, "/tmp/x/repo/web/node_modules")],
    }
    assert await confined.says("cat file") == "copy\n"
    assert not list(outside.iterdir())
    assert (confined.copy / "web").is_symlink()
