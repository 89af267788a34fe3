"""What every backend does with commands."""

import asyncio
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from crossfix.core.errors import SandboxError
from crossfix.sandboxes import Mount
from crossfix.sandboxes.shell import KEPT_BYTES
from tests.sandboxes.rig import eventually, says, write

WAIT_FOR = "until [[ -e {} ]]; do sleep 0.01; done"


async def test_commands_run_in_a_fresh_bash_with_no_input(every):
    async with every.start() as box:
        assert await says(box, "[[ a == a ]] && cat <(echo y)") == "y\n"
        assert await says(box, "cat; read line; echo $?") == "1\n"
        result = await box.run("echo 1; echo 2 >&2; echo 3 >/dev/stderr; echo 4; exit 7", 60)
        assert (result.exit_code, result.output, result.total_bytes) == (7, b"1\n2\n3\n4\n", 8)
        await says(box, "export LEFT=1; cd /; set -e; exec >/dev/null")
        assert await says(box, 'touch here; echo "${LEFT-unset}"') == "unset\n"
        assert (every.copy / "here").exists()
        assert not (every.repo / "here").exists()
        assert b"syntax error" in (await box.run("if then", 60)).output
        assert (await box.run("no_such_program", 60)).exit_code == 127
        assert await says(box, "") == ""
        assert await says(box, "trap -p; sh -c 'kill -INT $$'; echo $?") == "130\n"


async def test_bytes_pass_unchanged_both_ways(every):
    text = "<a> & 'é' \"日本\" \\n $x \x01 \x10\x11 \r\n" * 4500
    async with every.start() as box:
        assert await says(box, f"cat >big <<'END'\n{text}END\ncat big") == text
        assert (await box.run(r"printf '\0\377\036'", 60)).output == b"\0\xff\x1e"
        assert (await box.run("echo \ud83d", 60)).exit_code == 0
        assert (await box.run("touch no\0end", 60)).exit_code == 2
    assert len(text.encode()) > 140_000
    assert (every.copy / "big").read_bytes() == text.encode()


async def test_folders_and_variables(every):
    tools, modules = every.root / "tools", every.root / "a, b: c"
    write(tools / "bin/greet", "#!/bin/sh\necho hello\n", 0o755)
    write(modules / "m.js", "module\n")
    (every.copy / "sub").mkdir()
    every.layout = {
        "subfolder": "sub",
        "readonly": {"TOOLS": tools},
        "nested": [Mount(modules, f"{every.repo}/web/node_modules")],
    }
    async with every.start(env={"MINE": "it's $x"}, activate="echo noise; export ON=1") as box:
        assert await says(box, "greet; cat ../web/node_modules/m.js") == "hello\nmodule\n"
        assert await says(box, 'echo "$MINE" $ON; echo note >"$SHARE/n"') == "it's $x 1\n"
        assert (every.share / "n").read_text() == "note\n"
        assert await says(box, "command -v line_edit") == await says(
            box, "echo $CROSSFIX_GUEST/bin/line_edit"
        )
        made = Path((await says(box, "mktemp")).strip())
        assert (every.tmp / made.name).exists()
        await says(box, "rm -r ../sub")
        assert (await box.run("mkdir sub", 60)).exit_code == 0


async def test_a_failed_activation_names_its_cause(every):
    with pytest.raises(SandboxError, match=r"/no/activate: No such file.*activation failed"):
        await every.says("true", activate="source /no/activate")


async def test_no_secret_is_in_the_environment(every, monkeypatch):
    for name in ("OPENAI_API_KEY", "ANYTHING", "APPTAINERENV_KEY"):
        monkeypatch.setenv(name, "dummy-123")
    monkeypatch.setenv("https_proxy", "http://me:dummy-123@127.0.0.1:1")
    assert "dummy-123" not in await every.says("env; cat /proc/$PPID/environ")


async def test_a_background_process_lives_on_and_its_output_goes_nowhere(every):
    chatter = f"{WAIT_FOR.format('go')}; seq 300000 && touch survived; sleep {every.mark}"
    async with every.start() as box:
        assert await says(box, f"({chatter}) & echo first") == "first\n"
        assert await says(box, f"touch go; {WAIT_FOR.format('survived')}; echo next") == "next\n"
        await says(box, "yes &")
        for number in range(20):
            assert await says(box, f"echo {number}") == f"{number}\n"
        await says(box, f"setsid sleep {every.mark} &")
        eventually(lambda: len(every.sleepers()) == 2)
    assert not every.sleepers()


