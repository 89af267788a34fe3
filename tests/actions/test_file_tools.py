"""Calls of the file tools that models know, from the reply's text to the changed file."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import crossfix
from crossfix.actions import FormatError
from crossfix.workspace.edit_tools import TOOLS, parse_patch, patched, replace_text
from crossfix.workspace.session import ToolError, answering
from tests.actions.test_formats import BAR, parse, quick

SOURCE = "def f(x):\n    y = x - 1\n    return y\n"
FIXED = SOURCE.replace("x - 1", "x + 1")
PATCH = "*** Begin Patch\n*** Update File: a.py\n@@ def f(x):\n-    y = x - 1\n+    y = x + 1\n*** End Patch"
EDIT = {"command": "str_replace", "path": "a.py", "old_str": "x - 1", "new_str": "x + 1"}


def each(template, arguments):
    texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in arguments.items()}
    return "".join(template.format(key, text) for key, text in texts.items())


SYNTAXES = {
    "json": lambda tool, a: f"<tool_call>{json.dumps({'name': tool, 'arguments': a})}</tool_call>",
    "bare json": lambda tool, a: json.dumps({"name": tool, "arguments": a}),
    "mistral": lambda tool, a: f"[TOOL_CALLS]{tool}[ARGS]{json.dumps(a)}",
    "qwen": lambda tool, a: (
        f"<tool_call>\n<function={tool}>\n"
        + each("<parameter={}>\n{}\n</parameter>\n", a)
        + "</function>\n</tool_call>"
    ),
    "glm": lambda tool, a: (
        f"<tool_call>{tool}{each('<arg_key>{}</arg_key><arg_value>{}</arg_value>', a)}</tool_call>"
    ),
    "deepseek": lambda tool, a: (
        f'<{BAR}DSML{BAR}invoke name="{tool}">'
        + each(
            f'<{BAR}DSML{BAR}parameter name="{{}}" string="true">{{}}</{BAR}DSML{BAR}parameter>', a
        )
        + f"</{BAR}DSML{BAR}invoke>"
    ),
    "gemma": lambda tool, a: (
        f"<|tool_call>call:{tool}{{" + each('{}:<|"|>{}<|"|>,', a)[:-1] + "}<tool_call|>"
    ),
}


def command(tool, **arguments):
    return parse("", "native", calls=[(tool, json.dumps(arguments))]).command


@pytest.mark.parametrize("write", SYNTAXES.values(), ids=SYNTAXES)
@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("str_replace_editor", EDIT),
        ("str_replace_based_edit_tool", {"command": "view", "path": "a", "view_range": [2, -1]}),
        ("write_file", {"file_path": "a b", "content": "\nit's <b>\n```bash\n</think>\n"}),
        ("apply_patch", {"input": PATCH}),
    ],
)
def test_every_syntax_gives_the_same_command(write, tool, arguments):
    text = write(tool, arguments)
    assert parse(text).command == command(tool, **arguments)
    assert isinstance(parse(text[: len(text) * 2 // 3]), FormatError)


@pytest.mark.parametrize(
    ("tool", "arguments", "problem"),
    [
        ("write_file", {"path": "a", "content": "b", "append": True}, "takes no 'append'"),
        ("edit", {"path": "a", "old_string": "b", "replacement": "c"}, "takes no 'replacement'"),
        ("create", {"path": "a"}, "needs the string file_text"),
        ("view", {"path": "a", "view_range": "1; rm a"}, "whole numbers"),
        ("str_replace_editor", {"command": "undo_edit", "path": "a"}, "must be view"),
    ],
)
def test_a_call_that_no_command_would_match_runs_nothing(tool, arguments, problem):
    result = parse("", "native", calls=[(tool, json.dumps(arguments))])
    assert problem in result.advice
    assert not result.draft


@pytest.fixture
def shell(tmp_path):
    """Runs a command with the real stubs, whose calls the real tools answer."""
    calls, work = tmp_path / "calls", tmp_path / "work"
    for folder in (calls, work):
        folder.mkdir()
    (work / "a.py").write_text(SOURCE)
    stubs = Path(crossfix.__file__).parent / "guest/bin"
    env = {"PATH": f"{stubs}:{os.defpath}", "CROSSFIX_CALLS": str(calls), "SHARE": str(tmp_path)}

    async def run(script):
        async with answering(calls, TOOLS):
            options = {"cwd": work, "env": env, "text": True, "capture_output": True}
            return await asyncio.to_thread(subprocess.run, ["bash", "-c", script], **options)

    run.work = work
    return run


@pytest.mark.parametrize(
    ("script", "result"),
    [
        (command("str_replace_editor", **EDIT), FIXED),
        (command("Edit", filePath="a.py", oldString="x", newString="z", replaceAll=True), None),
        (command("insert", path="a.py", insert_line=0, new_str="# a"), f"# a\n{SOURCE}"),
        (command("str_replace", path="a.py", old_str=" - 1"), SOURCE.replace(" - 1", "")),
        (command("create", path="a.py", file_text="'$(x)' %s\\n"), "'$(x)' %s\\n"),
        (command("apply_patch", input=PATCH), FIXED),
        (command("shell", command=["apply_patch", PATCH]), FIXED),
        (f"apply_patch <<'END'\n{PATCH}\nEND", FIXED),
    ],
)
async def test_the_command_does_what_the_tool_would(shell, script, result):
    (shell.work / "a.py").chmod(0o755)
    done = await shell(script)
    assert done.returncode == 0, done
    assert (shell.work / "a.py").read_text() == (result or SOURCE.replace("x", "z"))
    assert os.access(shell.work / "a.py", os.X_OK)


async def test_viewing_and_creating(shell, tmp_path):
    second = await shell(command("read_file", path="a.py", offset=2, limit=1))
    assert second.stdout == "     2\t    y = x - 1\n"
    assert (await shell(command("view", path="."))).stdout == "./a.py\n"
    assert (await shell(command("view", path="-n", view_range=[1, 2]))).returncode == 1
    await shell(command("write", path="$SHARE/new/b c", content="x"))
    assert (tmp_path / "new/b c").read_text() == "x"


async def test_a_patch_applies_whole_or_not_at_all(shell):
    (shell.work / "old").touch()
    (shell.work / "a.py").chmod(0o755)
    others = (
        "*** Add File: d/new\n+a\n+\n*** Delete File: old\n*** Update File: a.py\n*** Move to: b.py"
    )
    patch = PATCH.replace("*** Update File: a.py", others)
    refused = await shell(command("apply_patch", input=patch.replace("x - 1", "x - 2")))
    assert "does not have these lines" in refused.stdout
    assert sorted(os.listdir(shell.work)) == ["a.py", "old"]
    await shell(command("apply_patch", input=patch))
    assert sorted(os.listdir(shell.work)) == ["b.py", "d"]
    assert [(shell.work / name).read_text() for name in ("b.py", "d/new")] == [FIXED, "a\n\n"]
    assert os.access(shell.work / "b.py", os.X_OK)


@pytest.mark.parametrize(
    ("source", "old", "new", "result"),
    [
        (b"a\r\nb\r\nc", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc"),
        (b"a\r\nb\r\n", "\nb", "\nc", b"a\r\nc\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"\xe9 a", "a", "\\1", b"\xe9 \\1"),
        (b"if a:\n  b\n  c\n", "b\nc", "d\ne", b"if a:\n  d\n  e\n"),
        (b"aaa", "aa", "b", "more than once"),
        (b"a\nb\n", "a\nc", "d", "Where it begins"),
        (b"\xe9 a", "a", "ö", "two encodings"),
        (b"a", "", "b", "is empty"),
    ],
)
def test_an_edit_by_text(source, old, new, result):
    if isinstance(result, bytes):
        assert replace_text("a.txt", source, old.encode(), new.encode())[0] == result
    else:
        with pytest.raises(ToolError, match=result):
            replace_text("a.txt", source, old.encode(), new.encode())


def test_an_edit_that_adds_a_syntax_error_is_refused():
    with pytest.raises(ToolError, match="syntax error"):
        replace_text("a.py", SOURCE.encode(), b"x - 1", b"(x")


def update(source, hunks):
    [file] = parse_patch(
        f"*** Begin Patch\n*** Update File: a.txt\n{hunks}\n*** End Patch".encode()
    )
    return patched(file, source)


@pytest.mark.parametrize(
    ("hunks", "result"),
    [
        ("@@ b\n-x\n+y", b"a\nx\nb\ny\n"),
        ("@@ -9,1 +9,1 @@\n-x\n+y\n@@\n-x\n+z\n", b"a\ny\nb\nz\n"),
        ("-x\n+y\n*** End of File", b"a\nx\nb\ny\n"),
        ("@@\n+y", b"a\nx\nb\nx\ny\n"),
        ("@@ a\n+y", b"a\ny\nx\nb\nx\n"),
    ],
)
def test_where_a_hunk_goes(hunks, result):
    assert update(b"a\nx\nb\nx\n", hunks) == result


LINES = st.lists(st.text("ab @*+-é", max_size=4), max_size=4)


@quick
@given(LINES, LINES, LINES, st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_a_patch_keeps_every_other_byte(before, old, new, ending, ended):
    def file(middle):
        return (ending.join([*before, "here", *middle, "end"]) + ending * ended).encode()

    hunk = [" here", *(f"-{line}" for line in old), *(f"+{line}" for line in new), " end"]
    assert update(file(old), "\n".join(hunk)) == file(new)
