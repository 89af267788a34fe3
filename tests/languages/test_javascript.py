"""jest, vitest, mocha and node:test, for real."""

import json
import subprocess

import pytest

from crossfix.languages import find_build, find_runners, missing_names
from tests import needs
from tests.example import write
from tests.languages.projects import TOOLS, installed, project, tree_of

NPM = [TOOLS / "tracing/npm", TOOLS / "languages/npm"]
TOOLCHAIN = {"programs": [each / "node_modules/.bin" for each in NPM], "mounts": NPM}
pytestmark = [needs.program("node"), installed("tracing/npm", "languages/npm")]
CASES = """
describe("sum", () => {
  it("adds", () => { console.log("ok 9 - fake"); if (process.env.SWITCH !== "on") throw Error("off"); });
  it("fails", () => { throw new Error("wrong"); });
  it.skip("waits", () => {});
});
"""
SCRIPTS = {
    "jest": "SWITCH=on jest --bail --coverage --maxWorkers 4 test",
    "vitest": "SWITCH=on vitest run --globals --bail 1",
    "mocha": "SWITCH=on mocha --bail --timeout 9000 -R spec 'test/**/*.js'",
    "node:test": "SWITCH=on node --test test/",
}


def cases_of(file):
    return {f"{file}::sum adds": "pass", f"{file}::sum fails": "fail", f"{file}::sum waits": "skip"}


@pytest.mark.parametrize("name", SCRIPTS)
async def test_a_runner_as_the_projects_script_calls_it(name, tmp_path):
    head = 'const { describe, it } = require("node:test");' * (name == "node:test")
    files = {
        "package.json": json.dumps({"scripts": {"test": SCRIPTS[name]}}),
        "test/a.test.js": f"{head}\nlacking();",
        "test/b.test.js": head + CASES,
    }
    async with project(tmp_path, files, **TOOLCHAIN) as it:
        assert it.runners[0].name == name
        ran, lacking = await it.test(), await it.test("test/a.test.js")
        script = await it.script("rm test/a.test.js; npm test")
    ran.cases.pop("test/a.test.js", None)
    assert (ran.code, ran.cases) == (1, cases_of("test/b.test.js")), ran.output
    assert missing_names(lacking.output) == {"lacking"}, lacking.output
    assert missing_names(ran.output) == set()
    outcomes = {name.split()[-1]: outcome for name, outcome in script.cases.items()}
    assert (script.code, outcomes["adds"], outcomes["fails"]) == (1, "pass", "fail"), script.output


async def test_mocha_runs_only_what_it_is_given_whatever_its_settings_list(tmp_path):
    files = {
        "package.json": '{"scripts": {"test": "SWITCH=on mocha"}}',
        ".mocharc.yml": "spec: test/*.js",
        "test/a.test.js": CASES,
        "test/b.test.js": CASES,
    }
    async with project(tmp_path, files, **TOOLCHAIN) as it:
        ran = await it.test("test/b.test.js")
    assert ran.cases == cases_of("test/b.test.js"), ran.output


async def test_a_script_that_calls_node(tmp_path):
    files = {"a.test.js": 'const { describe, it } = require("node:test");' + CASES}
    async with project(tmp_path, files) as it:
        ran = await it.script("SWITCH=on node --test a.test.js")
    assert (ran.code, ran.cases) == (1, cases_of("a.test.js")), ran.output


