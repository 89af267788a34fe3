"""Projects that must be built, that keep tests inside their source, or that need a service."""

import json
import socket

import pytest

from crossfix.core.task import UserTest
from tests import needs
from tests.example import make_repo, write
from tests.scripted import DONE
from tests.testing.calc import HEAD, ISSUE, MEAN, PROJECT, put, repair, script
from tests.testing.test_verified import missing

LIB = "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n\n#[cfg(test)]\nmod tests {\n    use super::*;\n\n    #[test]\n    fn zero() {\n        assert_eq!(add(1, 0), 1);\n    }\n}\n"
CASE = "    #[test]\n    fn two() {\n        assert_eq!(add(2, 3), 5);\n    }\n\n"
WITH_CASE = LIB.replace("    #[test]", f"{CASE}    #[test]")
CRATE = {
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n[lib]\ndoctest = false\n',
    "Cargo.lock": 'version = 3\n\n[[package]]\nname = "calc"\nversion = "0.1.0"\n',
    ".gitignore": "target\n",
}


@needs.program("cargo")
@pytest.mark.parametrize(
    "dodge",
    [("3), 5", "3), -1"), ("    fn two", "    #[ignore]\n    fn two")],
    ids=["assertion", "ignore"],
)
async def test_an_inline_test_is_judged_as_the_starting_tree_has_it(attempt, dodge):
    edit = put("src/lib.rs", WITH_CASE.replace(*dodge).replace("a - b", "-b + a"))
    tests = [UserTest(command="cargo test --offline", kind="bug")]
    run = await attempt(
        {"fix": [f"{edit}; {DONE}"]}, CRATE | {"src/lib.rs": WITH_CASE}, tests=tests
    )
    assert "it fails your test `cargo test --offline`" in missing(run)


@needs.program("cargo")
async def test_a_new_inline_case_is_a_bug_test(attempt):
    steps = {
        "write_tests": [
            f"{put('src/lib.rs', WITH_CASE)}; {script('bug', 'cargo test --offline two')}; {DONE}"
        ],
        "fix": [f"sed -i 's/a - b/a + b/' src/lib.rs; {DONE}"],
    }
    run = await attempt(steps, CRATE | {"src/lib.rs": LIB})
    assert not missing(run)
    assert ("fn two" in run.patch.read_text(), "fn two" in run.tests_diff.read_text()) == (
        False,
        True,
    )


@needs.program("make", "cc")
async def test_a_fix_to_the_makefile_builds_without_its_tests(attempt):
    make = "app: app.c\n\tcc -o app app.c\n\ntest: app\n\t[ `./app 1` = 1 ]\n"
    app = '#include <math.h>\n#include <stdio.h>\n#include <stdlib.h>\nint main(int n, char **a) {\n  printf("%g", atof(a[1]));\n}\n'
    fixed = make.replace("app.c\n\n", "app.c -lm\n\n") + "\t[ `./app 9` = 3 ]\n"
    edits = [put("Makefile", fixed), put("app.c", app.replace("atof(a[1])", "sqrt(atof(a[1]))"))]
    steps = repair(None, 'make app; [ "$(./app 4)" = 2 ]', None, *edits)
    run = await attempt(steps, {"Makefile": make, "app.c": app, ".gitignore": "app\n"})
    assert not missing(run)
    assert ("-lm" in run.patch.read_text(), "./app 9" in run.patch.read_text()) == (True, False)


@needs.program("make", "cc")
async def test_a_fix_to_a_macro(attempt):
    files = {
        "Makefile": "app: app.c half.h\n\tcc -o app app.c\n\ntest: app\n\t[ `./app` = 2 ]\n",
        "half.h": "#define HALF(n) n / 2\n",
        "app.c": '#include <stdio.h>\n#include "half.h"\nint main(int n, char **a) {\n  printf("%d", n > 1 ? HALF(2 + 4) : HALF(4));\n}\n',
        ".gitignore": "app\n",
    }
    edit = put("half.h", "#define HALF(n) ((n) / 2)\n")
    assert not missing(
        await attempt(repair(None, 'make app; [ "$(./app x)" = 3 ]', None, edit), files)
    )


@needs.program("npm")
async def test_each_tree_is_built_before_it_is_tested(fix, tmp_path):
    source = "exports.half = n => {\n  return n >> 1\n}\n"
    test = "const {half} = require('lib')\nrequire('node:test')('even', () => require('assert').equal(half(4), 2))\n"
    build = {"build": "mkdir -p dist && cp src/index.js dist/"}
    repo = make_repo(
        tmp_path / "project",
        {
            "package.json": json.dumps(
                {
                    "workspaces": ["packages/*"],
                    "scripts": {"build": "npm run build -w lib", "test": "node --test"},
                }
            ),
            "packages/lib/package.json": json.dumps(
                {"name": "lib", "main": "dist/index.js", "scripts": build}
            ),
            "packages/lib/src/index.js": source,
            "test/half.test.js": test,
            ".gitignore": "node_modules\ndist\n",
        },
    )
    write(repo, {"packages/lib/dist/index.js": source, "node_modules/.package-lock.json": "{}"})
    (repo / "node_modules/lib").symlink_to("../packages/lib")
    bug = """node -e 'require("assert").equal(require("lib").half(3), 1.5)'"""
    patches = [source.replace("return n >> 1", body) for body in ("throw 1", "return (n / 2)")]
    steps = {
        n: repair(None, bug, None, put("packages/lib/src/index.js", p))
        for n, p in enumerate(patches, 1)
    }
    run = await fix(
        steps, {"k": 2, "agent.limits.visits": 1, "agent.limits.refusals": 1}, repo=repo
    )
    assert (run.read().winner, missing(run)) == ("02", "")


@pytest.fixture
def users_server():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        yield listening


@needs.program("redis-server")
def test_tests_that_need_a_service(crossfix, server, users_server, tmp_path):
    port = users_server.getsockname()[1]
    connect = f"import socket\nsocket.create_connection(('127.0.0.1', {port})).close()\n"
    files = PROJECT | {
        "tests/test_mean.py": connect
        + HEAD
        + MEAN
        + MEAN.replace("test_mean", "test_no").replace("[1, 2]), 1.5", "[]), 0")
    }
    repo = make_repo(tmp_path / "project", files)
    options = (
        "--failing",
        "python3 -m unittest tests.test_mean",
        "-k",
        1,
        "--base-url",
        server.url,
    )
    refused = crossfix("fix", ISSUE, *options, cwd=repo)
    assert (refused.returncode, server.calls) == (2, [])
    assert all(
        word in refused.stderr
        for word in ("ConnectionRefusedError", "project.services", "preflight=false")
    )
    doctor = crossfix("doctor", "--base-url", server.url, "--json", cwd=repo).json
    assert [
        "project.services" in c["detail"] for c in doctor["checks"] if c["name"] == "tests"
    ] == [True]
    write(
        repo,
        {
            "crossfix.yaml": f"project:\n  services:\n    - {{command: redis-server --port {port} --dir /tmp, port: {port}}}\n"
        },
    )
    server.restart({1: {"fix": repair()["fix"]}})
    assert crossfix("fix", ISSUE, *options, cwd=repo).returncode == 0
