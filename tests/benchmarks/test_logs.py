import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crossfix.research.benchmarks.graders.local import PARSERS, passed_tests

PYTEST = """\
t.py::test_verbose[a b] \x1b[32mPASSED\x1b[0m     [ 10%]
t.py::test_skipped SKIPPED (no) [ 20%]
PASSED t.py::test_one\r
PASSED t.py::test_teardown[1 - 2]
ERROR t.py::test_teardown[1 - 2] - OSError: a - b
FAILED t.py::test_two - assert 1 == 2
"""
UNITTEST = """\
test_plain (m.C.test_plain) ... ok
test_documented (m.C.test_documented)
Says what it does. ... ok
test_noisy (m.C.test_noisy) ... a warning
ok
test_skipped (m.C.test_skipped) ... skipped 'no'
test_parts (m.C.test_parts) ...
  test_parts (m.C.test_parts) (i=1) ... FAIL
test_bad (m.C.test_bad) ... FAIL
FAIL: test_bad (m.C.test_bad)
ok
"""
GO = "--- FAIL: TestA (0.00s)\n    --- PASS: TestA/x (0.00s)\n--- SKIP: TestB (0.00s)\n"
CARGO = "test a::b ... ok\ntest c ... ignored\ntest d ... FAILED\ntest l.rs - f (line 3) ... ok\n"
TAP = "ok 1 - adds\n    ok 1 - inner\nnot ok 2 - fails\nok 3 - later # SKIP\n"


@pytest.mark.parametrize(
    ("log_format", "log", "passed"),
    [
        ("pytest", PYTEST, {"t.py::test_verbose[a b]", "t.py::test_one"}),
        (
            "unittest",
            UNITTEST,
            {f"test_{n} (m.C.test_{n})" for n in ("plain", "documented", "noisy")},
        ),
        ("go", GO, {"TestA/x"}),
        ("cargo", CARGO, {"a::b", "l.rs - f"}),
        ("tap", TAP, {"adds", "inner"}),
    ],
    ids=list(PARSERS),
)
def test_only_tests_that_passed_are_named(log_format, log, passed):
    assert passed_tests(log_format, log) == passed


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.dictionaries(st.from_regex(r"t\.py::test_[a-z]{1,3}\[[a-z -]{0,6}\]", fullmatch=True),
                       st.sampled_from(["PASSED", "FAILED", "both"])))  # fmt: skip
def test_pytest_names_may_hold_spaces_and_dashes(results):
    lines = [f"PASSED {name}" for name, result in results.items() if result != "FAILED"]
    lines += [f"ERROR {name} - a - b" for name, result in results.items() if result != "PASSED"]
    expected = {name for name, result in results.items() if result == "PASSED"}
    assert passed_tests("pytest", "\n".join(lines)) == expected
