"""Asks the model about patches that tie. Only the tests that it leaves can reorder them."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from crossfix.agent import Actor, RunContext, State, run_agent
from crossfix.config import read_yaml
from crossfix.config.agent import END, AgentConfig, Phase
from crossfix.config.load import PRESETS
from crossfix.core.errors import CrossfixError, SandboxError
from crossfix.core.files import write_atomically
from crossfix.core.messages import REFEREE_NUMBER
from crossfix.core.text import elide, printable
from crossfix.models.base import Caller
from crossfix.runs.folder import CandidateFolder
from crossfix.runs.matrix import REFEREE_AUTHOR
from crossfix.selection.probes import MOST_SCRIPTS, Probes
from crossfix.testing import Candidate, Test, load_candidate

PHASE = "referee"
HEARING = "hearing.json"
EXAMPLE_CHARS = 600


class Hearing(BaseModel):
    """One question to the referee. It lies beside the referee's events."""

    patches: dict[str, str]
    """A candidate's name for each digest."""
    over: bool = False
    done: bool = False
    """It left by `phase done`. Otherwise nothing that it wrote counts."""
    memo: str = ""


class Referee:
    """Holds hearings. One that was interrupted goes on where it stopped."""

    def __init__(self, context: RunContext) -> None:
        self._context, self._config = context, context.config.selection.referee

    @property
    def available(self) -> bool:
        return self._config.enabled and self._context.model is not None

    def hearings(self) -> dict[Path, Hearing]:
        """By folder, oldest first."""
        files = filter(Path.exists, (each.path / HEARING for each in self._context.run.hearings()))
        return {file.parent: Hearing.model_validate_json(file.read_bytes()) for file in files}

    async def tests(self, folder: Path) -> Sequence[Test]:
        loaded = await load_candidate(self._context.workspace, REFEREE_AUTHOR, folder)
        return loaded.suite.tests[:MOST_SCRIPTS]

    async def hear(self, tied: Sequence[Candidate]) -> tuple[Path, Hearing]:
        hearing = Hearing(patches={candidate.digest: candidate.name for candidate in tied})
        folder = self._open(hearing)
        names = ", ".join(hearing.patches.values())
        self._context.observer.notify(f"No test separates {names}: asking the referee.")
        try:
            # The agent checks its time between turns. This ends a turn that never does.
            async with asyncio.timeout(2 * self._config.seconds):
                hearing.done, hearing.memo = _conclusion(await self._ask(tied, folder))
        except SandboxError:
            raise
        except (CrossfixError, TimeoutError) as error:
            hearing.memo = str(error) or "it ran out of time"
            self._context.observer.notify(f"The ranking stands without the referee: {hearing.memo}")
        hearing.over = True
        _store(hearing, folder)
        return folder.path, hearing

    def _open(self, hearing: Hearing) -> CandidateFolder:
        for path, latest in list(self.hearings().items())[-1:]:
            if latest.patches.keys() == hearing.patches.keys():
                return CandidateFolder(path)
        folder = self._context.run.new_hearing()
        for name in ("probes", "tests/bug", "tests/regression"):
            (folder.share / name).mkdir(parents=True, exist_ok=True)
        _store(hearing, folder)
        return folder

    async def _ask(self, tied: Sequence[Candidate], folder: CandidateFolder) -> State:
        context = self._context
        assert context.model
        # At about four characters a token, the patches take at most a quarter of the window.
        window = context.model.traits(Caller(REFEREE_NUMBER, PHASE, "planner")).context_tokens
        max_chars = min(context.config.agent.output_chars, window // 2)
        fixes = {candidate.name: candidate.fix or {} for candidate in tied}
        referee = Actor(
            REFEREE_NUMBER,
            folder,
            self._agent_config(),
            makes_patch=False,
            variables=self._variables(tied, min(max_chars, window // len(tied))),
            after_command=Probes(context.judge, folder.share, fixes, max_chars).report,
        )
        return await run_agent(context, referee)

    def _variables(self, tied: Sequence[Candidate], max_chars: int) -> dict[str, Any]:
        def text(data: bytes, limit: int) -> str:
            return elide(printable(data.decode(errors="replace")).rstrip("\n"), limit)

        scripts = {test.kind: test.script for each in tied for test in each.suite.tests}
        return {
            "patches": [{"name": each.name, "diff": text(each.patch, max_chars)} for each in tied],
            "examples": [text(script, EXAMPLE_CHARS) for script in scripts.values()],
            "turns": self._config.turns,
        }

    def _agent_config(self) -> AgentConfig:
        agent = self._context.config.agent
        prompts = read_yaml(PRESETS / "selection" / "referee.yaml")
        prompts.update(self._config.prompts.items())
        limits = {"turns": self._config.turns, "seconds": self._config.seconds, "phase_turns": None}
        return agent.model_copy(
            update={
                "start": PHASE,
                "phases": {PHASE: Phase(brief=prompts.pop("brief"), done=END, giveup=END)},
                "prompts": agent.prompts.model_copy(update=prompts),
                "skills": {},
                "limits": agent.limits.model_copy(update=limits),
            }
        )


def _store(hearing: Hearing, folder: CandidateFolder) -> None:
    write_atomically(folder.path / HEARING, hearing.model_dump_json(indent=2) + "\n")


def _conclusion(state: State) -> tuple[bool, str]:
    assert state.ended
    if state.ended.ending != "finished":
        return False, f"it {state.ended.reason}"
    return state.handovers[-1].cause == "done", state.handovers[-1].memo
