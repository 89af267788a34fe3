"""Which files are tests."""

import pytest

from crossfix.languages import is_test_path
from tests.languages.projects import tree_of

PATHS = """django/test/client.py django/test/testcases.py numpy/testing/utils.py testing/test_a.py
    testing/helper.py pkg/test/test_a.py pkg/test/helper.py api/spec/a.go api/spec/a_test.go
    spec/models/a_spec.rb stats/t_test.py stats/mean_test.py app/tests.py lib/a.test.js""".split()
START = tree_of(
    dict.fromkeys(PATHS, "")
    | {
        "stats/__init__.py": "from .t_test import welch\n",
        "stats/all_test.py": "from . import mean_test\n",
        "src/lib.rs": "#[cfg(test)]\nmod helpers;\nmod parser;\n",
        "Checks/Checks.csproj": '<PackageReference Include="Microsoft.NET.Test.Sdk" />',
    }
)


@pytest.mark.parametrize(
    "path",
    """tests/helper.py test/a.js testing/helper.py pkg/test/helper.py sympy/core/tests/x.py a_test.go
    m/src/test/java/A.java src/a.test.tsx src/__tests__/a.js pkg/conftest.py app/tests.py test.js
    p/testdata/in.txt spec/support/a.rb jest.config.js stats/mean_test.py Shop.Tests/CartShould.cs
    Checks/Cart.cs lib/CartTest.php src/helpers.rs src/out.expected src/snapshots/a.snap
    fixtures/in.json lib/golden/a.txt pytest.py""".split(),
)
def test_a_test_file(path):
    assert is_test_path(path, START)


@pytest.mark.parametrize(
    "path",
    """django/test/client.py django/test/new.py numpy/testing/utils.py werkzeug/test.py latest.py
    m/src/main/java/test/AssertTest.java api/spec/a.go src/contest.c src/_pytest/unittest.py
    stats/t_test.py Shop/Cart.cs src/parser.rs app/fixtures/countries.json src/expected.c""".split(),
)
def test_a_source_file(path):
    assert not is_test_path(path, START)
