"""Telling tests from source by their paths."""

import re

from crossfix.core.listing import Listing, join

TEST_FOLDERS = {"tests", "__tests__", "__mocks__", "__snapshots__", "testdata", "unittests"}
UNSURE_FOLDERS = {"test", "testing", "spec", "specs", "e2e", "t"}
"""Each may also be a library's testing utilities, as `django/test` is."""
TEST_NAME = re.compile(
    r"""test_.*\.(py|c|cc|cpp|rb|sh|lua) | tests\.(py|rs)
    | .*_(test|tests|unittest|spec)\.(py|go|rs|c|cc|cpp|h|rb|exs|dart|sh|lua|[cm]?[jt]sx?)
    | .*[.-](test|spec)\.[cm]?[jt]sx?(\.snap)?
    | (.*[a-z0-9](Test|Tests|IT)|Test[A-Z].*)\.(java|kt|scala|groovy|cs|php|swift)
    | .*\.(bats|t)""",
    re.VERBOSE,
)
ROOT_TEST_NAME = re.compile(r"(run[_-]?tests?|tests?)\.(py|sh|c|cc|cpp|[cm]?[jt]s)")
RUNNER_SETTINGS = re.compile(
    r"""conftest\.py | \.?pytest\.(ini|toml) | (site|user)customize\.py | \.rspec | \.mocharc\..*
    | (jest|vitest|karma|playwright)\.(config|conf|setup|workspace)\..* | phpunit\.xml(\.dist)?
    | junit-platform\.properties""",
    re.VERBOSE,
)
RUNNER_STAND_IN = re.compile(r"(pytest|unittest)(\.py|/.*)")
"""`python -m pytest` would run a new one of these instead of the tests."""
JVM_TESTS = re.compile(r"(^|/)src/(test|it|[a-z]\w*Test|testFixtures)/")
JVM_SOURCE = re.compile(r"(^|/)src/(main|[a-z]\w*Main)/")


def is_test_path(path: str, start: Listing) -> bool:
    folder, _, name = path.rpartition("/")
    if RUNNER_SETTINGS.fullmatch(name) or JVM_TESTS.search(path):
        return True
    if JVM_SOURCE.search(path):
        return False
    if not folder and ROOT_TEST_NAME.fullmatch(name):
        return True
    if RUNNER_STAND_IN.fullmatch(path):
        top = path.partition("/")[0]
        return top not in start.files and top not in start.children
    return bool(TEST_NAME.fullmatch(name)) or _in_test_folder(folder, start)


def _in_test_folder(folder: str, start: Listing) -> bool:
    if not folder:
        return False
    parent, _, name = folder.rpartition("/")
    name = name.lower()
    if name in TEST_FOLDERS or (name == "test" and _is_project_root(parent, start)):
        return True
    if name in UNSURE_FOLDERS and _holds_tests(folder, start, nested=not parent):
        return True
    return _in_test_folder(parent, start)


def _is_project_root(folder: str, start: Listing) -> bool:
    manifests = {"package.json", "pyproject.toml", "setup.py", "Cargo.toml", "CMakeLists.txt"}
    return not folder or bool(manifests & start.children.get(folder, set()))


def _holds_tests(folder: str, start: Listing, *, nested: bool) -> bool:
    names = start.children.get(folder, set())
    # Go keeps a package's tests beside its source, so they say nothing about the folder.
    if any(TEST_NAME.fullmatch(name) and not name.endswith(".go") for name in names):
        return True
    return nested and any(_holds_tests(join(folder, name), start, nested=True) for name in names)
