"""What the harness checks before it accepts `phase done`."""

import re
from dataclasses import dataclass

from crossfix.agent.context import RunContext
from crossfix.agent.excerpts import excerpt
from crossfix.agent.sandbox import Draft
from crossfix.config.agent import Gate, Limits
from crossfix.core.concurrency import gather
from crossfix.core.task import TestKind
from crossfix.core.text import counted, some
from crossfix.testing import USER, Execution, Test, Verdict, baseline, check, user_suite

MOST_LOGS, LOG_CHARS = 3, 4000
CACHE = re.compile(r"cache_*/")


@dataclass(frozen=True)
class GateResult:
    accepted: bool
    findings: str = ""
    valid_tests: tuple[str, ...] = ()


@dataclass(frozen=True)
class Gates:
    context: RunContext
    limits: Limits
    work: Draft
    valid_before: tuple[str, ...]
    max_chars: int
    """Characters for all the logs that one ruling shows."""

    async def rule(self, gate: Gate | None) -> GateResult:
        match gate:
            case "bug_test":
                return await self._has_valid("bug")
            case "regression_test":
                return await self._has_valid("regression")
            case "patch" | "tests_pass" if not self.work.proposal.fix:
                return GateResult(False, self._no_patch())
            case "tests_pass":
                return await self._tests_pass()
        return GateResult(True, valid_tests=self.valid_before)

    @property
    def _tests(self) -> list[Test]:
        return [*user_suite(self.context.task.tests).tests, *self.work.suite.tests]

    async def _has_valid(self, kind: TestKind) -> GateResult:
        tests = [test for test in self._tests if test.kind in (kind, None)]
        baselines = await gather(baseline(self.context.judge, test) for test in tests)
        results = [(t, b) for t, b in zip(tests, baselines, strict=True) if b.kind == kind]
        if not results:
            return GateResult(False, f"There is no script $SHARE/tests/{kind}/NAME.sh yet.")
        lines = []
        for index, (test, result) in enumerate(results):
            if result.valid and kind == "bug":
                said = (
                    "fails on the original code, as it should. "
                    "If that is not the issue's failure, mend the test as you go on"
                )
            elif result.valid:
                said = "passes on the original code" + ", but for some cases" * result.partial
            elif kind == "bug":
                said = "passes on the original code, so it does not show the bug and does not count"
            else:
                said = "does not pass on the original code, so it does not count"
            quiet = (result.valid and kind == "regression") or index >= MOST_LOGS
            log = "." if quiet else self._log(result.before, len(results))
            lines.append(f"{self._name(test)} {said}{log}")
        valid = [test.label for test, result in results if result.valid and test.author != USER]
        others = [label for label in self.valid_before if not label.startswith(f"{kind}/")]
        accepted = any(result.valid for _, result in results)
        return GateResult(accepted, "\n".join(lines) + self._left_out(), (*others, *valid))

    async def _tests_pass(self) -> GateResult:
        verdicts = await check(self.context.judge, self._tests, self.work.proposal.fix)
        failed = [verdict for verdict in verdicts if verdict.valid and not verdict.passed]
        problems = [self._failure(verdict, len(failed)) for verdict in failed[:MOST_LOGS]]
        problems += [f"{self._name(verdict.test)} fails too." for verdict in failed[MOST_LOGS:]]
        problems += self._withdrawn(verdicts)
        if problems:
            return GateResult(False, "\n".join(problems) + self._left_out())
        valid = [verdict.test for verdict in verdicts if verdict.valid]
        lines = ["No valid test checks your patch."]
        if valid:
            lines = [f"With your patch, these pass: {', '.join(map(self._name, valid))}."]
        unstable = [self._name(verdict.test) for verdict in verdicts if not verdict.stable]
        lines += [f"{name} is unstable, and does not count." for name in unstable]
        own = tuple(test.label for test in valid if test.author != USER)
        return GateResult(True, "\n".join(lines) + self._left_out(), own)

    def _withdrawn(self, verdicts: list[Verdict]) -> list[str]:
        """A test that was valid may not be deleted or weakened in silence."""
        retired = self.work.suite.retired
        if len(retired) > self.limits.retired_tests:
            return [
                f"You may retire only {counted(self.limits.retired_tests, 'test')}. Move the "
                "others back from $SHARE/tests/retired/, and delete their .reason files."
            ]
        still_valid = {verdict.test.label for verdict in verdicts if verdict.baseline.valid}
        return [
            f"{label} was valid, but it is gone or no longer "
            f"{'fails' if label.startswith('bug/') else 'passes'} on the original code. "
            f'Restore it, or give your reason with `phase retire {label} "REASON"`.'
            for label in self.valid_before
            if label not in still_valid and label.partition("/")[2] not in retired
        ]

    def _failure(self, verdict: Verdict, failures: int) -> str:
        assert verdict.after is not None
        missed = verdict.baseline.missed(verdict.after)
        cases = f" (failed, skipped or missing: {some(missed)})" if missed else ""
        log = self._log(verdict.after, failures)
        return f"{self._name(verdict.test)} fails with your patch{cases}{log}"

    def _no_patch(self) -> str:
        tests = list(self.work.proposal.tests)
        only = f" These count as tests, not as the fix: {some(tests)}." if tests else ""
        return f"The patch is empty: there is no change to a source file.{only}{self._left_out()}"

    def _left_out(self) -> str:
        left_out = self.work.proposal.left_out
        named = [f"{path} ({why})" for path, why in left_out.items() if not CACHE.search(path)]
        if not named:
            return ""
        return f"\nLeft out of your patch and of test runs: {some(named)}."

    def _log(self, execution: Execution, among: int) -> str:
        max_chars = min(LOG_CHARS, self.max_chars // min(among, MOST_LOGS))
        output = excerpt(self.context.judge.output(execution).strip(), max_chars)
        status = "timed out" if execution.exit_code is None else f"exit {execution.exit_code}"
        return f":\n{output}\n[{status}]" if output else f": [{status}, no output]"

    @staticmethod
    def _name(test: Test) -> str:
        if test.author == USER:
            return f"the user's `{test.script.decode(errors='replace').strip()}`"
        return test.label
