"""Model calls and uncached prompt of both presets, for the same scripted commands.

python -m benchmarks.model_calls

The task is the demo's. The replies are scripted, so this measures the harness and no model.
"""

import asyncio
import shlex
import sys
import tempfile
from pathlib import Path

from crossfix import repair
from crossfix.config import Layer, load_config
from crossfix.repair.recorded import make_example
from tests.scripted import ScriptedServer, uncached_chars

TARGETS = {"calls": 0.25, "uncached": 0.5}
SUM = "sum(int(n) * SECONDS[unit] for n, unit in PART.findall(text))"
OTHER_SUM = "sum(int(part[1]) * SECONDS[part[2]] for part in PART.finditer(text))"
PARTIAL = "sum(int(n) * SECONDS[u] for n, u in PART.findall(text)[:2])"


def shows(text):
    return f"python3 -c 'import durations; print(durations.parse_duration(\"{text}\"))'"


def writes(path, script):
    return f'echo {shlex.quote(script)} > "$SHARE/{path}"'


def candidate(expression, text="1h30m5s", seconds=5405):
    """Every phase ends with a turn of its own for `phase done`."""
    old = "    return int(match[1]) * SECONDS[match[2]]"
    return {
        "reproduce": ["git ls-files", "cat -n durations.py", shows("1h30m")],
        "write_tests": [
            "cat tests/test_durations.py",
            writes("tests/bug/parts.sh", f'[ "$({shows(text)})" = {seconds} ]'),
        ],
        "localize": ["git grep -n 'PART\\|parse_duration'"],
        "find_tests": [
            "python3 -m unittest -v",
            writes("tests/regression/all.sh", "python3 -m unittest"),
        ],
        "fix": [
            f"line_edit durations.py 14 --expect '{old}' --with '    return {expression}'",
            shows("1h30m"),
        ],
        "verify": ['for test in "$SHARE"/tests/*/*.sh; do bash "$test"; echo $?; done'],
        "close": ["git diff"],
    }


REFEREE = {"referee": [writes("probes/parts.sh", f"{shows('1d2h3m4s')}; {shows('0s')}")]}
SCENARIOS = {
    # The script, and whether the targets apply.
    "all solve it, with one patch": ({"*": candidate(SUM)}, True),
    "all solve it, with two patches": ({2: candidate(OTHER_SUM), "*": candidate(SUM)}, True),
    "they disagree": (
        {2: candidate(PARTIAL, "1h30m", 5400), 5: candidate(OTHER_SUM), "*": candidate(SUM)},
        False,
    ),
}


async def measure(task, script, preset, out):
    with ScriptedServer(script | {0: REFEREE}) as server:
        config = load_config(preset, [Layer.setting("benchmark", "model.base_url", server.url)])
        record = await repair.fix(task, config, out)
    assert record.status == "verified", record.reason
    return {
        "candidates": len(record.candidates),
        "calls": len(server.calls),
        # Sampled candidates part ways at their first reply, so each has a cache of its own.
        # These scripted ones are copies, and in one cache all but the first would be free.
        "uncached": sum(
            uncached_chars([call for call in server.calls if call.candidate == number])
            for number in {call.candidate for call in server.calls}
        ),
        "uncached, one cache": uncached_chars(server.calls),
    }


async def main(scratch):
    task, missed = await make_example(scratch / "repo"), False
    for number, (name, (script, targeted)) in enumerate(SCENARIOS.items()):
        paper, default = [
            await measure(task, script, preset, scratch / f"{preset}{number}")
            for preset in ("paper", "default")
        ]
        print(f"{name:<32}{'paper':>9}{'default':>9}  ratio  (prompts in characters)")
        for figure in paper:
            ratio = default[figure] / paper[figure]
            target = TARGETS.get(figure) if targeted else None
            miss = target is not None and ratio > target
            missed |= miss
            note = f"  at most {target}: {'MISSED' if miss else 'met'}" if target else ""
            print(f"  {figure:<30}{paper[figure]:>9,}{default[figure]:>9,}  {ratio:.2f}{note}")
    return int(missed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(asyncio.run(main(Path(folder))))
