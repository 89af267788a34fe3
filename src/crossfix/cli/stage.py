"""`crossfix stage`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    plan: Annotated[Path, typer.Argument(help="OUT/.pipeline/LAUNCH/plan.json.")],
    folder: Annotated[str, typer.Argument(help="The step, such as bench/01.")],
    shard: Annotated[
        int | None, typer.Option(metavar="N", help="Without it, a sharded step is graded.")
    ] = None,
    worker: Annotated[bool, typer.Option("--worker", hidden=True)] = False,
) -> None:
    """Run one job of a pipeline. `crossfix pipeline` has the scheduler call this.

    \b
    Example, to run a failed job again by hand:
      crossfix stage sweep/.pipeline/LAUNCH/plan.json bench/01 --shard 3
    """
    from crossfix.research.pipeline.jobs import find_work, run_job, train_here

    (train_here if worker else run_job)(find_work(plan, folder, shard))
