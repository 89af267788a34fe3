"""pytest, unittest and Django's runner, for real."""

import subprocess
import sys

from crossfix.languages import find_runners, missing_names
from tests.languages.projects import TOOLS, installed, project, tree_of

PYTEST = {
    "pyproject.toml": '[tool.pytest.ini_options]\naddopts = "-x"\npython_files = ["check_*.py"]\ntestpaths = ["tests"]\n',
    "calc.py": "def add(a, b):\n    return a - b\n",
    "docs/check_not_collected.py": "def test_x(): pass\n",
    "tests/check_broken.py": "import nowhere\n",
    "tests/check_calc.py": """\
import subprocess, sys, unittest, pytest
from calc import add

@pytest.mark.parametrize("b", [1, 0])
def test_add(b):
    assert add(2, b) == 2 + b

@pytest.mark.skip
def test_later(): pass

def test_nested(tmp_path):
    (tmp_path / "test_inner.py").write_text("def test_inner(): assert 0")
    assert subprocess.run([sys.executable, "-m", "pytest", "-v"], cwd=tmp_path).returncode == 1
    unittest.TextTestRunner().run(unittest.FunctionTestCase(lambda: None))
""",
    "tests/sub/conftest.py": "raise RuntimeError\n",
    "tests/sub/check_sub.py": "def test_sub(): pass\n",
}
CALC = {
    "tests/check_calc.py::test_add[1]": "fail",
    "tests/check_calc.py::test_add[0]": "pass",
    "tests/check_calc.py::test_later": "skip",
    "tests/check_calc.py::test_nested": "pass",
}
CASE = """\
import unittest
class T(unittest.TestCase):
    def test_good(self):
        "A docstring."
        print("test_fake (a.B.test_fake) ... ok")
    def test_parts(self):
        for n in (0, 1):
            with self.subTest(n):
                self.assertEqual(n, 0)
    @unittest.skip("later")
    def test_later(self): pass
"""


def cases_of(module):
    outcomes = {"good": "pass", "parts": "fail", "later": "skip"}
    return {f"{module}.T.test_{name}": outcome for name, outcome in outcomes.items()}


async def test_pytest_goes_past_failures_and_files_that_do_not_load(tmp_path):
    async with project(tmp_path, PYTEST) as it:
        assert it.runners[0].files == [
            "tests/check_broken.py",
            "tests/check_calc.py",
            "tests/sub/check_sub.py",
        ]
        ran = await it.test()
    assert (ran.code, ran.cases) == (1, CALC | {"tests/check_broken.py": "fail"}), ran.output


async def test_a_script_that_calls_pytest_has_cases_and_the_same_output(tmp_path):
    command = "cd tests && PYTHONPATH=.. pytest -q check_calc.py -k add --maxfail=0 --tb=no"
    async with project(tmp_path, PYTEST) as it:
        ran, bare = await it.script(command), await it.run(command)
    assert ran.cases == {name: outcome for name, outcome in CALC.items() if "add" in name}
    assert (ran.code, ran.output.splitlines()[:-1]) == (bare.code, bare.output.splitlines()[:-1])


def test_unittest_cases_in_a_file_of_any_name():
    case = "class TestLock(Base, ShopTestCase):\n    size = 1\n\n    def test_a(self): ..."
    files = {
        "shop/tests/lock.py": case,
        "shop/tests/base.py": "class ShopTestCase(unittest.TestCase):\n    def setUp(self): ...",
        "shop/tests/samples/lock.py": case,
        "shop/lock.py": case,
    }
    assert [runner.files for runner in find_runners(tree_of(files))] == [["shop/tests/lock.py"]]


async def test_unittest(tmp_path):
    files = {
        "test/test_a.py": CASE,
        "test/test_b.py": "import unittest\n1 / 0\n",
        "p/__init__.py": "",
        "p/tests.py": CASE,
    }
    async with project(tmp_path, files) as it:
        assert it.runners[0].name == "unittest"
        ran, script = await it.test(), await it.script("python -m unittest -v p.tests")
        lacking = await it.script(
            "python -m unittest p.tests", {"p/tests.py": "from p import total"}
        )
    assert ran.cases == cases_of("test.test_a") | cases_of("p.tests") | {
        "test/test_b.py": "fail"
    }, ran.output
    assert (script.code, script.cases) == (1, cases_of("p.tests"))
    assert (missing_names(lacking.output), missing_names(script.output)) == ({"total"}, set())


async def test_plain_functions_run_where_pytest_is_not_installed(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    files = {"app/tests/test_a.py": "def test_a(): pass\ndef test_b(): assert 0\n"}
    async with project(tmp_path, files, programs=[tmp_path / "env/bin"], subfolder="app") as it:
        ran = await it.test()
    assert ran.cases == {"tests.test_a.test_a": "pass", "tests.test_a.test_b": "fail"}, ran.output


@installed("languages/django")
async def test_manage_py(tmp_path):
    files = {
        "web/manage.py": "import os\nfrom django.core.management import execute_from_command_line as run\n"
        "os.environ['DJANGO_SETTINGS_MODULE'] = 'settings'\nrun()\n",
        "web/settings.py": "SECRET_KEY = 'x'\n",
        "web/shop/__init__.py": "",
        "web/shop/test_broken.py": "import unittest\nunittest.nothing\n",
        "web/shop/tests.py": CASE,
    }
    async with project(tmp_path, files, programs=[TOOLS / "languages/django/bin"]) as it:
        assert it.runners[0].usage == "cd ./web && python manage.py test LABEL"
        ran = await it.test()
    assert (ran.code, ran.cases) == (1, cases_of("web::shop.tests")), ran.output


def test_djangos_own_tests():
    paths = "django/__init__.py tests/a/__init__.py tests/a/tests.py tests/a/models.py tests/a/sample/tests.py tests/gis_tests/__init__.py tests/gis_tests/tests.py tests/test_sqlite.py"
    (runner,) = find_runners(
        tree_of(dict.fromkeys(paths.split(), "") | {"tests/runtests.py": "import django"})
    )
    assert runner.files == ["tests/a/tests.py"]
    assert runner.takes("tests/new/test_b.py")
    assert "--parallel 1" in runner.command(runner.files)


def test_modules_with_doctests_are_run_if_the_project_says_so():
    files = {
        "a.py": '">>> 1"',
        "b.py": "",
        "setup.cfg": "[tool:pytest]\naddopts = --doctest-modules\n",
    }
    assert find_runners(tree_of(files))[0].files == ["a.py"]
