"""Runs the referee's scripts on the starting tree and on every tied patch, and reports to it."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from crossfix.core.concurrency import gather
from crossfix.core.text import elide
from crossfix.runs.matrix import REFEREE_AUTHOR
from crossfix.testing import Baseline, Execution, Judge, Test, baseline, build_suite, make_test
from crossfix.workspace.changes import Changes
from crossfix.workspace.share import read_share

PROBE = re.compile(r"probes/[^/]+\.sh")
ORIGINAL = "the original code"
MOST_SCRIPTS = 8
"""Run after one command; the others wait for the next."""
FEWEST_CHARS = 300


class Probes:
    def __init__(
        self, judge: Judge, share: Path, fixes: Mapping[str, Changes], max_chars: int
    ) -> None:
        """`max_chars` is how many characters of output one report may hold."""
        self._judge, self._share, self._max_chars = judge, share, max_chars
        self._trees: dict[str, Changes] = {ORIGINAL: {}, **fixes}
        self._reported: dict[str, str] = {}

    async def report(self) -> str:
        """On the scripts that are new, or whose files have changed."""
        share = await asyncio.to_thread(read_share, self._share)
        probes = [path for path in sorted(share) if PROBE.fullmatch(path)]
        scripts = [
            *build_suite(REFEREE_AUTHOR, share, {}).tests,
            *(make_test(REFEREE_AUTHOR, None, path, share, {}) for path in probes),
        ]
        fresh = [each for each in scripts if self._reported.get(each.path) != each.key]
        fresh = fresh[:MOST_SCRIPTS]
        self._reported |= {script.path: script.key for script in fresh}
        return "\n\n".join(
            await gather(self._try(each, self._max_chars // len(fresh)) for each in fresh)
        )

    async def _try(self, script: Test, max_chars: int) -> str:
        executions = await gather(self._judge.run(script, fix) for fix in self._trees.values())
        results = dict(zip(self._trees, executions, strict=True))
        groups = defaultdict(list)
        for tree, execution in results.items():
            groups[_ending(execution), self._judge.output(execution).strip()].append(tree)
        if script.kind:
            del results[ORIGINAL]
            summary = _judge_test(await baseline(self._judge, script), results)
        else:
            kinds = sum(trees != [ORIGINAL] for trees in groups.values())
            summary = "the patches differ" if kinds > 1 else "the same on every patch"
        lines = [f"== $SHARE/{script.path}: {summary}"]
        (_, reference), *_ = groups
        for (ending, output), trees in groups.items():
            shown = output if ORIGINAL in trees else _beside(reference, output)
            shown = elide(shown, max(max_chars // len(groups), FEWEST_CHARS))
            lines.append(f"-- {', '.join(trees)} [{ending}]\n{shown}".rstrip())
        return "\n".join(lines)


def _beside(original: str, output: str) -> str:
    """Only the lines that differ from the original code's, where that is shorter."""
    old, new = original.splitlines(), output.splitlines()
    if len(old) != len(new):
        return output
    pairs = enumerate(zip(old, new, strict=True), 1)
    changed = [f"line {number}: {line}" for number, (was, line) in pairs if line != was]
    return min(output, "\n".join([f"As on {ORIGINAL}, but:", *changed]), key=len)


def _ending(execution: Execution) -> str:
    return "timed out" if execution.outcome == "timeout" else f"exit {execution.exit_code}"


def _judge_test(before: Baseline, results: Mapping[str, Execution]) -> str:
    if before.flaw:
        return f"it will not count: {before.flaw}"
    if not before.valid:
        did, folder = ("passes", "regression") if before.kind == "bug" else ("fails", "bug")
        return f"it will not count, since {ORIGINAL} {did} it. Mend it, or move it to {folder}/"
    passing = [name for name, after in results.items() if before.met_by(after)]
    if not passing:
        return "every patch fails it. Unless they are all wrong, mend it or delete it"
    if len(passing) == len(results):
        return "every patch passes it"
    return f"it separates the patches, in favour of {', '.join(passing)}"
