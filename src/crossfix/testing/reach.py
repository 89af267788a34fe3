"""Whether a test runs the code that a patch changes: it must fail once that code is spoiled."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from crossfix.core.task import TestKind
from crossfix.languages import language_of
from crossfix.languages.spoil import SPOILED, spoil
from crossfix.testing.changed import ChangedFile
from crossfix.testing.judge import Execution, Judge
from crossfix.testing.suite import Test
from crossfix.testing.verdicts import Verdict
from crossfix.workspace.changes import SYMLINK, Changes, File

Scope = Literal["functions", "files"]
"""What is spoiled: the changed functions, or all that the changed files can do."""
MOST_HUNKS, HUNK_SECONDS = 12, 10
_NONSENSE = b'\xff ) ] } " <<< ' + SPOILED.encode() + b"\n"
"""No parser takes it."""


@dataclass(frozen=True)
class Reach:
    judge: Judge
    tree: Changes
    """On which the tests pass."""
    changed: Sequence[ChangedFile]

    async def shown(self, passed: Verdict, kind: TestKind, scope: Scope) -> bool:
        """For a regression, it is a case which passes at the start that must fail."""
        expected, test = passed.baseline, passed.test
        spoiled = self._spoiled(test, scope, armed=True)
        if spoiled == self.tree:
            return False

        def fails(run: Execution) -> bool:
            if kind == expected.kind:
                return not expected.met_by(run, list(passed.excused))
            return any(expected.cases[case] == kind for case in expected.missed(run))

        if not fails(run := await self.judge.run(test, spoiled)):
            return False
        # A checksum, a linter or a compiler may object to the new line without ever running it.
        control = self._spoiled(test, scope, armed=False)
        return SPOILED in self.judge.output(run) or not fails(await self.judge.run(test, control))

    async def avoided(self, passed: Verdict) -> bool:
        """Whether there is no sign at all that the test runs the files."""
        run = await self.judge.run(passed.test, self._spoiled(passed.test, "files", armed=True))
        ran = SPOILED in self.judge.output(run)
        return not (ran or await self.shown(passed, passed.baseline.kind, "files"))

    def scopes(self, kind: TestKind) -> list[Scope]:
        """A function that was wholly wrong can have no regression test, so its file will do."""
        loose = kind == "regression" or any(f.changed_outside_functions for f in self.changed)
        return ["functions", "files"] if loose else ["functions"]

    async def unnoticed(self, bug_tests: Sequence[Verdict]) -> list[str]:
        """The hunks that can be undone, one at a time, without a bug test failing."""
        hunks = [(file, at) for file in self.changed if file.after for at in file.hunks]
        cost = sum(passed.runs[0].seconds for passed in bug_tests)
        affordable = min(MOST_HUNKS, int(HUNK_SECONDS / max(cost, 0.01)))
        found = []
        for file, at in hunks[:affordable] if len(hunks) > 1 and bug_tests else []:
            undone = {**self.tree, file.path: file.without(at)}
            for passed in bug_tests:
                if not passed.baseline.met_by(await self.judge.run(passed.test, undone)):
                    break
            else:
                found.append(file.place_of(at))
        return found

    def _spoiled(self, test: Test, scope: Scope, *, armed: bool) -> Changes:
        tree = dict(self.tree)
        # A macro or a constant is compiled, never run, so only the compiler can show its use.
        edited = [file for file in self.changed if file.hunks]
        declarations = edited and not any(file.changed_functions for file in edited)
        for changed in self.changed:
            path, file = changed.path, changed.file
            data, language = file.data, language_of(path)
            runs = not declarations or (
                language and language.grammar and language.grammar.runs_on_load
            )
            if changed.functions is not None and scope == "functions":
                data = spoil(path, data, changed.changed_functions, on_load=False, armed=armed)
            elif changed.functions is not None and runs:
                on_load = changed.changed_outside_functions
                data = spoil(path, data, changed.functions, on_load=on_load, armed=armed)
            elif scope == "files" and armed and file.mode != SYMLINK:
                # A test that names the file may only be searching its text, which so has to stay.
                data = _NONSENSE + (data if names(test, path) else b"")
            if data != file.data:
                tree[path] = File(file.mode, data)
        return tree


def names(test: Test, path: str) -> bool:
    return os.fsencode(PurePosixPath(path).name) in test.text
