"""What becomes of containers in whole runs of the command line, against a fake Docker."""

import os
import signal
import subprocess
import sys

import pytest

from crossfix.runs.folder import RunFolder
from tests import needs
from tests.example import ISSUE, repair
from tests.sandboxes.rig import eventually, write

pytestmark = needs.program("bwrap")

# A container is a file that holds its process id. `--rm` is ignored, so only `rm` removes one.
FAKE_DOCKER = r"""#!/bin/bash
cd "$0.containers" || exit
case $1 in
ps) ls ;;
rm) for name; do [[ $name == crossfix-* ]] && { kill -9 "$(<"$name")"; rm "$name"; }; done ;;
run)
    view=(--proc /proc --dev /dev --setenv HOME /root)
    for folder in /usr /bin /lib /lib64; do view+=(--ro-bind-try $folder $folder); done
    until [[ $1 == image ]]; do
        [[ $1 == --name=* ]] && echo $$ >"${1#*=}"
        [[ $1 =~ source=([^,]*),destination=([^,]*) ]] && view+=(--bind "${BASH_REMATCH[@]:1}")
        shift
    done
    exec bwrap --unshare-all --as-pid-1 --die-with-parent "${view[@]}" bash "${@:2}"
    ;;
esac
"""


@pytest.fixture
def docker(tmp_path, monkeypatch):
    program = write(tmp_path / "bin/docker", FAKE_DOCKER, 0o755)
    program.with_suffix(".containers").mkdir()
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    return lambda *args: subprocess.run([program, *args], capture_output=True).stdout.split()


@pytest.fixture
def run(tmp_path):
    return RunFolder(tmp_path / "run")


@pytest.fixture
def arguments(repo, server, run):
    return ["fix", ISSUE, "--repo", repo, "--base-url", server.url, "--out", run.path]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_container_outlasts_a_stopped_run(docker, arguments, server, run, crossfix, how):
    server.script = {"*": repair(reproduce=['touch "$SHARE/busy"; sleep 600'])}
    command = [sys.executable, "-m", "crossfix", *arguments, "--image", "image", "-k", "2"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        eventually(lambda: all((run.candidate(n).share / "busy").exists() for n in (1, 2)))
        assert len(docker("ps")) == 2
        process.send_signal(how)
    if how == signal.SIGKILL:
        assert len(docker("ps")) == 2
    else:
        assert (process.returncode, run.read().status, docker("ps")) == (130, "interrupted", [])
    assert crossfix("resume", run.path, "--json").json["status"] == "verified"
    assert docker("ps") == []


def test_a_removed_sandbox_interrupts_the_run_at_once(docker, arguments, server, run, crossfix):
    def script(_):
        if len(server.calls) == 3:
            docker("rm", *docker("ps"))
        return f"echo {len(server.calls)}"

    server.script = script
    done = crossfix(*arguments, "--image", "image", "-k", 1, "--json")
    assert (done.returncode, done.json["status"], len(server.calls)) == (3, "interrupted", 3)
    assert "the sandbox went away" in done.stderr
    server.restart({1: repair()})
    assert crossfix("resume", run.path, "--json").json["status"] == "verified"
    assert docker("ps") == []
