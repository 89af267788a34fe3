"""Files that hold both source and tests."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crossfix.config.schema import ProjectConfig
from crossfix.core.listing import Listing
from crossfix.languages import outline_for
from crossfix.workspace.changes import PLAIN, File
from crossfix.workspace.split import Sorter, combine

DOCTESTS = {"pytest.ini": "[pytest]\naddopts = --doctest-modules\n"}


def files(texts):
    return {
        path: None if text is None else File(PLAIN, text.encode()) for path, text in texts.items()
    }


def split(start, changes):
    return Sorter(Listing(start), files(start).get, ProjectConfig(), "", "").split(files(changes))


SAMPLES = {
    "src/lib.rs": "fn f() -> u8 { SOURCE }\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn t() { TEST; }\n}\n",
    "src/loose.rs": "mod m {\n    #[test]\n    #[TEST]\n    fn t() {}\n    fn f() { SOURCE }\n}",
    "src/doc.rs": "impl A {\n    /// ```\n    /// TEST\n    /// ```\n    #[inline]\n    fn f() { SOURCE }\n}\n",
    "a.py": 'class A:\n    def f(self):\n        """\n        >>> TEST\n        """\n        return SOURCE\n',
    "Makefile": "LIBS = SOURCE\n\ntest: app\n\t./app \\\n1\n\tTEST\n\napp: a.c\n\tcc a.c $(LIBS)\n",
    "CMakeLists.txt": "add_library(a SOURCE)\nadd_test(NAME t\n  COMMAND TEST)\n",
    "pyproject.toml": '[project]\nname = "SOURCE"\n\n[tool.pytest.ini_options]\naddopts = [\n  "TEST",\n]\n',
    "setup.cfg": "[tool:pytest]\naddopts = TEST\n[options]\nx =\n  SOURCE\n",
    "Cargo.toml": '[lib]\nname = "SOURCE"\ntest = TEST\n',
    "package.json": '{\n  "main": "SOURCE",\n  "scripts": {"build": "SOURCE", "test": "TEST"},\n  "jest": {"a": "TEST"}\n}\n',
    "pom.xml": '<?xml version="1.0"?>\n<project><!-- <a> --><version>SOURCE</version><b/>\n<properties><skipTests>TEST</skipTests></properties></project>\n',
    ".mvn/maven.config": "-DSOURCE -DskipTests=TEST\n",
    "build.gradle": "subprojects {\n  version = 'SOURCE'\n  test {\n    exclude 'TEST'\n  }\n}\n",
}


@pytest.mark.parametrize(
    "saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["plain", "windows"]
)
@pytest.mark.parametrize("path", SAMPLES)
def test_each_half_has_only_its_own_changes(path, saved):
    def version(source, test):
        return {path: saved(SAMPLES[path].replace("SOURCE", source).replace("TEST", test))}

    start = version("old", "old") | DOCTESTS
    ours, theirs = split(start, version("ours", "ours")), split(start, version("old", "theirs"))
    assert (ours.fix, ours.tests) == (files(version("ours", "old")), files(version("old", "ours")))
    assert (theirs.fix, split(start, version("ours", "old")).tests) == ({}, {})
    assert combine(ours.fix, ours.tests) == files(version("ours", "ours"))
    assert combine(ours.fix, theirs.tests) == files(version("ours", "theirs"))


@pytest.mark.parametrize(
    "new",
    [
        "",
        "#[test]\n#[ignore]\nfn t() { assert!(f()); }\n",
        "fn t() { assert!(f()); }\n",
        "#[test]\nfn t() {}\n",
    ],
    ids=["deleted", "ignored", "no longer a test", "emptied"],
)
def test_a_patch_cannot_switch_an_inline_test_off(new):
    source = "fn f() -> bool { false }\n"
    assert (
        split(
            {"a.rs": f"{source}#[test]\nfn t() {{ assert!(f()); }}\n"}, {"a.rs": source + new}
        ).fix
        == {}
    )


def test_docstrings_are_source_where_no_doctest_is_run():
    assert split({"a.py": '">>> 1"\n'}, {"a.py": '">>> 2"\n'}).tests == {}


def test_a_new_files_tests_bring_none_of_its_source():
    source, tests = "pub fn f() {}\n", "\n#[cfg(test)]\nmod tests {}\n"
    proposal = split({}, {"a.rs": source + tests})
    assert proposal.fix == files({"a.rs": source})
    assert b"fn f" not in proposal.tests["a.rs"].data
    assert combine(proposal.fix, proposal.tests) == files({"a.rs": source + tests})


def test_anothers_tests_do_not_undo_a_deleted_or_broken_file():
    start = {"package.json": '{"scripts": {"test": "a"}}'}
    tests = split(start, {"package.json": '{"scripts": {"test": "b"}}'}).tests
    for text in (None, "{"):
        fix = split(start, {"package.json": text}).fix
        assert combine(fix, tests) == files({"package.json": text})


def test_only_a_new_file_becomes_source_by_being_imported():
    start = {"p/__init__.py": "", "p/old_test.py": ""}
    changes = {
        "p/__init__.py": "from . import old_test, t_test\n",
        "p/old_test.py": "1",
        "p/t_test.py": "1",
    }
    assert list(split(start, changes).tests) == ["p/old_test.py"]


FORMATS = {
    # A source item, a test, and how a file is made of them.
    "a.rs": ("fn s{0}() {{ SOURCE{1} }}", "#[test]\nfn t{0}() {{ TEST{1} }}", "\n\n".join),
    "Makefile": ("s{0}:\n\tSOURCE{1}", "test-{0}:\n\tTEST{1}", "\n".join),
    "pyproject.toml": ("[s{0}]\na = 'SOURCE{1}'", "[tool.pytest.t{0}]\na = 'TEST{1}'", "\n".join),
    "CMakeLists.txt": ("set(s{0} SOURCE{1})", "add_test(t{0} TEST{1})", "\n".join),
    "package.json": (
        '"s{0}": "SOURCE{1}"',
        '"test:{0}": "TEST{1}"',
        lambda items: '{"scripts": {\n ' + ",\n ".join(items) + "\n}}",
    ),
    "pom.xml": (
        "<s{0}>SOURCE{1}</s{0}>",
        "<maven.test.t{0}>TEST{1}</maven.test.t{0}>",
        lambda items: "<p>\n" + "\n".join(items) + "\n</p>",
    ),
}
VERSION = st.dictionaries(st.integers(0, 7), st.integers(0, 1)).map(lambda items: {-2: 0} | items)
"""Even numbers are source, and odd ones tests."""


@settings(max_examples=300)
@given(st.sampled_from(list(FORMATS)), VERSION, VERSION, VERSION)
def test_any_fix_combines_with_anybodys_tests(path, start, ours, theirs):
    *forms, whole = FORMATS[path]

    def items(version):
        return [forms[key % 2].format(key + 2, value) for key, value in sorted(version.items())]

    def holds(changes, source, tests):
        text = (files(before) | changes)[path].data.decode()
        wanted = items(
            {k: v for k, v in source.items() if k % 2 == 0}
            | {k: v for k, v in tests.items() if k % 2}
        )
        assert path != "package.json" or json.loads(text)
        return all(item in text for item in wanted) and len(text) == len(whole(wanted)) + 1

    before, after, other = ({path: whole(items(each)) + "\n"} for each in (start, ours, theirs))
    own, others = split(before, after), split(before, other)
    assert holds(own.fix, ours, start)
    assert holds(own.tests, start, ours)
    assert holds(combine(own.fix, others.tests), ours, theirs)
    assert holds(combine(own.fix, own.tests), ours, ours)
    # Neither half can tell whether a new test came before or after the new source beside it.
    if not any(
        a % 2 and a not in start and b not in start and not b % 2 for a, b in pairwise(sorted(ours))
    ):
        assert files(before) | combine(own.fix, own.tests) == files(after)


@settings(max_examples=300)
@given(st.sampled_from(list(SAMPLES)), st.data())
def test_an_outline_loses_no_byte_of_a_damaged_file(path, data):
    text = SAMPLES[path]
    at, noise = (
        data.draw(st.integers(0, len(text))),
        data.draw(st.text('{}[]()<>/"#:=,\n\r\t é', max_size=4)),
    )
    damaged = (text[:at] + noise + text[at + data.draw(st.integers(0, 30)) :]).encode()
    split({path: text} | DOCTESTS, {path: damaged.decode()})
    try:
        outline = outline_for(path)(damaged)
    except ValueError:
        return
    assert bytes(outline) == damaged
