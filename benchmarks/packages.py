"""Whether `verified` holds on real packages in six ecosystems, with no model and no settings.

python -m benchmarks.packages FOLDER [NAME_REGEX [OPTION_OF_SELECT...]]

Each package has a bug, and two patches with the same bug test. The right one must be `verified`.
The wrong one breaks another test of the package, and must be blamed for it. A seeded bug is
written into the checkout, and taken out again. FOLDER holds these, each a git repository:

sourcemaps    github.com/jridgewell/sourcemaps, tag trace-mapping/0.3.31
              npm ci --ignore-scripts && npm run build
semver        the crate semver 1.0.23, unpacked and committed; cargo test
go-humanize   the module github.com/dustin/go-humanize v1.0.1, copied and committed; go test ./...
jsemver       github.com/zafarkhaja/jsemver, tag v0.10.2; mvn test
cJSON         github.com/DaveGamble/cJSON, tag v1.7.19
walrus        github.com/coleifer/walrus, tag 0.9.7
              python3 -m venv .venv && .venv/bin/pip install redis; redis-server on PATH
"""

import difflib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from crossfix.runs.folder import RunFolder
from crossfix.runs.matrix import OWN_TESTS
from tests.example import write

Edit = tuple[str, str, str]
"""A path, text that occurs there once, and what replaces it. With no text, the file is new."""


@dataclass
class Package:
    right: list[Edit]
    wrong: list[Edit]
    breaks: str
    """Part of the name of a case that the wrong patch breaks."""
    tests: list[Edit]
    command: str
    seed: list[Edit] = field(default_factory=list)
    """Empty if the release has the bug."""
    settings: dict = field(default_factory=dict)


def before(path, anchor, text):
    return path, anchor, text + anchor


def after(path, anchor, text):
    return path, anchor, anchor + text


CODEC = "packages/sourcemap-codec"
ENCODE = f"{CODEC}/src/sourcemap-codec.ts"
COMPARATOR = "    matches_impl(cmp, ver) && (ver.pre.is_empty() || pre_is_compatible(cmp, ver))\n"
WITHOUT_PRE = "    matches_impl(cmp, ver)\n"
FTOA = "ftoa.go", "func Ftoa(num float64) string {\n"
JAVA = "java/com/github/zafarkhaja/semver/util"
LOOKAHEAD = f"src/main/{JAVA}/Stream.java", "if (idx < elements.length)"
HAS, HAS_EXACTLY = (f"cJSON_GetObjectItem{s}(object, string) ?" for s in ("", "CaseSensitive"))
UTF8 = "walrus/utils.py", "s.decode('utf-8')"

PACKAGES = {
    "sourcemaps": Package(
        right=[(ENCODE, "if (line.length === 0)", "if (!line || line.length === 0)")],
        # Only the packages that import its build encode an empty map.
        wrong=[
            before(
                ENCODE,
                "  const writer = ",
                "  if (!decoded[0]) return ';' + encode(decoded.slice(1));\n",
            )
        ],
        breaks="packages/gen-mapping/",
        tests=[
            after(
                f"{CODEC}/test/codec.test.ts",
                "  describe('encode()', () => {\n",
                "    it('takes a missing line as empty', () => {\n"
                "      assert.equal(encode([undefined!, [[0]]]), ';A');\n    });\n\n",
            )
        ],
        command=f"cd {CODEC} && npx mocha --grep 'missing line'",
    ),
    "semver": Package(
        seed=[("src/eval.rs", COMPARATOR, WITHOUT_PRE)],
        right=[("src/eval.rs", WITHOUT_PRE, COMPARATOR)],
        wrong=[
            before(
                "src/eval.rs",
                "    match cmp.op {\n",
                "    if !ver.pre.is_empty() && !pre_is_compatible(cmp, ver) {\n"
                "        return false;\n    }\n",
            )
        ],
        breaks="tests/test_version_req.rs::test_multiple",
        tests=[
            before(
                "Cargo.toml",
                "[[bench]]",
                '[[test]]\nname = "test_comparator"\npath = "tests/test_comparator.rs"\n\n',
            ),
            (
                "tests/test_comparator.rs",
                "",
                "use semver::{Comparator, Version};\n\n#[test]\nfn test_prerelease() {\n"
                '    let comparator = Comparator::parse(">=1.0.0").unwrap();\n'
                '    assert!(!comparator.matches(&Version::parse("2.0.0-rc1").unwrap()));\n}\n',
            ),
        ],
        command="cargo test --test test_comparator",
    ),
    "go-humanize": Package(
        right=[after(*FTOA, '\tif num < 0 && num > -5e-7 {\n\t\treturn "0"\n\t}\n')],
        wrong=[after(*FTOA, "\tif num < 0 {\n\t\tnum = -num\n\t}\n")],
        breaks="::TestSI",
        tests=[
            before(
                "ftoa_test.go",
                "func TestFtoaWithDigits(",
                "func TestFtoaNegativeZero(t *testing.T) {\n"
                '\ttestList{{"-1e-9", Ftoa(-1e-9), "0"}}.validate(t)\n}\n\n',
            )
        ],
        command="go test -run TestFtoaNegativeZero .",
    ),
    "jsemver": Package(
        right=[(*LOOKAHEAD, "if (idx >= 0 && idx < elements.length)")],
        wrong=[(*LOOKAHEAD, "if (idx > 0 && idx < elements.length)")],
        breaks="StreamTest::shouldLookaheadWithoutConsuming",
        tests=[
            (
                f"src/test/{JAVA}/StreamBoundsTest.java",
                "",
                "package com.github.zafarkhaja.semver.util;\n\n"
                "import org.junit.jupiter.api.Test;\n"
                "import static org.junit.jupiter.api.Assertions.*;\n\n"
                "class StreamBoundsTest {\n\n"
                "    @Test\n    void shouldHaveNothingBeforeItsStart() {\n"
                "        assertNull(new Stream<>(new Character[] {'a'}).lookahead(0));\n    }\n}\n",
            )
        ],
        command="mvn -q test -Dtest=StreamBoundsTest",
    ),
    "cJSON": Package(
        seed=[("cJSON.c", HAS, HAS_EXACTLY)],
        right=[("cJSON.c", HAS_EXACTLY, HAS)],
        wrong=[("cJSON.c", "(object, string, true);", "(object, string, false);")],
        breaks="misc_tests",
        tests=[
            after("tests/CMakeLists.txt", "        minify_tests\n", "        has_item\n"),
            (
                "tests/has_item.c",
                "",
                '#include "unity/src/unity.h"\n#include "common.h"\n\n'
                "static void has_item_should_ignore_case(void)\n{\n"
                '    cJSON *object = cJSON_Parse("{\\"a\\":1}");\n'
                '    TEST_ASSERT_TRUE(cJSON_HasObjectItem(object, "A"));\n'
                "    cJSON_Delete(object);\n}\n\n"
                "int CJSON_CDECL main(void)\n{\n    UNITY_BEGIN();\n"
                "    RUN_TEST(has_item_should_ignore_case);\n    return UNITY_END();\n}\n",
            ),
        ],
        command="cmake -B build\ncmake --build build -t has_item\nctest --test-dir build -R has_",
    ),
    "walrus": Package(
        right=[(*UTF8, "s.decode('utf-8', 'replace')")],
        wrong=[
            (UTF8[0], f"{UTF8[1]} if isinstance(s, bytes) else s", "str(s, 'utf-8', 'replace')")
        ],
        breaks="TestStream.test_read_api",
        tests=[
            before(
                "walrus/tests/containers.py",
                "\nclass TestSet(",
                "    def test_binary_value(self):\n        self.hsh['k'] = b'\\xff'\n"
                "        self.assertEqual(self.hsh.as_dict(True), {'k': u'\\ufffd'})\n\n",
            )
        ],
        command="python runtests.py TestHash.test_binary_value",
        settings={"project.services": [{"command": "redis-server --dir /tmp", "port": 6379}]},
    ),
}


