"""Runs Multi-SWE-bench's harness on the one task in the current folder: `python -m ... SECONDS`.

Its own command line has no time limit, and first clones every repository and builds base images,
none of which a published image needs.
"""

import importlib
import sys
from typing import Any


def _step(module: str, *arguments: str) -> Any:
    harness = importlib.import_module(f"multi_swe_bench.harness.{module}")
    shared = ["--workdir", "work", "--dataset_files", "dataset.jsonl", "--log_dir", "."]
    parsed = harness.get_parser().parse_args(use_config=False, args=[*shared, *arguments])
    return harness.CliArgs.from_dict(vars(parsed))


def main(seconds: str) -> None:
    tests = _step("run_evaluation", "--mode", "instance_only", "--patch_files", "preds.jsonl")
    if not tests.instances:
        sys.exit("this version of multi-swe-bench does not know the repository")
    tests.fix_patch_run_cmd = f"timeout {seconds} {tests.instances[0].fix_patch_run()}"
    tests.run()
    _step("gen_report", "--mode", "evaluation", "--output_dir", ".").run()


if __name__ == "__main__":
    main(sys.argv[1])
