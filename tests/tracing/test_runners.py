"""The test runners that people really use, and `suspects` on them."""

import json

import pytest

from crossfix import tracing
from crossfix.testing.suite import build_suite
from crossfix.workspace.changes import PLAIN, File
from tests import needs
from tests.tracing.sandboxed import PYTHON_ON_PATH, repository, sandbox, workspace
from tests.tracing.toolchains import installed, toolchain

CART = {
    "cart.py": """\
RATE = sum([50, 50])

def total(prices):
    amount = sum(prices)
    return amount - discount(amount)

def discount(amount):
    if amount >= 100:
        return amount // RATE
    return 0
""",
    "tests/__init__.py": "",
    "tests/test_cart.py": """\
import unittest
from cart import total

class CartTest(unittest.TestCase):
    def test_small(self):
        self.assertEqual(total([10, 20]), 30)

    def test_large(self):
        self.assertEqual(total([150, 50]), 180)
""",
}
DISCOUNT = "1. cart.py:9 discount (1 failing, 0 passing tests)"
GRADLE = """
plugins { id 'java' }
dependencies { testImplementation fileTree(System.getenv('JUNIT_JARS')) }
test { useJUnitPlatform() }
"""
JS_TEST = "test('total', () => { if (total(3) !== 6) throw new Error('wrong'); });\n"
JS_RUNNERS = {
    "node": ("shop.js", "node --test a.test.js"),
    "jest": ("shop.js", "jest b.test.js --config '{}'"),
    "npm": ("shop.js", "npm test"),
    "ts-jest": ("shop.ts", "jest c.test.ts --config jest.json"),
    "tsx": ("shop.ts", "tsx --test d.test.ts"),
    "vitest": ("shop.ts", "vitest run e.test.ts --no-cache"),
}


@pytest.mark.parametrize(
    "runner", ["pytest -q", "pytest -q -n 2", "unittest"], ids=["pytest", "xdist", "unittest"]
)
async def test_python_runners(runner, tmp_path):
    repo = repository(tmp_path / "repo", files=CART)
    async with sandbox(repo, tmp_path / "run", PYTHON_ON_PATH) as run:
        ranked = await run(f"suspects -- python -m {runner}")
        callers = await run(f"caller_trace --function discount -- python -m {runner}")
    assert ranked.report.splitlines()[:2] == [
        "suspects: 1 failing and 1 passing test; exit code 1",
        DISCOUNT,
    ], ranked.output
    assert callers.rows("from tests/test_cart.py:9", "test_large"), callers.output
    assert len(callers.rows("library frames")) == 2


async def test_a_test_module_that_pytest_rewrites(tmp_path):
    repo = repository(tmp_path / "repo", files=CART)
    async with sandbox(repo, tmp_path / "run", PYTHON_ON_PATH) as run:
        traced = await run("line_trace --file tests/test_cart.py --function test_large -- pytest")
    assert traced.rows("raised AssertionError('198 != 180')"), traced.output


async def brief(tmp_path, script, files=CART, issue="", seconds=60):
    suite = build_suite("01", {"tests/bug/a.sh": File(PLAIN, script.encode())}, {})
    repo = repository(tmp_path / "repo", files=files)
    async with workspace(repo, tmp_path / "run", PYTHON_ON_PATH, issue) as ws:
        await ws.ready()
        return (await tracing.suspects_brief(ws, suite, seconds)).splitlines()[1:]


@pytest.mark.parametrize(
    "script",
    [
        "pytest tests/test_cart.py::CartTest::test_large",
        "python -m unittest tests.test_cart.CartTest.test_large",
        "python -c 'from cart import *; assert total([200]) == 180'",
    ],
)
async def test_the_brief_finds_passing_tests_to_compare_with(script, tmp_path):
    assert await brief(tmp_path, script) == [
        DISCOUNT,
        "2. cart.py:4-5 total (1 failing, 1 passing test)",
    ]


async def test_with_nothing_to_compare_the_brief_lists_what_ran(tmp_path):
    script = "python -c 'from cart import *; assert total([200]) == 180'"
    rows = await brief(tmp_path, script, {"cart.py": CART["cart.py"]}, "See `discount`")
    assert [row.split()[2] for row in rows] == ["discount", "total"]


async def test_a_test_that_outlasts_the_budget_gives_no_brief(tmp_path):
    script = "python -c 'import cart, time; cart.total([1]); time.sleep(600)'"
    assert await brief(tmp_path, script, issue="total", seconds=1) == []


async def test_another_language_starts_no_test(tmp_path):
    assert await brief(tmp_path, "sleep 600", {"main.go": ""}, seconds=600) == []