def edited(repo, edits):
    """The text of each file, before and after."""
    for path, old, new in edits:
        text = (repo / path).read_bytes().decode() if old else ""
        assert text.count(old) == 1, f"{repo / path} is not of the expected version"
        yield path, text, text.replace(old, new)


def diff(repo, edits):
    return "".join(
        line
        for path, old, new in edited(repo, edits)
        for line in difflib.unified_diff(
            old.splitlines(True),
            new.splitlines(True),
            f"a/{path}" if old else os.devnull,
            f"b/{path}",
        )
    )


@contextmanager
def seeded(repo, seed):
    files = list(edited(repo, seed))
    try:
        write(repo, {path: new for path, _, new in files})
        yield
    finally:
        write(repo, {path: old for path, old, _ in files})


def select(repo, package, name, scratch, options):
    """Prints crossfix's summary. Returns the status, the cases run, those blamed, and seconds."""
    patch = diff(repo, getattr(package, name) + package.tests)
    write(scratch / name, {"patch.diff": patch, "share/tests/bug/bug.sh": f"{package.command}\n"})
    run = RunFolder(scratch / f"{name}-run")
    argv = [sys.executable, "-m", "crossfix", "select", scratch / name, "--out", run.path]
    argv += [f"--set={key}={json.dumps(value)}" for key, value in package.settings.items()]
    argv += options
    env = os.environ | {"XDG_STATE_HOME": str(scratch)}
    if (repo / ".venv").is_dir():
        env |= {"VIRTUAL_ENV": f"{repo}/.venv", "PATH": f"{repo}/.venv/bin:{env['PATH']}"}
    began = time.monotonic()
    subprocess.run(argv, cwd=repo, env=env)
    seconds, matrix = time.monotonic() - began, run.read_matrix()
    blamed = [case for t in matrix.tests if t.name == OWN_TESTS for case in t.missed.get(name, [])]
    coverage = matrix.candidate(name).coverage
    assert all(t.after.get(name) == "pass" for t in matrix.tests if t.kind == "bug"), "bug test"
    return run.read().status, coverage.cases if coverage else 0, blamed, seconds


def main(folder, pattern=".", *options):
    runs, rows, misses = Path(tempfile.mkdtemp(prefix="packages-")), [], 0
    for title, package in PACKAGES.items():
        repo = Path(folder, title).resolve()
        for name in ("right", "wrong"):
            if re.search(pattern, f"{title} {name}"):
                with seeded(repo, package.seed):
                    status, cases, blamed, seconds = select(
                        repo, package, name, runs / title, options
                    )
                caught = status != "verified" and any(package.breaks in case for case in blamed)
                met = status == "verified" if name == "right" else caught
                misses += not met
                rows.append(
                    f"{'met   ' if met else 'MISSED'} {title:12} {name} {status:11} {cases:4} cases"
                    f" {seconds:4.0f} s  {', '.join(blamed[:3])}"
                )
    print(*rows, f"The runs are in {runs}", sep="\n")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
