import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossfix.workspace.line_edit import apply, parse
from crossfix.workspace.session import ToolError
from tests.example import repair
from tests.scripted import DONE

PYTHON = b"def f(x):\n    y = x - 1\n    return y\n"


def edit(source, lines, expected, replacement, path="a.txt"):
    return apply(parse([path, lines, "--expect", expected, "--with", replacement]), source)[0]


@pytest.mark.parametrize(
    ("source", "arguments", "result"),
    [
        (b"a\r\nb\r\nc\n", ("2", "b", "B\nB2"), b"a\r\nB\r\nB2\r\nc\n"),
        (b"a\nb", ("2", "b", "B"), b"a\nB"),
        (b"\xef\xbb\xbfa\n\xe9\n", ("1", "a", "é"), b"\xef\xbb\xbf\xc3\xa9\n\xe9\n"),
        (b"a\nb\nc\nd\n", ("2-3", "b\nc", "x"), b"a\nx\nd\n"),
        (b"a\nb\nc\nd\n", ("2", "b\nc\n", ""), b"a\nd\n"),
        (b"a\n\nc\n", ("2", "", "-b"), b"a\n-b\nc\n"),
        (b"a\x0cb\nc\n", ("2", "c", "--with"), b"a\x0cb\n--with\n"),
        (PYTHON, ("2", "y = x - 1", "y = x"), b"def f(x):\n    y = x\n    return y\n"),
        (PYTHON, ("2", "y = x - 1", "    y = x"), b"def f(x):\n    y = x\n    return y\n"),
    ],
)
def test_only_the_named_lines_change(source, arguments, result):
    assert edit(source, *arguments) == result


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("1", "    return y", "x"), "The expected text is at line 3"),
        (("2", "x - 1", "x"), "only part of line 2"),
        (("2-3", "    y = x - 1", "x"), "every line of the range"),
        (("2", "z", "x"), "not in the file"),
        (("9", "z", "x"), "only 3 lines"),
        (("0", "    return y", "x"), "at line 3"),
        (("two", "z", "x"), "usage"),
    ],
)
def test_a_mismatch_says_where_the_text_is(arguments, message):
    with pytest.raises(ToolError, match=message):
        edit(PYTHON, *arguments)


@pytest.mark.parametrize(
    ("path", "good", "bad"),
    [
        ("a.py", "x = (1)", "  x = 1"),
        ("a.go", "package a; func f() {}", "package a; func f() {"),
        ("A.java", "class A { int x; }", "class A { int x }"),
        ("a.rs", "fn f() {}", "fn f( {}"),
        ("a.js", "f(1);", "f(1;"),
        ("a.ts", "let x: number = 1;", "let x: = 1;"),
        ("a.c", "int x;", "int x = ;"),
        ("a.cpp", "class A {};", "class A {;"),
        ("a.json", "[1]", "[1,]"),
    ],
)
def test_a_new_syntax_error_is_refused_and_an_old_one_is_not_blamed(path, good, bad):
    with pytest.raises(ToolError, match="syntax error"):
        edit(f"{good}\n".encode(), "1", good, bad, path)
    assert edit(f"{bad}\n\n".encode(), "2", "", " ", path) == f"{bad}\n \n".encode()


LINE = st.text("ab -\té", max_size=6)


@given(st.lists(LINE, min_size=1), st.sampled_from(["\n", "\r\n"]), LINE.filter(bool), st.data())
def test_every_other_byte_is_kept(lines, ending, new, data):
    index = data.draw(st.integers(0, len(lines) - 1))
    source = "".join(line + ending for line in lines).encode()
    expected = "".join(line + ending for line in [*lines[:index], new, *lines[index + 1 :]])
    assert edit(source, str(index + 1), lines[index], new) == expected.encode()


async def test_it_works_in_the_sandbox_and_keeps_the_mode(fix, server):
    line = "add() { echo $(($1 - $2)); }"
    command = f"line_edit calc.sh 1 --expect '{line}' --with '{line.replace('-', '+')}'"
    steps = ["line_edit nope 1 --expect a --with b", command, command, DONE]
    run = await fix({"*": repair(fix=None) | {"fix": steps}})
    missing, done, again = (
        call.last for call in server.of() if "line_edit:" in call.last or "now reads" in call.last
    )
    assert "nope: no such file\n[exit 1]" in missing
    assert "     1\tadd() { echo $(($1 + $2)); }" in done
    assert "not applied" in again
    assert run.read().status == "verified"
    assert b"mode" not in run.patch.read_bytes()
