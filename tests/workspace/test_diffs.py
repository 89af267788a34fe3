"""Diffs as people and other agents write them, and the two that crossfix writes for one file."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossfix.workspace.changes import PLAIN, File, PatchError, mixes_encodings
from crossfix.workspace.hunks import hunks_between, line_by_line, lines_of, splice
from crossfix.workspace.patches import PatchStore
from tests.example import git, make_repo, write

MAKEFILE = b"all:\n\tcc a.c\ntest:\n\t./one\nclean:\n\trm a.out\n"
LONGER = MAKEFILE.replace(b"a.c\n", b"a.c\n\tstrip a.out\n")


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"Makefile": MAKEFILE})


@pytest.fixture
def store(repo, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", repo, "start.git")
    return PatchStore(tmp_path / "start.git", tmp_path)


async def test_a_hunk_without_context_goes_where_it_says(repo, store):
    write(repo, {"Makefile": LONGER})
    assert await store.read(git(repo, "diff", "-U0").encode()) == {"Makefile": File(PLAIN, LONGER)}


@pytest.mark.parametrize(
    ("colour", "encoding", "cause"),
    [("always", "utf-8", "--no-color"), ("never", "utf-16", "UTF-16")],
)
async def test_a_diff_that_was_meant_for_a_screen_names_the_cause(
    colour, encoding, cause, repo, store
):
    write(repo, {"Makefile": LONGER})
    with pytest.raises(PatchError, match=cause):
        await store.read(git(repo, "diff", f"--color={colour}").encode(encoding))


async def test_git_applies_the_tests_after_a_fix_on_the_next_line(repo, store):
    fix = {"Makefile": File(PLAIN, MAKEFILE.replace(b"a.c", b"a.c -lm"))}
    tests = {"Makefile": File(PLAIN, MAKEFILE.replace(b"\t./one", b"\t./two\n\t./one"))}
    tests_diff = await store.diff(tests, after=fix)
    assert await store.read(tests_diff) == tests
    git(repo, "apply", "-", stdin=await store.diff(fix))
    git(repo, "apply", "-", stdin=tests_diff)
    assert (repo / "Makefile").read_bytes() == tests["Makefile"].data.replace(b"a.c", b"a.c -lm")


TEXT = st.lists(st.sampled_from([b"a", b"b", b"\n", b"\n", b"\r\n"])).map(b"".join)


@given(TEXT, TEXT)
def test_the_hunks_between_two_texts_turn_one_into_the_other(old, new):
    hunks = hunks_between(lines_of(old), lines_of(new))
    assert splice(lines_of(old), hunks) == splice(lines_of(old), line_by_line(hunks)) == new


@pytest.mark.parametrize(
    ("before", "added", "mixed"),
    [
        ("é\n".encode("cp1252"), "ö\n".encode(), True),
        ("é\n".encode(), "ö\n".encode("cp1252"), True),
        ("é\n".encode("utf-16"), b"plain\n", True),
        (b"# -*- coding: cp1252 -*-\n", "ö\n".encode(), True),
        (b"# -*- coding: utf-8 -*-\n", "ö\n".encode(), False),
        ("é\n".encode("cp1252"), "ö\n".encode("cp1252"), False),
        ("é\n".encode("utf-16"), "more\r\n".encode("utf-16-le"), False),
        (b"plain\n", "ö\n".encode(), False),
    ],
)
def test_a_second_encoding_is_noticed(before, added, mixed):
    assert mixes_encodings(before, before + added) == mixed
