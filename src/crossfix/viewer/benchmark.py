"""The page of a benchmark: a list of tasks, and each task's page packed inside it."""

import base64
import os
import signal
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import repeat

from crossfix.core.errors import InputError
from crossfix.research.benchmarks.folder import BenchmarkFolder, TaskResult
from crossfix.runs.folder import RunFolder
from crossfix.viewer import run as run_view
from crossfix.viewer.page import as_typed, render_page, render_part
from crossfix.viewer.sources import runs_of

ROOM = 128_000_000
"""Characters of turns, files and logs, before packing. The tasks have equal shares."""
FEW_TASKS, MOST_WORKERS = 8, 8


@dataclass(frozen=True)
class TaskPage:
    status: str = "not_started"
    title: str = ""
    strength: str = ""
    candidates: int = 0
    turns: int = 0
    tokens: int = 0
    seconds: float = 0
    packed: str = ""
    """Its HTML, deflated, in base 64. The browser unpacks only the one that is opened."""


def benchmark_page(folder: BenchmarkFolder) -> str:
    manifest, runs = folder.manifest(), runs_of(folder)
    results = folder.results() if folder.results_file.exists() else None
    grades = results.tasks if results else {}
    room = min(run_view.ROOM, ROOM // max(1, len(runs)))
    jobs = (runs.values(), repeat(room), map(grades.get, runs))
    if len(runs) <= FEW_TASKS:
        made = list(map(_task_page, *jobs))
    else:
        workers, deaf = min(MOST_WORKERS, os.cpu_count() or 1), (signal.SIGINT, signal.SIG_IGN)
        with ProcessPoolExecutor(workers, initializer=signal.signal, initargs=deaf) as pool:
            made = list(pool.map(_task_page, *jobs))
    pages = dict.fromkeys(manifest.tasks, TaskPage()) | dict(zip(runs, made, strict=True))
    return render_page(
        "benchmark.html",
        name=folder.path.name,
        folder=as_typed(folder.path),
        manifest=manifest,
        results=results,
        grades=grades,
        pages=pages,
        statuses=Counter(page.status for page in pages.values()),
    )


def _task_page(run: RunFolder, room: int, graded: TaskResult | None) -> TaskPage:
    try:
        values = run_view.describe(run, room, graded)
    except (InputError, OSError) as error:
        return TaskPage("damaged", str(error))
    html = render_part("article.html", in_benchmark=True, **values)
    return TaskPage(
        status=values["record"].status,
        title=values["title"],
        strength=values["selection"].strength
        if values["record"].winner and values["selection"]
        else "",
        candidates=sum(not author.is_referee for author in values["authors"]),
        turns=values["total"].turns,
        tokens=values["total"].usage.tokens,
        seconds=values["seconds"],
        packed=base64.b64encode(zlib.compress(html.encode(), 3)).decode(),
    )