async def test_a_time_out_ends_everything_and_the_sandbox_goes_on(every):
    sleep = f"sleep {every.mark}"
    command = f"trap '' TERM; (env -i setsid {sleep} &); echo so far; timeout 600 {sleep}; echo x"
    async with every.start() as box:
        running = asyncio.create_task(box.run(command, 1.5))
        while len(every.sleepers()) < 2 and not running.done():
            await asyncio.sleep(0.02)
        result = await running
        assert (result.exit_code, result.output) == (None, b"so far\n")
        assert not every.sleepers()
        assert await says(box, "echo again") == "again\n"


async def test_cancelling_leaves_no_process(every):
    async def work():
        await every.says(f"setsid sleep {every.mark} & sleep {every.mark}")

    task = asyncio.create_task(work())
    while len(every.sleepers()) < 2 and not task.done():
        await asyncio.sleep(0.02)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not every.sleepers()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_killing_crossfix_leaves_no_process(every, number):
    script = f"""
import asyncio, pathlib
from tests.sandboxes.rig import Rig
rig = Rig(pathlib.Path({str(every.root)!r}), **{every.settings!r})
asyncio.run(rig.says("setsid sleep {every.mark} & sleep {every.mark} & yes", output_mb=10**6))
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[2]) as host:
        try:
            eventually(lambda: len(every.sleepers()) == 2)
        finally:
            host.send_signal(number)
    eventually(lambda: not every.sleepers(), 20)


@pytest.mark.parametrize("command", ["kill $PPID", "kill -9 $PPID", "kill -9 $$", "kill -9 0"])
async def test_a_command_that_kills_its_own_shells_is_a_result(every, command):
    async with every.start() as box:
        assert (await box.run(command, 60)).exit_code is not None
        assert await says(box, "echo again") == "again\n"


async def test_a_sandbox_that_is_removed_from_outside_is_an_error(every):
    async with every.start() as box:
        await says(box, f"sleep {every.mark} &")
        eventually(every.sleepers)
        (sleeper,) = every.sleepers()
        runner = sleeper.parent()
        assert runner.cmdline()[-1].endswith("runner.sh")
        runner.kill()
        try:
            with pytest.raises(SandboxError, match="went away"):
                await box.run("true", 60)
        finally:
            if every.settings["kind"] == "none":
                sleeper.kill()


async def test_long_output_keeps_its_head_and_tail(every):
    async with every.start(output_mb=20) as box:
        result = await box.run("seq 1000000", 120)
        assert (result.exit_code, result.total_bytes) == (0, 6_888_896)
        assert result.output.startswith(b"1\n2\n")
        assert result.output.endswith(b"\n1000000\n")
        assert f"[... {6_888_896 - KEPT_BYTES:,} bytes omitted ...]".encode() in result.output
        endless = await box.run("yes", 120)
        assert endless.exit_code == 137
        assert endless.output.endswith(b"[stopped: more than 20 MiB of output]\n")
        assert len(endless.output) < KEPT_BYTES + 100
        assert await says(box, "echo again") == "again\n"


async def test_500_processes_are_allowed(every):
    async with every.start() as box:
        await says(box, f"for i in $(seq 500); do sleep {every.mark} & done; sleep 0.5")
        eventually(lambda: len(every.sleepers()) == 500)
    assert not every.sleepers()


async def test_limits_stop_a_command_and_say_why(every):
    # It multiplies like a fork bomb, but would end at 255 processes if nothing stopped it.
    bomb = (
        f"b() {{ (($1)) && {{ b $(($1 - 1)) & b $(($1 - 1)) & }}; exec sleep {every.mark}; }}; b 7"
    )
    async with every.start(processes=50, memory_mb=100, file_mb=1) as box:
        result = await box.run(bomb, 120)
        assert result.exit_code == 137
        assert b"more than 50 processes" in result.output
        assert not every.sleepers()
        result = await box.run("(head -c 200000000 /dev/zero; sleep 100) | tail", 120)
        assert result.exit_code == 137
        assert b"more than 100 MiB of memory" in result.output
        result = await box.run("head -c 9000000 /dev/zero >huge", 120)
        assert b"File size limit exceeded" in result.output
        assert (every.copy / "huge").stat().st_size == 2**20
        await says(box, f"({WAIT_FOR.format('go')}; {bomb}) &")
        await says(box, f"sleep {every.mark} &")
        eventually(every.sleepers)
        (every.copy / "go").touch()
        eventually(lambda: not every.sleepers())
        assert await says(box, "echo again") == (
            "[background processes were stopped: they used more than 50 processes]\nagain\n"
        )
