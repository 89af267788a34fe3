"""QuixBugs' Python programs with a real model: crossfix against one shot of the same model.

    python -m benchmarks.small_model QUIXBUGS --model local:FILE.gguf [--half last] [--count N]

QUIXBUGS is a checkout of github.com/jkoppel/QuixBugs. These are small, well-known bugs that the
model may have seen. Each repository has all 40 faulty programs, no corrected one, and the tests of
one program, which are given as `--failing` and also grade the result. One shot sees the program and
no test; its reply is read as leniently as crossfix's. Tune only on the first half. Run it on a
quiet machine: the limit is by the clock.
"""

import argparse
import asyncio
import json
import shutil
import sys
import tempfile
import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from crossfix import repair
from crossfix.actions import visible_text
from crossfix.agent.answers import Unreadable, read_fix
from crossfix.agent.excerpts import pointed_at
from crossfix.config import Layer, load_config
from crossfix.core.messages import Message
from crossfix.core.task import Task, UserTest
from crossfix.models import Caller, Request, open_model
from crossfix.models.base import Sampling
from crossfix.runs.folder import RunFolder
from crossfix.testing import Examiner, Judge
from crossfix.workspace import open_workspace
from crossfix.workspace.changes import PLAIN, File
from tests.example import make_repo

TARGET, HALF, TEST_SECONDS, ONE_SHOT_TOKENS = 0.6, 20, 10, 1024
ONE_SHOT = "This program has a bug in one line. Give the corrected function.\n\n```python\n{}```"


def names_in(checkout):
    tests = (checkout / "python_testcases").glob("test_*.py")
    return sorted(test.stem.removeprefix("test_") for test in tests)


def make_task(checkout, name, folder):
    paths = [f"python_programs/{each}.py" for each in (*names_in(checkout), "node")]
    paths += [f"python_testcases/{each}.py" for each in (f"test_{name}", "load_testdata", "node")]
    paths += ["conftest.py", f"json_testcases/{name}.json"]
    files = {path: (checkout / path).read_bytes() for path in paths if (checkout / path).exists()}
    command = f"python -m pytest -q python_testcases/test_{name}.py"
    return Task(
        issue=f"`{name}` gives wrong results.",
        repo=make_repo(folder, files),
        tests=(UserTest(command=command, kind="bug"),),
    )


async def one_shot(model, judge, name):
    path = f"python_programs/{name}.py"
    places = [place for place in await pointed_at(judge, []) if place.path == path]
    source = judge.workspace.source
    messages = [
        Message(role="system", content="You are an expert programmer."),
        Message(role="user", content=ONE_SHOT.format(source.text(path))),
    ]
    sampling = Sampling(ONE_SHOT_TOKENS, thinks=False)
    reply = await model.complete(
        Request(Caller(1, "once", "planner"), messages, 1, sampling=sampling)
    )
    with suppress(Unreadable):
        edited = read_fix(visible_text(reply.message), source, places)
        return {path: File(PLAIN, data) for path, data in edited.items()}
    return {}


async def measure(model, config, task, name, folder):
    """Both patches are graded in a workspace of their own, by the original tests."""
    began = time.monotonic()
    record = await repair.fix(task, config, folder / "run", model=model)
    if record.status == "interrupted":
        raise SystemExit(record.reason)
    row = {"status": record.status, "calls": record.totals.calls}
    row["seconds"] = round(time.monotonic() - began)
    (folder / "grading").mkdir()
    async with open_workspace(task, config, RunFolder(folder / "grading"), print) as workspace:
        examiner, patch = Examiner(Judge(workspace)), RunFolder(folder / "run").patch
        fixes = {
            "crossfix": await workspace.read_patch(patch.read_bytes()) if patch.exists() else {},
            "one shot": await one_shot(model, examiner.judge, name),
        }
        for system, fix in fixes.items():
            run = await examiner.judge.run(examiner.user_tests[0], fix)
            row[system] = bool(fix) and run.outcome == "pass"
    return row


async def main(options):
    checkout = options.quixbugs.absolute()
    if len(names := names_in(checkout)) != 2 * HALF:
        raise SystemExit(f"{checkout} is not a checkout of QuixBugs")
    chosen = (names[:HALF] if options.half == "first" else names[HALF:])[options.skip :]
    settings = {
        "k": 1,
        "model.name": options.model,
        "model.base_url": options.base_url,
        "agent.limits.seconds": options.seconds,
        "sandbox.command_timeout": TEST_SECONDS,
    }
    config = load_config(
        "default", [Layer.setting("benchmark", *item) for item in settings.items()]
    )
    rows = []
    async with AsyncExitStack() as stack:
        out = options.out or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model = await stack.enter_async_context(open_model(config.model, print))
        for name in chosen[: options.count]:
            folder = out.absolute() / name
            if not (result := folder / "result.json").exists():
                for part in ("repo", "run", "grading"):
                    shutil.rmtree(folder / part, ignore_errors=True)
                task = make_task(checkout, name, folder / "repo")
                result.write_text(json.dumps(await measure(model, config, task, name, folder)))
            rows.append(json.loads(result.read_text()))
            print(
                f"{name:<28}",
                *(f"{key}: {value}" for key, value in rows[-1].items()),
                sep="  ",
                flush=True,
            )
    ours, once = (sum(row[system] for row in rows) for system in ("crossfix", "one shot"))
    print(
        f"Of {len(rows)}: crossfix {ours}, one shot {once}. Target: {TARGET:.0%}, and twice that."
    )
    return ours < max(TARGET * len(rows), 2 * once)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("quixbugs", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--base-url")
    parser.add_argument("--half", choices=["first", "last"], default="first", help="by name")
    parser.add_argument("--count", type=int, default=HALF, help="how many of that half")
    parser.add_argument("--skip", type=int, default=0, help="how many to pass over first")
    parser.add_argument("--seconds", type=float, default=300, help="for each bug")
    parser.add_argument("--out", type=Path, help="keeps the runs; a second call carries on there")
    sys.exit(asyncio.run(main(parser.parse_args())))