@needs.heavy("Maven")
async def test_maven_with_a_forked_jvm(tmp_path):
    async with sandbox(repository(tmp_path / "repo", "maven"), tmp_path / "run") as run:
        traced = await run("line_trace --file src/main/java/shop/Cart.java -- mvn -o -q test")
        callers = await run("caller_trace --function Cart.discount -- mvn -o -q test")
        ranked = await run("suspects -- mvn -o -q test")
    assert traced.rows("prices.add(price);  # this.prices=[150, 50]"), traced.output
    assert traced.rows("for (int price : prices) {  # price=50")
    assert traced.rows("returned 198")
    assert traced.exit_code == 1
    assert callers.rows("from src/test/java/shop/CartTest.java:15 CartTest.largeOrder")
    assert ranked.report.splitlines()[:2] == [
        "suspects: 1 failing and 1 passing test; exit code 1",
        "1. src/main/java/shop/Cart.java:24 Cart.discount (1 failing, 0 passing tests)",
    ], ranked.output


@needs.heavy("Gradle")
async def test_gradle(tmp_path):
    files = {"build.gradle": GRADLE, "settings.gradle": ""}
    with toolchain("gradle") as settings:
        jars = installed("junit")
        settings = {"sandbox.mounts": [*settings["sandbox.mounts"], str(jars)]}
        settings["sandbox.env"] = {"JUNIT_JARS": str(jars)}
        repo = repository(tmp_path / "repo", "maven", files=files)
        async with sandbox(repo, tmp_path / "run", settings) as run:
            traced = await run(
                "line_trace --file src/main/java/shop/Cart.java --function discount "
                "-- gradle --offline -q test"
            )
    assert traced.rows("amount=200"), traced.output
    assert traced.rows("returned 2")


@needs.heavy("jest, vitest and tsx")
@pytest.mark.parametrize("runner", JS_RUNNERS)
async def test_javascript_runners(runner, tmp_path):
    require = "const { total } = require('./shop.js');\n"
    transform = [str(installed("npm") / "node_modules/ts-jest"), {"diagnostics": False}]
    files = {
        "a.test.js": f"const test = require('node:test');\n{require}{JS_TEST}",
        "b.test.js": require + JS_TEST,
        "c.test.ts": f"import {{ total }} from './shop.ts';\n{JS_TEST}",
        "d.test.ts": f"import test from 'node:test';\nimport {{ total }} from './shop.ts';\n{JS_TEST}",
        "e.test.ts": f"import {{ total }} from './shop.ts';\n{JS_TEST}",
        "vitest.config.mjs": "export default { test: { globals: true } };\n",
        "jest.json": json.dumps({"transform": {"ts$": transform}}),
        "package.json": json.dumps({"scripts": {"test": "NODE_OPTIONS= node --test a.test.js"}}),
    }
    file, command = JS_RUNNERS[runner]
    repo = repository(tmp_path / "repo", "javascript", "typescript", files=files)
    with toolchain("npm") as settings:
        async with sandbox(repo, tmp_path / "run", settings) as run:
            traced = await run(f"line_trace --file {file} --function total -- {command}")
    assert traced.rows("total(count=3)  [call 1"), traced.output
    assert [row.split("# ")[1] for row in traced.rows("amount += item;  #")] == [
        "amount=1",
        "amount=3",
    ], traced.report
    assert traced.exit_code == 1


@needs.heavy("Go and Rust")
@pytest.mark.parametrize(
    ("program", "file", "command", "exit_code"),
    [("go", "shop.go", "go test ./...", 1), ("rust", "src/main.rs", "cargo test --offline", 101)],
)
async def test_compiled_runners(program, file, command, exit_code, tmp_path):
    async with sandbox(repository(tmp_path / "repo", program), tmp_path / "run") as run:
        traced = await run(f"line_trace --file {file} --function total -- {command}")
    assert traced.rows("amount += item", "amount=3"), traced.output
    assert traced.exit_code == exit_code


@needs.heavy("gdb and a JDK")
async def test_what_is_missing_is_named_with_its_remedy(tmp_path):
    async with sandbox(repository(tmp_path / "repo", "c", "java"), tmp_path / "run") as run:
        await run("cc shop.c -o /tmp/shop -pthread; javac -g:none -d /tmp Shop.java")
        stripped = await run("line_trace --file shop.c -- /tmp/shop plain")
        bare = await run("line_trace --file Shop.java -- java -cp /tmp Shop plain")
        without = await run(
            "gdb() { return 127; }; export -f gdb; line_trace --file shop.c -- /tmp/shop plain"
        )
    assert stripped.rows("note:", "-g -O0"), stripped.output
    assert bare.rows("note:", "javac -g"), bare.output
    assert without.rows("note:", "install gdb"), without.output
    assert {each.exit_code for each in (stripped, bare, without)} == {3}


