"""Stopping a run at any moment."""

import asyncio
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import psutil
import pytest

from crossfix import repair
from crossfix.core import events
from crossfix.core.errors import InputError
from crossfix.core.files import remove
from crossfix.runs.folder import RunFolder
from tests import needs
from tests.example import BUG_TEST, ISSUE, REGRESSION_TEST, RIGHT
from tests.scripted import DONE, Refuse

STEPS = [
    ("reproduce", "setsid sleep 987 >/dev/null 2>&1 &"),
    ("reproduce", "sleep 0.05"),
    ("reproduce", DONE),
    ("write_tests", f"{BUG_TEST} && {DONE}"),
    ("localize", DONE),
    ("find_tests", f"{REGRESSION_TEST} && {DONE}"),
    ("fix", f"rm -f calc.sh.bak; {RIGHT} && {DONE}"),
    ("close", DONE),
]


def careful(call):
    """Like a model, it repeats a step that was cut off. Every command logs its turn."""
    results = [m["content"] for m in call.messages[3::2]]
    done = sum("interrupted during" not in text or "# Phase" in text for text in results)
    phase, command = STEPS[done]
    if phase != call.phase:
        return Refuse(400, f"the script is at {phase}, and the run at {call.phase}")
    return f'echo {len(results) + 1} >> "$SHARE/ran.md"\n{command}'


def launch(*args):
    command = [sys.executable, "-m", "crossfix", *map(str, args)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def launch_fix(server, repo, run):
    server.script = careful
    return launch(
        "fix", ISSUE, "--repo", repo, "--base-url", server.url, "-k", 2, "--out", run.path
    )


def stop_after(process, run, lines, delay, how):
    """Send a signal once the logs hold that many events; return what was running."""
    logs = [run.candidate(number).log for number in (1, 2)]
    while process.poll() is None and not (
        run.record_file.exists()
        and sum(log.read_bytes().count(b"\n") for log in logs if log.exists()) >= lines
    ):
        time.sleep(0.001)
    time.sleep(delay)
    children = (
        psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    )
    process.send_signal(how)
    process.wait()
    deadline = time.monotonic() + 20
    while (
        alive := [child for child in children if is_alive(child)]
    ) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert alive == []


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def assert_resumes(run, server):
    before = {folder.name: list(folder.events()) for folder in run.candidates()}
    assert (await repair.resume(run.path)).status == "verified"
    for number in (1, 2):
        folder = run.candidate(number)
        history, earlier = list(folder.events()), before.get(folder.name, [])
        assert history[: len(earlier)] == earlier
        results = [event for event in history if isinstance(event, events.Observed)]
        ran = Counter(map(int, (folder.share / "ran.md").read_text().split()))
        assert set(ran.values()) == {1}
        assert {turn for turn, result in enumerate(results, 1) if not result.cut_off} <= set(ran)
        assert len(results) <= len(STEPS) + 1
        assert len(results) <= len(server.of(number)) <= len(results) + 1


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=needs.heavy("time")) for n in range(4, 20))]
)
async def test_resume_after_kill_9_loses_and_repeats_no_turn(server, repo, tmp_path, seed):
    run, chance = RunFolder(tmp_path / "run"), random.Random(seed)
    lines = chance.randrange(90) if seed else 0
    process = launch_fix(server, repo, run)
    stop_after(process, run, lines, chance.uniform(0, 0.03), signal.SIGKILL)
    await assert_resumes(run, server)


@pytest.mark.parametrize(
    ("lines", "how"), [(0, signal.SIGINT), (25, signal.SIGINT), (50, signal.SIGTERM)]
)
async def test_ctrl_c_is_recorded_and_resumable(server, repo, tmp_path, lines, how):
    run = RunFolder(tmp_path / "run")
    process = launch_fix(server, repo, run)
    stop_after(process, run, lines, 0, how)
    assert (process.returncode, run.read().status) == (130, "interrupted")
    await assert_resumes(run, server)


async def test_a_second_command_is_kept_out_of_a_running_run(fix, tmp_path):
    asked, release = threading.Event(), threading.Event()

    def script(call):
        asked.set()
        release.wait()
        return careful(call)

    running = asyncio.create_task(fix(script, out=tmp_path / "run"))
    await asyncio.to_thread(asked.wait)
    try:
        with pytest.raises(InputError, match="another crossfix command"):
            await repair.resume(tmp_path / "run")
        with pytest.raises(InputError, match="already holds a run"):
            await fix(script, out=tmp_path / "run")
    finally:
        release.set()
    assert (await running).read().status == "verified"


@needs.heavy("root, for a small disk of its own")
@pytest.mark.parametrize("lines", [0, 12, 30])
def test_a_full_disk_is_one_line_and_resumable(server, repo, tmp_path, lines):
    server.script = careful
    (disk := tmp_path / "disk").mkdir()
    script = f"""
        mount -t tmpfs -o size=8m none {disk}
        crossfix() {{ {sys.executable} -m crossfix "$@"; }}
        crossfix fix '{ISSUE}' --repo {repo} --base-url {server.url} -k 1 --out {disk}/run --json &
        until [ -e {disk}/run/.reserve ] && [ $(cat {disk}/run/candidates/01/events.jsonl 2>/dev/null | wc -l) -ge {lines} ]; do sleep 0.01; done
        for n in $(seq 100); do cat /dev/zero >> {disk}/filler 2>/dev/null; [ -e {disk}/run/.reserve ] || break; done
        wait $!; echo "exit $?"
        rm {disk}/filler
        crossfix resume {disk}/run --json; echo "exit $?"
    """
    done = subprocess.run(["unshare", "-m", "bash", "-c", script], capture_output=True, text=True)
    first, first_exit, second, second_exit = done.stdout.splitlines()
    assert (first_exit, second_exit) == ("exit 3", "exit 0"), done.stderr
    assert "interrupted" in first
    assert "No space left" in done.stderr
    assert "verified" in second
    assert "Traceback" not in done.stderr


async def test_the_work_outlives_the_loss_of_the_working_copies(fix):
    edits = f"{RIGHT}; echo new > tests/new.txt"
    steps = {
        "write_tests": [BUG_TEST],
        "find_tests": [REGRESSION_TEST],
        "fix": [edits, Refuse(401)],
    }
    run = await fix({"*": steps})
    remove(run.work)
    assert (await repair.resume(run.path)).status == "verified"
    assert "tests/new.txt" in run.tests_diff.read_text()


def test_ctrl_c_while_the_command_is_still_loading_is_quiet(crossfix, tmp_path):
    (tmp_path / "typer.py").write_text("import signal\nsignal.default_int_handler(2, None)\n")
    done = crossfix("fix", ISSUE, env={"PYTHONPATH": str(tmp_path)})
    assert (done.returncode, done.stderr) == (130, "")
