"""How often each ranking picks a right patch from public systems' patches for real bugs.

python -m benchmarks.pools

Nothing is run: ../shared/selection/pools.jsonl.gz records which model-written bug tests each patch
passes, and credits both. So the project's own tests and the referee play no part here.
"""

import gzip
import json
import random
import sys
from collections import defaultdict
from statistics import fmean

from crossfix import rank
from crossfix.runs.matrix import Matrix, MatrixCandidate, MatrixTest
from crossfix.selection.ranking import preset_config, token_pairs
from tests.needs import SHARED

K, DRAWS, TARGET = 8, 60, 0.5
DEFAULT = preset_config("default")
RULES = {
    "shortest": preset_config("shortest"),
    "without similarity": DEFAULT.model_copy(update={"similarity": False}),
    "default": DEFAULT,
}


def draws(pool):
    """Matrices of K patches, among which the pool's tests are dealt out."""
    candidates = [
        MatrixCandidate(
            name=str(number),
            patch_hash=patch["diff"],
            patch_bytes=len(patch["diff"]),
            token_pairs=token_pairs(patch["diff"].encode()),
        )
        for number, patch in enumerate(pool["patches"])
    ]
    for seed in range(DRAWS):
        drawn = random.Random(seed).sample(candidates, min(K, len(candidates)))
        tests = [
            MatrixTest(
                author=drawn[number % len(drawn)].name,
                kind="bug",
                name=str(number),
                before="fail",
                after={c.name: "pass" if test["passes"][int(c.name)] else "fail" for c in drawn},
            )
            for number, test in enumerate(pool["tests"])
        ]
        yield Matrix(candidates=drawn, tests=tests)


def shares_right(pool):
    picks = defaultdict(list)
    for matrix in draws(pool):
        right = {c.name: pool["patches"][int(c.name)]["resolved"] for c in matrix.candidates}
        picks["random"].append(fmean(right.values()))
        for name, rule in RULES.items():
            picks[name].append(right[rank(matrix, rule)[0]])
        picks["best"].append(any(right.values()))
    return {name: fmean(each) for name, each in picks.items()}


def main():
    with gzip.open(SHARED / "selection/pools.jsonl.gz") as lines:
        tasks = {pool["instance_id"]: shares_right(pool) for pool in map(json.loads, lines)}
    closed = {}
    for left_out in ["nothing", *sorted({name.partition("__")[0] for name in tasks})]:
        kept = [shares for name, shares in tasks.items() if not name.startswith(left_out)]
        mean = {rule: fmean(shares[rule] for shares in kept) for rule in kept[0]}
        closed[left_out] = (mean["default"] - mean["random"]) / (mean["best"] - mean["random"])
        figures = ", ".join(f"{rule} {100 * share:.1f}" for rule, share in mean.items())
        print(f"without {left_out}: {figures}; gap closed {closed[left_out]:.0%}")
    return closed["nothing"] < TARGET


if __name__ == "__main__":
    sys.exit(main())
