"""Choosing the tests and the diff that a candidate ends with."""

from dataclasses import replace

from crossfix.agent.context import Journal, RunContext
from crossfix.agent.sandbox import Draft
from crossfix.core.files import remove
from crossfix.testing import Suite, baseline, build_suite, load_candidate
from crossfix.testing.suite import SCRIPT
from crossfix.workspace.changes import Changes, Proposal
from crossfix.workspace.share import read_share, write_share

MOST_EARLIER_PATCHES = 4


async def restore_tests(
    context: RunContext, journal: Journal, suite: Suite, most_retired: int
) -> bool:
    """Put back each valid test that was deleted, or weakened, without being retired. A gate
    refuses that, but a candidate can do it after its last gate. Returns whether there was one."""

    async def is_valid(label: str, among: Suite) -> bool:
        test = next((test for test in among.tests if test.own_name == label), None)
        return test is not None and (await baseline(context.judge, test)).valid

    excused, share = list(suite.retired)[:most_retired], dict(suite.share)
    for label in journal.state.valid_tests:
        name, script = label.partition("/")[2], f"tests/{label}"
        if name in excused or await is_valid(label, suite):
            continue
        for handover in reversed(journal.state.handovers):
            then = read_share(journal.folder.handover(handover.snapshot).share)
            if script in then:
                helpers = {path: file for path, file in then.items() if not SCRIPT.fullmatch(path)}
                restored = {**helpers, **share, script: then[script]}
                if await is_valid(label, build_suite(suite.author, restored, suite.test_changes)):
                    share = restored
                    if (reason := f"tests/retired/{name}.reason") in suite.share:
                        remove(journal.folder.share / reason)
                    break
    missing = {path: file for path, file in share.items() if suite.share.get(path) != file}
    if missing:
        write_share(missing, journal.folder.share)
    return bool(missing)


async def best_tested(
    context: RunContext, journal: Journal, work: Draft, *, finished: bool
) -> tuple[Proposal, str | None]:
    """The last diff, unless one from a handover passes more tests; then that handover too."""
    earlier, test_changes = await _earlier_patches(context, journal, work)
    if not earlier:
        return work.proposal, None
    suite = build_suite(work.suite.author, work.suite.share, test_changes)

    async def failures(fix: Changes) -> float:
        examiner = context.examiner
        failed = sum(verdict.failed for verdict in await examiner.verdicts(suite, fix))
        failed += bool(fix and (await examiner.project.run(fix, suite.set_aside)).failure)
        # A candidate that was stopped with nothing did not mean to end so.
        return failed + (0 if fix or finished else 0.5)

    best, kept, fewest = work.proposal, None, await failures(work.proposal.fix)
    for name, fix in earlier.items():
        if fewest and (failed := await failures(fix)) < fewest:
            best, kept, fewest = replace(work.proposal, fix=fix, tests=test_changes), name, failed
    return best, kept


async def _earlier_patches(
    context: RunContext, journal: Journal, work: Draft
) -> tuple[dict[str, Changes], Changes]:
    """The other patches by handover, newest first, and the test files to judge them with."""
    seen = {b"", await context.workspace.diff(work.proposal.fix)}
    earlier, test_changes = dict[str, Changes](), work.proposal.tests
    for handover in reversed(journal.state.handovers):
        folder = journal.folder.handover(handover.snapshot)
        if len(earlier) < MOST_EARLIER_PATCHES and (patch := folder.patch.read_bytes()) not in seen:
            seen.add(patch)
            then = await load_candidate(context.workspace, folder.name, folder.path)
            earlier[handover.snapshot] = then.fix or {}
            # A reset of the whole tree takes the test files with it.
            test_changes = test_changes or then.suite.test_changes
    return earlier, test_changes
