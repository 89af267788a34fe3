"""`crossfix grade`."""

import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crossfix.cli import options
from crossfix.core.errors import InfrastructureError, InputError
from crossfix.core.text import counted, printable

if TYPE_CHECKING:
    from crossfix.research.benchmarks.folder import Grades


def command(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="What `bench` wrote.")],
    candidates: Annotated[
        bool, typer.Option("--candidates", help="Grade every candidate: pass@1 and the oracle.")
    ] = False,
    workers: Annotated[
        int | None, typer.Option(min=1, max=256, help="Tasks at once. Unset: half of the cores.")
    ] = None,
    shard: Annotated[
        str | None,
        typer.Option(metavar="I/N", help="Grade one part; a last plain call writes results.json."),
    ] = None,
    timeout: Annotated[
        float, typer.Option(min=0.001, metavar="SECONDS", help="For the tests of one patch.")
    ] = 1800,
    grader: Annotated[
        str, typer.Option(metavar="harness|sb-cli", help="sb-cli grades on SWE-bench's servers.")
    ] = "harness",
    subset: Annotated[
        str | None, typer.Option(metavar="NAME", help="For sb-cli. Unset: by the dataset's name.")
    ] = None,
    sandbox: Annotated[
        str | None, typer.Option(metavar="KIND", help="For local records. Unset: as in `bench`.")
    ] = None,
    assignments: options.Assignments = None,
    submission: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the leaderboard's folder there.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print results.json.")] = False,
) -> None:
    """Run the hidden tests on a benchmark's predictions.

    Exits 3 if a task has no prediction or could not be graded; it counts as not resolved.
    """
    from crossfix.cli.batch_progress import run_watched
    from crossfix.config import Layer
    from crossfix.config.layers import resolve
    from crossfix.research.benchmarks.datasets import Shard
    from crossfix.research.benchmarks.folder import BenchmarkFolder
    from crossfix.research.benchmarks.graders.sb_cli import subset_for
    from crossfix.research.benchmarks.grading import Grading, grade
    from crossfix.research.benchmarks.submission import check_destination, write_submission

    if grader not in ("harness", "sb-cli"):
        raise InputError(f"--grader is harness or sb-cli, not `{grader}`")
    if submission and shard:
        raise InputError("--submission needs the whole benchmark: leave out --shard")
    if submission:
        check_destination(submission)
    folder = BenchmarkFolder(directory.resolve())
    manifest = folder.manifest()
    layers = [
        Layer(str(folder.manifest_file), manifest.environment),
        *options.layers_from(assignments=assignments, sandbox=sandbox),
    ]
    plan = Grading(
        folder,
        resolve(None, layers=layers),
        candidates=candidates,
        shard=Shard.parse(shard),
        workers=workers or max(1, min(16, (os.cpu_count() or 1) // 2)),
        timeout=timeout,
        hosted=(subset or subset_for(manifest.dataset)) if grader == "sb-cli" else None,
    )
    results = run_watched(lambda progress: grade(plan, progress))
    typer.echo(results.model_dump_json() if as_json else _summary(results))
    if submission and not results.ungraded():
        write_submission(folder, results, submission)
    if ungraded := results.ungraded():
        name, reason = next(iter(ungraded.items()))
        unwritten = ", so no submission was written" if submission else ""
        raise InfrastructureError(
            f"no verdict for {counted(len(ungraded), 'task')}{unwritten}; {name}: {reason}"
        )


def _summary(results: "Grades") -> str:
    def share(number: int) -> str:
        return f"{number:,} of {results.total:,} ({number / max(1, results.total):.1%})"

    outcomes = Counter(task.verdict.outcome for task in results.tasks.values())
    del outcomes["RESOLVED"]
    lines = [f"{printable(results.system)} resolves {share(len(results.resolved))}"]
    lines += [f"  {number:>5,}  {outcome}" for outcome, number in outcomes.most_common()]
    if results.oracle is not None:
        lines.append(f"pass@1 {results.pass_at_1:.1%}, oracle {share(len(results.oracle))}")
    return "\n".join(lines)