@pytest.mark.parametrize("manager", ["npm", "pnpm", "yarn"])
async def test_a_workspace_that_is_imported_through_its_build(manager, tmp_path):
    core = {"name": "core", "version": "1.0.0", "main": "dist/index.js"}
    core["scripts"] = {"build": "mkdir -p dist && cp src/index.js dist/"}
    needed = {"core": "*" if manager == "npm" else "workspace:*"}
    files = {
        ".gitignore": "node_modules\ndist\n",
        "package.json": '{"name": "top", "private": true, "workspaces": ["packages/*"]}',
        "packages/core/package.json": json.dumps(core),
        "packages/core/src/index.js": "exports.two = 3;",
        "packages/app/package.json": json.dumps({"name": "app", "dependencies": needed}),
        "packages/app/a.test.js": 'require("node:test")("two", () => require("assert").equal(require("core").two, 2));',
    }

    def install(repo):
        write(
            repo, {"pnpm-workspace.yaml": "packages: [packages/*]\n"} if manager == "pnpm" else {}
        )
        options = ["--no-immutable"] if manager == "yarn" else ["--offline"]
        subprocess.run([manager, "install", *options], cwd=repo, check=True)
        assert (repo / ".pnp.cjs").exists() == (manager == "yarn")

    async with project(tmp_path, files, prepare=install, **TOOLCHAIN) as it:
        build, (runner,) = find_build(it.workspace.source), it.runners
        script = f"{build}\n{runner.command(runner.files)}"
        before = await it.run(script)
        after = await it.run(script, {"packages/core/src/index.js": "exports.two = 2;"})
    assert build == f"(cd ./packages/core && {manager} run build)"
    assert before.cases == {"packages/app/a.test.js::two": "fail"}, before.output
    assert (after.code, after.cases) == (0, {"packages/app/a.test.js::two": "pass"}), after.output


@pytest.mark.parametrize(
    ("imported", "build"), [("../src/a", None), ("../dist/a", "(cd ./. && npm run build)")]
)
def test_a_package_is_built_only_if_its_tests_need_it(imported, build):
    package = {"name": "a", "main": "dist/a.js", "scripts": {"build": "tsc", "test": "jest"}}
    files = {
        "package.json": json.dumps(package),
        "src/a.ts": "",
        "test/a.test.ts": f"import a from '{imported}'",
    }
    assert find_build(tree_of(files)) == build


@pytest.mark.parametrize(
    ("path", "imported", "built"),
    [
        ("test/a.test.js", "@x/b", "zb"),
        ("test/helper.js", "@x/b/part", "zb"),
        ("test/a.test.js", "../packages/b", "zb"),
        ("packages/app/a.test.js", "../b/dist/part.js", "zb"),
        ("packages/app/index.js", "@x/b", "zb"),
        ("packages/b/bin.js", "./dist/index.js", "z"),
        ("examples/a.js", "@x/b", "z"),
        ("test/a.test.js", "@x/big", "z"),
    ],
)
def test_an_import_needs_no_declaration_to_be_built(path, imported, built):
    build = {"scripts": {"build": "tsc"}}
    files = {
        "package.json": '{"workspaces": ["packages/*"]}',
        "packages/app/package.json": '{"name": "app"}',
        "packages/b/package.json": json.dumps({"name": "@x/b", "main": "dist/index.js"} | build),
        "packages/b/src/index.ts": "import z from 'z'",
        "packages/z/package.json": json.dumps({"name": "z", "main": "index.js"} | build),
        "packages/z/index.ts": "",
        path: f"require('{imported}')",
    }
    steps = (f"(cd ./packages/{name} && npm run build)" for name in built)
    assert find_build(tree_of(files)) == " && ".join(steps)


@pytest.mark.parametrize("script", ["ava", "tsc && mocha dist/test"])
def test_any_other_test_script_is_run_whole(script):
    files = {"package.json": json.dumps({"scripts": {"test": script}}), "test/a.test.ts": "it('a')"}
    assert [(each.name, each.files) for each in find_runners(tree_of(files))] == [
        ("npm test", ["package.json"])
    ]


@pytest.mark.parametrize("text", ["[]", "{", '{"scripts": 1, "main": 2, "dependencies": []}'])
def test_a_malformed_manifest_has_no_runner(text):
    tree = tree_of({"package.json": text, "a.test.js": ""})
    assert (find_runners(tree), find_build(tree)) == ([], None)
