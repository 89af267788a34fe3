"""`report.md`: what a maintainer needs to decide on the patch."""

from crossfix.core.files import write_atomically
from crossfix.core.text import counted, fenced, markdown_line, printable, some
from crossfix.runs.folder import RunFolder, RunRecord


def evidence_of(run: RunFolder, record: RunRecord) -> list[str]:
    """The selector's lines, then what the winner withdrew or had left out."""
    if record.winner is None:
        stopped = {n: c.reason for n, c in record.candidates.items() if c.ending != "finished"}
        ended = record.status == "no_patch"
        return [f"Candidate {name} {why}." for name, why in stopped.items() if why and ended]
    selection = run.read_selection()
    winner = record.candidates[record.winner]
    lines = [*selection.evidence] if selection else []
    if winner.ending not in (None, "finished"):
        lines.append(f"It was stopped early: it {winner.reason}.")
    lines += [f"It retired its test {name}: {why}" for name, why in winner.retired.items()]
    if left_out := [f"{path} ({why})" for path, why in winner.left_out.items()]:
        lines.append(f"Left out of the patch: {some(left_out, 20)}.")
    return lines


def cost_of(record: RunRecord) -> str:
    usage = record.totals
    parts = [counted(len(record.candidates), "candidate"), counted(usage.calls, "model call")]
    if usage.tokens:
        cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
        parts.append(f"{usage.prompt_tokens:,} prompt tokens{cached}")
        parts.append(f"{usage.completion_tokens:,} completion tokens")
    if usage.cost is not None:
        parts.append(f"${usage.cost:,.2f}")
    return ", ".join([*parts, f"{record.seconds:,.1f} s"])


def write_report(run: RunFolder, record: RunRecord) -> None:
    parts = [f"# crossfix: {record.status.replace('_', ' ')}", markdown_line(record.reason)]
    if run.replies.exists():
        parts.append("The model's replies were recorded; everything else ran live.")
    if record.winner and (account := record.candidates[record.winner].report):
        parts += ["## The model's account", fenced(printable(account), "text")]
    for title, diff in (("Patch", run.patch), ("Changes to tests", run.tests_diff)):
        if record.winner and diff.exists():
            text = printable(diff.read_bytes().decode(errors="replace")).rstrip("\n")
            parts += [f"## {title}", fenced(text, "diff")]
    if evidence := evidence_of(run, record):
        parts += ["## Evidence", "\n".join(f"- {markdown_line(line)}" for line in evidence)]
    parts += ["## Candidates", _table(record), cost_of(record)]
    write_atomically(run.report, "\n\n".join(parts) + "\n")


def _table(record: RunRecord) -> str:
    rows = ["| Candidate | Turns | Calls | Tokens | How it ended |", "|---|--:|--:|--:|---|"]
    for name, summary in record.candidates.items():
        notes = [
            summary.reason,
            *(f"retired {test}: {why}" for test, why in summary.retired.items()),
        ]
        ending = markdown_line("; ".join(notes))
        rows.append(
            f"| {markdown_line(name)}{' (winner)' * (name == record.winner)} | {summary.turns:,} "
            f"| {summary.usage.calls:,} | {summary.usage.tokens:,} | {ending} |"
        )
    return "\n".join(rows)
