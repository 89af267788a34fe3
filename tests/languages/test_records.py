"""What is asked of all the records."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossfix.languages import find_probes, find_runners, find_usage, missing_names, read_cases
from tests.languages.projects import project, tree_of

MIXED = {
    "go.mod": "",
    "a.go": "",
    "a_test.go": "",
    "tools/test_gen.py": "import pytest",
    "Makefile": "test:\n\tgo test ./...\n",
    "package.json": '{"scripts": {"test": "grunt"}}',
}


def test_the_main_languages_runner_is_first_and_no_script_repeats_it():
    assert [runner.name for runner in find_runners(tree_of(MIXED))] == ["go test", "pytest"]
    assert [probe.program for probe in find_probes(tree_of(MIXED))] == ["go", "python"]


def test_a_language_with_no_runner_still_has_a_usage():
    assert find_usage(tree_of({".rspec": "", "a.rb": ""})) == "bundle exec rspec PATH"


@pytest.mark.parametrize(
    ("bodies", "names"),
    [
        (["from json import total"], {"total"}),
        (["import json.total"], {"total"}),
        (["assert json.total() == 1", "other()"], {"total", "other"}),
        (["json.JSONEncoder(total=1)"], {"total"}),
        (["json.total", "assert 1 == 2"], set()),
        (["json.total", "{}['a']"], set()),
        (["json.loads('null').total"], set()),
    ],
)
async def test_the_names_that_pytest_missed(bodies, names, tmp_path):
    tests = "import json\n" + "".join(f"def test_{n}(): {body}\n" for n, body in enumerate(bodies))
    async with project(tmp_path, {"test_a.py": tests}) as it:
        ran = await it.run("PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -q")
    assert missing_names(ran.output) == names, ran.output


def test_two_crates_with_a_test_file_of_one_name():
    output = "".join(
        f"     Running unittests src/lib.rs (target/debug/deps/{crate}-1)\n"
        f"     Running tests/it.rs (target/debug/deps/it-{crate})\ntest works ... {word}\n"
        for crate, word in (("a", "ok"), ("b", "FAILED"))
    )
    assert read_cases(output) == {"tests/it.rs::works": "pass", "b/tests/it.rs::works": "fail"}


LOOKALIKES = [
    "test a ... ok",
    "--- PASS: TestA (0.00s)",
    "PASSED a.py::test_a",
    "ok 1 - a",
    "PASS: a",
    "test_a (a.T) ... ok",
]


@given(st.lists(st.sampled_from(LOOKALIKES) | st.text(max_size=20)))
def test_lines_that_only_look_like_results_are_no_cases(lines):
    assert read_cases("\n".join(lines)) == {}
