"""One self-contained page for a run or a benchmark."""

from crossfix.research.benchmarks.folder import BenchmarkFolder
from crossfix.runs.folder import RunFolder
from crossfix.viewer.benchmark import benchmark_page
from crossfix.viewer.run import run_page


def page_of(folder: RunFolder | BenchmarkFolder) -> str:
    return run_page(folder) if isinstance(folder, RunFolder) else benchmark_page(folder)