AWKWARD = """
import java.util.*;
import java.util.stream.*;

public class Awkward extends ArrayList<String> {
    Awkward(boolean big) {
        super(new StringBuilder(big ? "long" : "").length());
    }

    static synchronized double mix(char letter, float part, long whole, boolean flag) {
        double sum = part + whole;
        synchronized (Awkward.class) {
            try (Scanner input = new Scanner("x")) {
                sum += Integer.parseInt(input.next());
            } catch (NumberFormatException unreadable) {
                sum += Stream.of(1, 2).mapToInt(each -> each * 2).sum();
            } finally {
                sum++;
            }
        }
        return sum;
    }

    static int bottomless(int depth) {
        return bottomless(depth + 1);
    }

    public static void main(String[] arguments) {
        System.out.println(new Awkward(true) + " " + mix('a', 0.5f, 1L << 40, true));
        try {
            bottomless(0);
        } catch (StackOverflowError expected) {
            System.out.println("overflowed");
        }
    }
}
"""


@needs.heavy("a JDK")
async def test_awkward_bytecode_still_verifies_and_runs(tmp_path):
    repo = repository(tmp_path / "repo", files={"Awkward.java": AWKWARD})
    async with sandbox(repo, tmp_path / "run") as run:
        plain = await run("javac -g -d /tmp Awkward.java && java -cp /tmp Awkward")
        traced = await run("line_trace --file Awkward.java -- java -cp /tmp Awkward")
        ranked = await run("suspects -- java -cp /tmp Awkward")
    assert traced.printed == ranked.printed == plain.printed, traced.output
    assert traced.rows("mix(letter='a', part=0.5, whole=1099511627776, flag=true)")
    assert traced.rows("-> raised NumberFormatException")
    assert traced.rows("Awkward.mix.<lambda>(each=2)")


ASYNC = """
import { setTimeout } from "node:timers/promises";
async function slow(n) {
  const twice = n * 2;
  await setTimeout(30 - n);
  if (n === 10) throw new Error("ten");
  return twice;
}
function down(n, trap) {
  while (n > 0) {
    n--;
  }
}
await Promise.allSettled([slow(1), slow(10)]);
down(2, new Proxy({}, { get: () => console.log("trap"), ownKeys: () => console.log("trap") }));
down(1);
"""


@needs.program("node")
async def test_javascript_calls_are_told_apart(tmp_path):
    repo = repository(tmp_path / "repo", files={"main.mjs": ASYNC})
    async with sandbox(repo, tmp_path / "run") as run:
        waiting = await run("line_trace --file main.mjs --function slow -- node main.mjs")
        looping = await run("line_trace --file main.mjs --function down -- node main.mjs")
    assert [
        row.strip() for row in waiting.report.splitlines() if "[call" in row or "->" in row
    ] == [
        "slow(n=1)  [call 1]",
        '-> returned Promise{"fulfilled", 2}',
        "slow(n=10)  [call 2]",
        "-> raised Error: ten",
    ]
    assert looping.rows("[call")[1:] == ["down(n=1, trap=undefined)  [call 2]"], looping.output
    assert looping.printed == []


OPENINGS = {
    "plain.js": "function scale(n) {\n  const twice = n * 2;\n  return twice;\n}\nscale(4);\n",
    "module.mjs": "function scale(n) {\n  const twice = n * 2;\n  return twice;\n}\nscale(4);\n",
    "async.js": "async function scale(n) {\n  const twice = n * 2;\n  return twice;\n}\nscale(4);\n",
    "arrow.js": "const scale = (n) => {\n  const twice = n * 2;\n  return twice;\n};\nscale(4);\n",
    "class.js": "class A { scale(n) {\n  const twice = n * 2;\n  return twice;\n} }\nnew A().scale(4);\n",
    "curried.js": "const f = a => function scale(n) {\n  const twice = n * 2;\n  return twice;\n};\nf(1)(4);\n",
}


@needs.program("node")
async def test_a_javascript_function_that_opens_its_file(tmp_path):
    async with sandbox(repository(tmp_path / "repo", files=OPENINGS), tmp_path / "run") as run:
        for file in OPENINGS:
            traced = await run(f"line_trace --file {file} --function scale -- node {file}")
            assert traced.rows("2 const twice = n * 2;  # twice=8"), traced.output
        called = await run("caller_trace --function scale -- node plain.js")
    assert called.rows("scale(n=4)"), called.output


@pytest.mark.parametrize(
    "tool", ["line_trace --file cart.py", "caller_trace --function total", "suspects"]
)
async def test_a_tracer_that_could_not_attach_does_not_say_that_nothing_ran(tool, tmp_path):
    files = {"cart.py": "def total():\n    print('ran')\n\n\ntotal()\n"}
    async with sandbox(repository(tmp_path / "repo", files=files), tmp_path / "run") as run:
        traced = await run(f"{tool} -- python3 -I cart.py")
    assert traced.printed == ["ran"]
    assert traced.rows("was seen; exit code 0") and traced.rows("note:", "could not attach")
