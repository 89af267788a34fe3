"""Spoiled code crashes when it is called; its control does the same as before."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossfix.languages.spoil import functions, spoil
from crossfix.testing.cases import is_named
from crossfix.testing.changed import ChangedFile
from crossfix.workspace.changes import PLAIN, File
from tests import needs
from tests.languages.projects import TOOLS, installed

PROGRAMS = {
    "a.py": ('python3 a.py', '\ufeff"""Doc."""\r\nfrom __future__ import annotations\r\nclass A:\r\n\tdef f(self):\r\n\t\t"""Doc."""\r\n\t\t# why\r\n\t\tif 1: return g()\r\ndef g(): return 7\r\nprint(A().f())\r\n'),
    "a.js": ("node a.js", '#!/usr/bin/env node\n"use strict";\nclass B {}\nclass A extends B { constructor() { super() } f() { "use strict"; return (() => 7)() } e() {} }\nconsole.log(new A().f())\n'),
    "a.ts": (f"{TOOLS}/tracing/npm/node_modules/.bin/tsc --strict --noUnusedLocals --allowUnreachableCode false --lib es5,dom a.ts && node a.js", '// @ts-expect-error\nexport const Number: string = 0, Error = 0\nclass B {}\nclass A extends B { x = 7; constructor(public y?: string) { super() } }\nfunction f(a: A | null): number {\n  // @ts-expect-error\n  return a.x\n}\nconsole.log(f(new A()))\n'),
    "a.sh": ("bash a.sh", "#!/bin/bash\nf() { echo 7; }\nf\n"),
    "a.c": ("cc -std=c89 -Wall -Wextra -Werror -Wdeclaration-after-statement a.c && ./a.out", '#include <stdio.h>\nstatic int *f(void) {\n  static int x = 7;\n  return &x;\n}\nint main(void) { printf("%d\\n", *f()); return 0; }\n'),
    "a.cpp": ("c++ -Wall -Wshadow -Werror a.cpp && ./a.out", '#include <cstdio>\n#define API\nclass API B {\n public:\n  int y;\n};\nstatic_assert(sizeof(B) == sizeof(int), "");\nconstexpr int g() { return 7; }\nstruct A { A() : x(g()) {} int x; };\nint main() { std::printf("%d\\n", A().x); }\n'),
    "a.go": ("go run a.go", 'package main\nimport "fmt"\nfunc e() {}\nfunc main() {\n\t// why\n\tfmt.Println(func() int { return 7 }())\n}\n'),
    "a.rs": ("rustc -D warnings a.rs && ./a", '#![no_std]\nextern crate std;\nconst fn f() -> i32 { #![allow(unused)] -(-7) }\nfn main() {\n    /// Why.\n    fn g() {}\n    g();\n    std::println!("{}", f());\n}\n'),
    "A.java": ("java A.java", "class A {\n  static class Error {}\n  static final Runnable R;\n  static { R = () -> { return; }; }\n  A() { this(7); }\n  A(int x) {\n    super();\n    System.out.println(x);\n  }\n  public static void main(String[] a) { new A(); }\n}\n"),
}  # fmt: skip
QUICK = ("a.py", "a.js", "a.sh", "a.c")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            name,
            marks=[
                installed("tracing/npm") if name == "a.ts" else needs.program(run.split()[0]),
                *[needs.heavy("a compiler")] * (name not in QUICK),
            ],
        )
        for name, (run, _) in PROGRAMS.items()
    ],
)
def test_only_the_armed_version_crashes(name, tmp_path):
    command, source = PROGRAMS[name]
    data, results = source.encode(), []
    for armed in (False, True):
        spoiled = spoil(name, data, functions(name, data), on_load=not armed, armed=armed)
        (tmp_path / name).write_bytes(spoiled)
        results.append(subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True))
    assert (results[0].returncode, results[0].stdout) == (0, b"7\n"), results[0].stderr
    assert (results[1].returncode != 0, results[1].stdout) == (True, b"")


def test_what_is_never_spoiled():
    rust = b"""fn a() {}
#[test]
fn b() {}
impl A {
    /// ```
    /// c()
    /// ```
    fn c() {}
    #[cfg(test)]
    fn d() {}
}
#[cfg(test)]
mod checks { fn helper() {} }
fn e() {}
"""
    assert [function.names[0] for function in functions("lib.rs", rust)] == ["a", "c", "e"]
    assert functions("a.hh", b"class API A {\n  int x;\n};\n") == []
    assert functions("a.d.ts", b"export declare function f(): void") is None


@pytest.mark.parametrize(
    ("old", "new", "names", "outside"),
    [
        ("return 1", "return 2", [("f", "A")], False),
        ("        x = 0\n", "", [("f", "A")], False),
        ("LIMIT = 3", "LIMIT = 4", [], True),
        ("LIMIT = 3\n", "# why\nLIMIT = 3\n", [], True),
        ("return 1\n", "return 1\n\n\n# why\ndef g():\n    pass\n", [("g",)], False),
    ],
)
def test_the_functions_that_a_change_lies_in(old, new, names, outside):
    source = "LIMIT = 3\nclass A:\n    def f(self):\n        x = 0\n        return 1\n"
    changed = ChangedFile("a.py", source.encode(), File(PLAIN, source.replace(old, new).encode()))
    assert [function.names for function in changed.changed_functions] == names
    assert changed.changed_outside_functions == outside


texts = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\r\n", b"d\n"]), max_size=12).map(b"".join)


@given(texts, texts)
def test_undoing_a_hunk_takes_out_its_own_lines(before, after):
    changed = ChangedFile("a", before, File(PLAIN, after))
    assert bool(changed.hunks) == (before != after)
    for at, hunk in changed.hunks.items():
        lines = after.splitlines(keepends=True)
        lines[at : at + len(hunk.lines)] = before.splitlines(keepends=True)[hunk.start : hunk.end]
        assert changed.without(at).data == b"".join(lines)


@pytest.mark.parametrize(
    ("case", "given", "expected"),
    [
        ("tests/test_a.py::T::test_x[1-b]", "tests/test_a.py::T::test_x", True),
        ("tests/test_a.py::T::test_x[1]", "test_x[2]", False),
        ("tests.test_a.T.test_x", "test_x (tests.test_a.T)", True),
        ("tests.test_a.T.test_x", "test_x (tests.test_a.T.test_x)", True),
        ("tests.test_a.T.test_x", "tests/test_a.py", False),
        ("tests.test_a.T.test_x", "Other.test_x", False),
        ("tests.test_a.T.test_x", "*", False),
    ],
)
def test_a_case_is_set_aside_by_its_own_name_only(case, given, expected):
    assert is_named(case, given) == expected
