"""Has the model write tests from the issue, on a starting tree that holds no candidate's change."""

from collections.abc import Sequence
from dataclasses import replace

from crossfix.agent import Actor, RunContext, run_agent
from crossfix.config import read_yaml
from crossfix.config.agent import END, Phase
from crossfix.config.load import PRESETS
from crossfix.runs.folder import ISSUE_TESTS
from crossfix.testing import Candidate, load_candidate

PHASE = "write_tests"


async def with_issue_tests(context: RunContext, candidates: list[Candidate]) -> list[Candidate]:
    """A lone change always gets them, since its own tests are only its author's word. Several get
    them if none brings a bug test. The writer has no patch, so they join the first one's suite."""
    if not _wanted(candidates):
        return candidates
    agent, folder = context.config.agent, context.run.candidate(ISSUE_TESTS)
    prompts = read_yaml(PRESETS / "issue_tests.yaml")
    phase = Phase(brief=prompts.pop("brief"), done=END, giveup=END, gate="bug_test")
    settings = {
        "start": PHASE,
        "phases": {PHASE: phase},
        "prompts": agent.prompts.model_copy(update=prompts),
        "gates": True,
    }
    context.observer.notify("Writing tests from the issue, without sight of any change.")
    await run_agent(context, Actor(1, folder, agent.model_copy(update=settings), makes_patch=False))
    written = await load_candidate(context.workspace, ISSUE_TESTS, folder.path)
    first, *others = candidates
    suite = replace(first.suite, tests=(*first.suite.tests, *written.suite.tests))
    return [replace(first, suite=suite), *others]


def _wanted(candidates: Sequence[Candidate]) -> bool:
    brought = any(candidate.suite.of_kind("bug") for candidate in candidates)
    return any(candidate.fix for candidate in candidates) and (len(candidates) == 1 or not brought)
