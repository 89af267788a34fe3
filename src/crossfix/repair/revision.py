"""Candidates that begin where an earlier run's winner ended, and answer the user's feedback."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from crossfix.agent import Actor, RunContext, State
from crossfix.config import read_yaml
from crossfix.config.agent import END, Phase
from crossfix.config.load import PRESETS
from crossfix.core.files import remove
from crossfix.core.task import Task
from crossfix.core.text import elide, printable, some
from crossfix.runs.folder import CandidateFolder, Revision, RunFolder, RunRecord
from crossfix.testing import Candidate, load_candidate
from crossfix.testing.suite import KINDS, SCRIPT
from crossfix.workspace.share import read_share, write_share
from crossfix.workspace.trees import make_folders

PHASE = "fix"
MOST_FINDINGS, FINDING_CHARS = 8, 1000


def _text(name: str) -> str:
    return str(read_yaml(PRESETS / "revision.yaml")[name])


def with_feedback(task: Task, feedback: str) -> Task:
    """It becomes part of the issue, so that tests may use its names, and the referee reads it."""
    issue = f"{task.issue}\n\n{_text('heading')}\n{feedback}".strip()
    return task.model_copy(update={"issue": issue})


def revision_of(earlier: RunFolder, record: RunRecord, feedback: str) -> Revision:
    then, selection = record.revises, earlier.read_selection()
    handovers = State.of(earlier.candidate(str(record.winner)).events()).handovers
    memos = [elide(each.memo, FINDING_CHARS) for each in handovers if not each.by_harness]
    findings = dict.fromkeys(filter(None, [*(then.findings if then else []), *memos]))
    return Revision(
        runs=[*(then.runs if then else []), earlier.path],
        feedback=feedback,
        findings=list(findings)[-MOST_FINDINGS:],
        doubts=selection.missing if selection else [],
    )


def copy_work(source: CandidateFolder, copy: CandidateFolder) -> None:
    remove(copy.path)
    write_share(read_share(source.share), copy.share)
    for kind in KINDS:
        make_folders(copy.share, f"tests/{kind}")
    for diff in filter(Path.exists, (source.tests_diff, source.patch)):
        shutil.copy(diff, copy.path)


@dataclass(frozen=True)
class Reviser:
    """Sets each candidate up with the earlier work, and holds it to the earlier tests."""

    context: RunContext
    revision: Revision
    earlier: Candidate

    @classmethod
    async def load(cls, context: RunContext, revision: Revision) -> Self:
        earlier = await load_candidate(context.workspace, "earlier", context.run.earlier.path)
        return cls(context, revision, earlier)

    def brief(self, actor: Actor) -> Actor:
        """One phase, behind the gate of `verify`. Its memo is the report."""
        if not actor.folder.log.exists():
            copy_work(self.context.run.earlier, actor.folder)
        agent, suite, revision = actor.config, self.earlier.suite, self.revision
        tools = agent.phases[PHASE].tools if PHASE in agent.phases else ()
        phase = Phase(brief=_text("brief"), done=END, giveup=END, gate="tests_pass", tools=tools)
        retired = agent.limits.retired_tests + len(suite.tests) + len(suite.retired)
        limits = agent.limits.model_copy(update={"retired_tests": retired})
        patch = printable(self.earlier.patch.decode(errors="replace")).rstrip("\n")
        doubts = [f"It was not verified: {doubt}." for doubt in revision.doubts]
        told = {
            "feedback": revision.feedback,
            "earlier_patch": elide(patch, agent.output_chars),
            "earlier_files": some(list({**(self.earlier.fix or {}), **suite.test_changes}), 30),
            "earlier_tests": [test.own_name for test in suite.tests],
            "earlier_findings": [*revision.findings, *doubts],
        }
        # A direct attempt begins at the starting tree, and any patch that passes would end it.
        direct = agent.direct.model_copy(update={"when": "never"})
        settings = {"start": PHASE, "phases": {PHASE: phase}, "limits": limits, "direct": direct}
        config = agent.model_copy(update=settings | {"code_chars": 0})  # It would be the old code.
        return replace(actor, config=config, variables={**actor.variables, **told})

    def restore_tests(self, folder: CandidateFolder) -> None:
        """Puts back each earlier test that is gone without a reason."""
        share, then = read_share(folder.share), self.earlier.suite.share
        gone = {
            path: file
            for path, file in then.items()
            if path not in share and f"tests/retired/{path.rpartition('/')[2]}.reason" not in share
        }
        if any(map(SCRIPT.fullmatch, gone)):
            write_share(gone, folder.share)

    def is_new(self, candidate: Candidate) -> bool:
        """The earlier patch passes its tests too, and must not win for that."""
        earlier = self.earlier
        same_tests = candidate.suite.test_changes == earlier.suite.test_changes
        same_scripts = {t.script for t in candidate.suite.tests} == {
            t.script for t in earlier.suite.tests
        }
        return not (candidate.digest == earlier.digest and same_tests and same_scripts)
