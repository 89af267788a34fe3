"""The bundled example: a small repository with a bug, and replies that repair it."""

import shutil
from pathlib import Path

from crossfix.agent import Observer
from crossfix.config import PRESETS, Config, read_yaml
from crossfix.core.git import git
from crossfix.core.messages import Message, Reply
from crossfix.core.task import Task
from crossfix.repair.commands import SILENT, check_settings, start
from crossfix.repair.folder import new_record, new_run
from crossfix.repair.recorded import Recorded, store_replies
from crossfix.runs.folder import RunRecord

DEMO = PRESETS / "demo"
RECORDED_CANDIDATES = 3


async def make_example(folder: Path) -> Task:
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(DEMO / "repo", folder, ignore=skipped, dirs_exist_ok=True)
    author = ("-c", "user.name=crossfix", "-c", "user.email=crossfix@localhost")
    await git("init", "-q", "-b", "main", cwd=folder)
    await git("add", "-A", cwd=folder)
    await git(*author, "commit", "-q", "--allow-empty", "-m", "Add durations", cwd=folder)
    return Task(issue=(DEMO / "issue.md").read_text(encoding="utf-8"), repo=folder)


async def demo(
    config: Config, out: Path, *, recorded: bool, observer: Observer = SILENT
) -> RunRecord:
    with new_run(out) as run:
        task = await make_example(run.path / "example")
        check_settings(task, config)
        if recorded:
            store_replies(
                (
                    Recorded(candidate=int(number), reply=_reply(text))
                    for number, texts in read_yaml(DEMO / "replies.yaml").items()
                    for text in texts
                ),
                run,
            )
        return await start(run, new_record(task, config), config, observer, None)


def _reply(text: str) -> Reply:
    return Reply(message=Message(role="assistant", content=text))
