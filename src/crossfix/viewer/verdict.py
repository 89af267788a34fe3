"""How a run came out, in plain words: its true status, why it has no patch, and why each lost."""

from crossfix.core.text import some
from crossfix.runs.folder import RunFolder, RunRecord
from crossfix.runs.matrix import Matrix
from crossfix.runs.selection import Selection
from crossfix.viewer.folders import text_of

_STUCK = "Say in the issue where to look, give a test with --failing, or try a larger model."
_ENDINGS = {
    **{
        limit: (f"reached the limit on {limit} with no fix", "Raise it, under agent.limits.")
        for limit in ("turns", "calls", "tokens", "cost", "time")
    },
    "finished": ("finished without changing the source", _STUCK),
    "format_errors": (
        "kept writing replies with no command to run",
        "Try another --action-format; crossfix doctor tests the model.",
    ),
    "context": (
        "did not fit in the model's context window",
        "Serve the model with a larger window, or shorten the issue.",
    ),
}
"""How a candidate ended without a patch, and the remedy."""


def causes_of_no_patch(
    run: RunFolder, record: RunRecord, selection: Selection | None
) -> list[tuple[str, str]]:
    """Each with its remedy. Candidates that fared alike share one."""
    if record.status != "no_patch":
        return []
    excluded = {each.name: each.excluded for each in selection.candidates} if selection else {}
    alike: dict[tuple[str, str], list[str]] = {}
    for name, summary in record.candidates.items():
        if summary.ending and not text_of(run, run.candidate(name).patch):
            cause = _ENDINGS.get(summary.ending, (summary.reason, _STUCK))
        else:
            why = excluded.get(name) or "it has no fix"
            cause = f"cannot be used: {why}", "A patch must change the starting tree's source."
        alike.setdefault(cause, []).append(name)
    return [
        (f"Candidate{'s' * (len(names) > 1)} {some(names)} {what}.", remedy)
        for (what, remedy), names in alike.items()
    ]


def losses(matrix: Matrix, selection: Selection) -> dict[str, str]:
    """For each candidate whose patch could have won, and is not the winner's."""
    patches = {name: patch for patch in matrix.patches() for name in patch.names}
    if not (winner := patches.get(selection.winner or "")):
        return {}
    heard, said = selection.referee.patches if selection.referee else [], {}
    scores = {standing.name: standing.score or 0 for standing in selection.candidates}
    for name, patch in patches.items():
        if patch == winner:
            continue
        passed = [test for test in matrix.tests if test.valid and test.passed_by(winner)]
        failed = [t.label for t in passed if patch.tested_as(t) and not t.passed_by(patch)]
        if failed:
            said[name] = f"lost: it fails {some(failed, 3)}, which the winner passes"
        elif scores.get(name, 0) < scores.get(winner.name, 0):
            said[name] = "lost on its score, though it fails no test that the winner passes"
        elif {*patch.names} & {*heard}:
            said[name] = "lost the tie-break: no test, nor the referee's, tells it from the winner"
        else:
            said[name] = "lost the tie-break: it fails no test that the winner passes"
    return said
