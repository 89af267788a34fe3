"""Asks the model about patches that tie, and runs its probes on each of them. Only the tests
that it leaves can reorder the patches."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from crossfix.agent import Actor, RunContext, State, run_agent
from crossfix.config import read_yaml
from crossfix.config.agent import END, AgentConfig, Phase
from crossfix.config.load import PRESETS
from crossfix.core.concurrency import gather
from crossfix.core.errors import CrossfixError, SandboxError
from crossfix.core.files import write_atomically
from crossfix.core.messages import REFEREE_NUMBER
from crossfix.core.text import elide, printable
from crossfix.models.base import Caller
from crossfix.runs.folder import CandidateFolder
from crossfix.runs.matrix import REFEREE_AUTHOR
from crossfix.testing import (
    Baseline,
    Candidate,
    Execution,
    Judge,
    Test,
    baseline,
    build_suite,
    load_candidate,
    make_test,
)
from crossfix.workspace.changes import Changes
from crossfix.workspace.share import read_share

PROBE = re.compile(r"probes/[^/]+\.sh")
ORIGINAL = "the original code"
MOST_SCRIPTS = 8
"""Run after one command; the others wait for the next."""
FEWEST_CHARS = 300


class Probes:
    def __init__(
        self, judge: Judge, share: Path, fixes: Mapping[str, Changes], max_chars: int
    ) -> None:
        """`max_chars` is how many characters of output one report may hold."""
        self._judge, self._share, self._max_chars = judge, share, max_chars
        self._trees: dict[str, Changes] = {ORIGINAL: {}, **fixes}
        self._reported: dict[str, str] = {}

    async def report(self) -> str:
        """On the scripts that are new, or whose files have changed."""
        share = await asyncio.to_thread(read_share, self._share)
        probes = [path for path in sorted(share) if PROBE.fullmatch(path)]
        scripts = [
            *build_suite(REFEREE_AUTHOR, share, {}).tests,
            *(make_test(REFEREE_AUTHOR, None, path, share, {}) for path in probes),
        ]
        fresh = [each for each in scripts if self._reported.get(each.path) != each.key]
        fresh = fresh[:MOST_SCRIPTS]
        self._reported |= {script.path: script.key for script in fresh}
        return "\n\n".join(
            await gather(self._try(each, self._max_chars // len(fresh)) for each in fresh)
        )

    async def _try(self, script: Test, max_chars: int) -> str:
        executions = await gather(self._judge.run(script, fix) for fix in self._trees.values())
        results = dict(zip(self._trees, executions, strict=True))
        groups = defaultdict(list)
        for tree, execution in results.items():
            groups[_ending(execution), self._judge.output(execution).strip()].append(tree)
        if script.kind:
            del results[ORIGINAL]
            summary = _judge_test(await baseline(self._judge, script), results)
        else:
            kinds = sum(trees != [ORIGINAL] for trees in groups.values())
            summary = "the patches differ" if kinds > 1 else "the same on every patch"
        lines = [f"== $SHARE/{script.path}: {summary}"]
        (_, reference), *_ = groups
        for (ending, output), trees in groups.items():
            shown = output if ORIGINAL in trees else _beside(reference, output)
            shown = elide(shown, max(max_chars // len(groups), FEWEST_CHARS))
            lines.append(f"-- {', '.join(trees)} [{ending}]\n{shown}".rstrip())
        return "\n".join(lines)


def _beside(original: str, output: str) -> str:
    """Only the lines that differ from the original code's, where that is shorter."""
    old, new = original.splitlines(), output.splitlines()
    if len(old) != len(new):
        return output
    pairs = enumerate(zip(old, new, strict=True), 1)
    changed = [f"line {number}: {line}" for number, (was, line) in pairs if line != was]
    return min(output, "\n".join([f"As on {ORIGINAL}, but:", *changed]), key=len)


def _ending(execution: Execution) -> str:
    return "timed out" if execution.outcome == "timeout" else f"exit {execution.exit_code}"


def _judge_test(before: Baseline, results: Mapping[str, Execution]) -> str:
    if before.flaw:
        return f"it will not count: {before.flaw}"
    if not before.valid:
        did, folder = ("passes", "regression") if before.kind == "bug" else ("fails", "bug")
        return f"it will not count, since {ORIGINAL} {did} it. Mend it, or move it to {folder}/"
    passing = [name for name, after in results.items() if before.met_by(after)]
    if not passing:
        return "every patch fails it. Unless they are all wrong, mend it or delete it"
    if len(passing) == len(results):
        return "every patch passes it"
    return f"it separates the patches, in favour of {', '.join(passing)}"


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
