"""One rollout: the agent's own loop on one task, and the reward for its patch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from crossfix.config import Config
from crossfix.core.errors import InfrastructureError
from crossfix.core.events import Replied
from crossfix.core.files import remove
from crossfix.repair import Observer
from crossfix.research.benchmarks import places, solving
from crossfix.research.benchmarks.graders.base import GradingJob
from crossfix.research.benchmarks.grading import DEFAULT_TIMEOUT, open_grader
from crossfix.research.benchmarks.predictions import read_patch, without_hidden_files
from crossfix.research.benchmarks.records import TaskRecord
from crossfix.research.training.policy import Policy
from crossfix.research.training.settings import RlSettings
from crossfix.runs.folder import RunFolder


@dataclass(frozen=True)
class Arena:
    config: Config
    settings: RlSettings
    answers: Sequence[Path]
    """Hidden from the sandbox."""

    async def play(self, record: TaskRecord, policy: Policy, folder: Path) -> float | str:
        """The reward, or why there is none. A failed sandbox must not count against the policy."""
        remove(folder)
        folder.mkdir(parents=True)
        run = RunFolder(folder / "run")
        try:
            done = await solving.solve(
                *(record, self._config(), run, folder / "checkout"),
                model=policy,
                observer=Observer(),
                answers=self.answers,
            )
            if done.status == "interrupted":
                return done.reason
            if not policy.segments:
                return "its first prompt leaves no room for a reply; raise `rl.max_length`"
            if self.settings.reward == "toy":
                return toy_reward(run)
            return await self._hidden_tests(record, run, folder)
        except InfrastructureError as error:
            return str(error)
        finally:
            remove(folder / "checkout")

    def check(self, record: TaskRecord) -> None:
        places.check(record, self.config, self.answers)

    def _config(self) -> Config:
        agent = self.config.agent
        limits = agent.limits.model_copy(update={"turns": self.settings.turns})
        alone = {"k": 1, "keep_start": False, "agent": agent.model_copy(update={"limits": limits})}
        return self.config.model_copy(update=alone)

    async def _hidden_tests(self, record: TaskRecord, run: RunFolder, folder: Path) -> float:
        if not (fix := without_hidden_files(read_patch(run.patch), record)).strip():
            return 0.0
        (logs := folder / "grading").mkdir()
        async with open_grader(record, self.config, folder / "checkout") as grade:
            return float((await grade(GradingJob(record, fix, logs, DEFAULT_TIMEOUT))).resolved)


def toy_reward(run: RunFolder) -> float:
    """The share of letters in the replies. It has nothing to do with repair: it only differs
    between rollouts of a model too small to pass a test, so that there is a gradient."""
    logs = (candidate.events() for candidate in run.candidates())
    replies = (event.reply for log in logs for event in log if isinstance(event, Replied))
    text = "".join(reply.message.content for reply in replies)
    return sum(map(str.isalpha, text)) / max(1, len(text))
