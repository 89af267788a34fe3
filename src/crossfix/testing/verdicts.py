"""When a test is evidence, and when a patch passes it."""

from collections.abc import Sequence
from dataclasses import dataclass

from crossfix.core.concurrency import gather
from crossfix.core.task import TestKind
from crossfix.testing.judge import Execution, Judge
from crossfix.testing.suite import Test
from crossfix.workspace.changes import Changes


@dataclass(frozen=True)
class Baseline:
    """What a test's result on the starting tree asks of every patch."""

    declared: TestKind | None
    before: Execution

    @property
    def failed(self) -> bool:
        return self.before.outcome != "pass" or "fail" in self.before.cases.values()

    @property
    def kind(self) -> TestKind:
        return self.declared or ("bug" if self.failed else "regression")

    @property
    def cases(self) -> dict[str, TestKind]:
        """The JUnit cases that count: those that passed, and a bug test's that failed."""
        return {
            name: "regression" if outcome == "pass" else "bug"
            for name, outcome in self.before.cases.items()
            if outcome == "pass" or (outcome == "fail" and self.kind == "bug")
        }

    @property
    def partial(self) -> bool:
        """A regression test that counts only for the cases that passed, since others failed."""
        some_failed = "fail" in self.before.cases.values() and self.before.outcome != "timeout"
        return self.kind == "regression" and some_failed and bool(self.cases)

    @property
    def valid(self) -> bool:
        if self.kind == "bug":
            return self.failed
        all_skipped = bool(self.before.cases) and not self.cases
        return self.partial or not (self.failed or all_skipped)

    def missed(self, after: Execution) -> list[str]:
        """The cases that count and did not pass: failed, skipped or missing."""
        # A file that could not load is reported as one failed case, which its real cases replace.
        new = {outcome for name, outcome in after.cases.items() if name not in self.before.cases}
        replaced = "pass" in new and "fail" not in new
        return [
            name
            for name, kind in self.cases.items()
            if after.cases.get(name, "pass" if replaced and kind == "bug" else None) != "pass"
        ]

    def met_by(self, after: Execution) -> bool:
        if after.outcome == "timeout" or self.missed(after):
            return False
        outcomes = set(after.cases.values())
        clean = after.outcome == "pass" and "fail" not in outcomes and outcomes != {"skip"}
        return clean or self.partial


@dataclass(frozen=True)
class Verdict:
    test: Test
    baseline: Baseline
    after: Execution | None = None
    """None if the test is not valid, and so was not run on the patch."""
    stable: bool = True

    @property
    def valid(self) -> bool:
        return self.baseline.valid and self.stable

    @property
    def passed(self) -> bool:
        return self.after is not None and self.baseline.met_by(self.after)


async def baseline(judge: Judge, test: Test) -> Baseline:
    return Baseline(test.kind, await judge.run(test, {}))


async def check(judge: Judge, tests: Sequence[Test], fix: Changes) -> list[Verdict]:
    """Run the valid tests on a patch. A failure is believed only if it repeats."""

    async def verdict(test: Test) -> Verdict:
        expected = await baseline(judge, test)
        if not expected.valid:
            return Verdict(test, expected)
        after = await judge.run(test, fix)
        if not fix or expected.met_by(after) or after.outcome == "timeout":
            return Verdict(test, expected, after)
        again = await judge.run(test, fix, attempt=1)
        return Verdict(test, expected, after, stable=not expected.met_by(again))

    return await gather(verdict(test) for test in tests)
