import json
import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crossfix.actions import FORMATS, Action, FormatError, get_format, visible_text
from crossfix.actions.formats import is_stated
from crossfix.core.errors import InputError
from crossfix.core.messages import Message, Reply, ToolCall
from tests import needs

TEXT_FORMATS = [name for name in FORMATS if name != "native"]
each_format = pytest.mark.parametrize("name", FORMATS)
each_text_format = pytest.mark.parametrize("name", TEXT_FORMATS)
quick = settings(derandomize=True, deadline=None, max_examples=150, database=None)
BAR, LOW = "\uff5c", "\u2581"
LS = '{"command": "ls"}'


def parse(content, name="markdown_bash", *, finish="complete", calls=(), **fields):
    calls = [ToolCall(id="1", name=tool, arguments=arguments) for tool, arguments in calls]
    message = Message(role="assistant", content=content, tool_calls=calls, **fields)
    return get_format(name).parse(Reply(message=message, finish=finish))


def written(name, command):
    return get_format(name).render("", command).content


def assert_nothing_may_run(result):
    assert isinstance(result, FormatError), result
    assert not result.draft


SYNTAXES = {
    "bare function": "<function=bash><parameter=command>ls</parameter></function>",
    "other tool name": "<function=execute_bash>\n<parameter=command>ls</parameter>\n</function>",
    "second parameter": "<function=bash>\n<parameter=timeout>5</parameter>\n"
    "<parameter=command>\nls\n</parameter>\n</function>",
    "string arguments": f'<tool_call>{{"name": "bash", "arguments": {json.dumps(LS)}}}</tool_call>',
    "no closing tag": f'<tool_call>{{"name": "bash", "arguments": {LS}}}',
    "bare json": f'{{"name": "bash", "arguments": {LS}}}',
    "devstral": f"[TOOL_CALLS]bash[ARGS]{LS}",
    "mistral small": f"[TOOL_CALLS]bash[CALL_ID]abcdefghi[ARGS]{LS}",
    "mistral list": f'[TOOL_CALLS][{{"name": "bash", "arguments": {LS}}}]',
    "glm": "<tool_call>bash\n<arg_key>command</arg_key>\n<arg_value>ls</arg_value>\n</tool_call>",
    "gpt-oss": f"<|start|>assistant to=functions.bash<|channel|>commentary json<|message|>{LS}",
    "gpt-oss channel first": "<|channel|>analysis<|message|>```bash\npwd\n```<|end|>"
    f"<|channel|>commentary to=functions.bash <|constrain|>json<|message|>{LS}<|call|>",
    "deepseek v3.1": f"<{BAR}tool{LOW}call{LOW}begin{BAR}>bash<{BAR}tool{LOW}sep{BAR}>{LS}",
    "deepseek v3.2": f'<{BAR}DSML{BAR}function_calls><{BAR}DSML{BAR}invoke name="bash">'
    f'<{BAR}DSML{BAR}parameter name="command" string="true">ls</{BAR}DSML{BAR}parameter>',
    "kimi": f"<|tool_call_begin|>functions.bash:0<|tool_call_argument_begin|>{LS}<|tool_call_end|>",
    "minimax": '<invoke name="bash">\n<parameter name="command">ls</parameter>\n</invoke>',
    "command a": f'<|START_ACTION|>[{{"tool_name": "bash", "parameters": {LS}}}]<|END_ACTION|>',
    "gemma": '<|channel>thought\nHm.<channel|><|tool_call>call:bash{command:<|"|>ls<|"|>}',
    "crlf": "Look.\r\n```bash\r\nls\r\n```\r\n",
    "in a list": "1. Look:\n   ```sh\n   ls\n   ```",
    "run together": "Look: ```Bash\nls```",
    **{name: written(name, "ls") for name in TEXT_FORMATS},
}


@each_format
@pytest.mark.parametrize("text", SYNTAXES.values(), ids=SYNTAXES)
def test_one_command_in_any_known_syntax_is_understood(name, text):
    assert parse(text, name).command == "ls"


AWKWARD = [
    "echo $((1 << 2)); (( x = 1 << y ))",
    "cat <<< 'a' # don't",
    "echo \"$(echo \"it's\")\" $'it\\'s' ${#x} a#b",
    'python -c \'\nprint("""\n```\n</tool_bash></parameter></think>\n""")\'',
    "cat <<A <<-'B c'\n```\nA\n</think>\n\tB c\necho done",
    "git commit -m \"$(cat <<'EOF'\nit's \"\n```\nEOF\n)\"",
    "case $x in a) echo \\';; esac",
    "grep '<tool_call>' a.py  # or <think>",
    "# drop </parameter> and </think>\nls",
    "echo it's",
    "  echo indented\n\n",
]


@each_format
@pytest.mark.parametrize("command", AWKWARD)
def test_a_command_survives_being_written(name, command):
    action = get_format(name).parse(Reply(message=get_format(name).render("Why.", command)))
    assert action == Action(command, "Why.")


MARKERS = [
    *("```", "```bash", "````", "```python", "<think>", "</think>", "<tool_bash>", "</tool_bash>"),
    *("<tool_call>", "</tool_call>", "<function=bash>", "<parameter=command>", "</parameter>"),
    *("'", '"', "\\", "$(", "((", ")", "#", "<<X", "X", "\n", "\n", " ", "ls", "{", "}", "é", LS),
]
soup = st.lists(st.sampled_from(MARKERS), max_size=25).map("".join)


@each_text_format
@quick
@given(soup)
def test_a_heredoc_survives_whole_whatever_it_holds(name, body):
    command = f"cat > f <<'EOF'\n{body}\nEOF"
    text = f"```bash\n{command}\n```" if name == "markdown_bash" else written(name, command)
    assert parse(f"Write it.\n{text}", name).command == command


@each_text_format
@quick
@given(soup, st.data())
def test_a_reply_that_stops_inside_a_heredoc_runs_no_part_of_it(name, body, data):
    # A closer at the start of a line would end it.
    body = body.replace("\n", "\nx").join("xx")
    command = f"cat > f <<'EOF'\n{body}\nEOF"
    text = written(name, command)
    result = parse(text[: data.draw(st.integers(0, len(text)))], name)
    assert isinstance(result, FormatError) or result.command == command


@each_format
@quick
@given(soup)
def test_any_text_gives_a_command_or_advice(name, text):
    result = parse(text, name)
    assert result.command.strip() if isinstance(result, Action) else "ran" in result.advice


def test_bash_writes_the_file_that_the_model_wrote(tmp_path):
    page = "# Use\n\n```bash\nrm -rf build\n```\n\nDone.\n"
    action = parse(f"```bash\ncat > README.md <<'EOF'\n{page}EOF\n```")
    subprocess.run(["bash", "-c", action.command], cwd=tmp_path, check=True)
    assert (tmp_path / "README.md").read_text() == page


@each_text_format
@pytest.mark.parametrize("opening", ["", "<think>\n"])
def test_only_the_command_after_the_reasoning_runs(name, opening):
    text = f"{opening}Perhaps\n{written(name, 'rm a')}\nNo.\n</think>\nLook.\n{written(name, 'ls')}"
    assert parse(text, name) == Action("ls", "Look.")


@pytest.mark.parametrize(
    "draft",
    [
        "```bash\nrm a\n",
        "```python\nx\n",
        "I'll use <tool_bash>, it's",
        '<tool_call>{"name',
        "```\n",
    ],
)
def test_an_unfinished_draft_does_not_hide_the_end_of_the_reasoning(draft):
    assert parse(f"{draft}</think>\n```bash\nls\n```").command == "ls"


@each_text_format
@pytest.mark.parametrize("shape", ["<think>{}", "{}\n</think>", "<think>{}</think>", "[THINK]{}"])
def test_a_draft_never_runs_nor_reaches_the_formatter(name, shape):
    one, other = written(name, "rm a"), written(name, "rm b")
    for draft in (f"{one}\nNo, wait.", f"{one}\n{other}"):
        assert_nothing_may_run(parse(shape.format(draft), name))
        assert_nothing_may_run(parse("", name, reasoning=draft))
    assert_nothing_may_run(parse(f"<think>{one}", name))
    assert_nothing_may_run(parse("", name, reasoning=one, finish="truncated"))


@each_format
@pytest.mark.parametrize("syntax", ["toolcall", "tool_call", "tool_bash"])
def test_one_call_that_ends_the_reasoning_and_the_reply_runs(name, syntax):
    thought = f"I should look.\n{written(syntax, 'ls')}\n"
    assert parse(f"{thought}</think>\n", name) == Action("ls")
    assert parse(f"<think>{thought}</think>", name) == Action("ls")
    action = parse("", name, reasoning=thought)
    assert (action.command, action.rewritten.reasoning) == ("ls", thought)


def test_a_block_that_ends_the_reasoning_runs_only_where_blocks_are_actions():
    assert parse("```bash\nls\n```\n</think>").command == "ls"
    assert_nothing_may_run(parse("```bash\nls\n```\n</think>", "native"))


@each_text_format
def test_a_repeated_call_runs_once(name):
    assert parse("\nAgain:\n".join([written(name, "ls")] * 3), name).command == "ls"


def test_a_repeated_native_call_leaves_one_to_answer():
    action = parse("Why.", "native", calls=[("bash", LS)] * 3)
    assert (action.command, action.rewritten.content) == ("ls", "Why.")
    assert len(action.rewritten.tool_calls) == 1


@pytest.mark.parametrize("name", ["markdown_bash", "tool_bash", "toolcall"])
@pytest.mark.parametrize("after", ["", "\nIt now reads:\n```python\nx = 2\n```\n"])
def test_a_heredoc_that_the_action_ends_runs_as_bash_would(name, after, tmp_path):
    action = parse(written(name, "cat > a.py <<'EOF'\nx = \"it's\"") + after, name)
    subprocess.run(["bash", "-c", action.command], cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "a.py").read_text() == 'x = "it\'s"\n'


@pytest.mark.parametrize("body", ["", "a\n  EOF\n", "a\nEOF; ls\n", "a\n```\nb\n```\n", "```sh\n"])
def test_an_open_heredoc_that_would_write_the_wrong_file_does_not_run(body):
    assert_nothing_may_run(parse(f"```bash\ncat > f <<'EOF'\n{body}```"))


@each_format
@pytest.mark.parametrize("language", ["python", "rust", "diff"])
def test_code_alone_is_told_how_to_become_an_edit(name, language):
    result = parse(f"Fixed:\n```{language}\nreturn a + b\n```", name)
    assert_nothing_may_run(result)
    assert "text_edit FILE --expect" in result.advice
    assert result.rewritten is None


@pytest.mark.parametrize(
    ("command", "draft", "stated"),
    [
        ("ls src", "I will run ls src.", True),
        ("ls src", "Run `ls src` to see.", True),
        ("cd a\nls", "```\r\ncd a\r\nls\r\n```", True),
        ("ls", "```console\n$ ls\n```", True),
        ('echo "a"\nls', '{"name": "run", "arguments": {"x": "echo \\"a\\"\\nls"}}', True),
        ("touch src", "The file does not exist.", False),
        ("ls", "The test fails.", False),
        ("rm -r build", "Run rm -r build/tmp", False),
        ("rm -r build", "Run rm -r build.old", False),
        ("rm *", "Run `cd tmp && rm *`", False),
        ("git checkout", "Run git checkout main", False),
    ],
)
def test_a_command_is_stated_only_if_all_of_it_is_there(command, draft, stated):
    assert is_stated(command, draft) == stated


def test_the_formatter_sees_no_reasoning():
    assert parse("```bash\nrm a\n```\n</think>I will list it.").draft == "I will list it."


@each_text_format
def test_several_actions_or_a_reply_cut_short(name):
    one = written(name, "ls")
    two = parse(f"{one}\nand\n{written(name, 'pwd')}", name)
    assert "2 actions" in two.advice
    assert_nothing_may_run(two)
    assert_nothing_may_run(parse(one, name, finish="truncated"))
    assert_nothing_may_run(parse(one[: one.index("ls") + 1], name))


def test_a_runaway_reply_is_not_kept_whole():
    assert len(parse("again " * 20_000, finish="truncated").rewritten.content) < 3000


@each_text_format
def test_code_in_the_rationale_is_no_action(name):
    rationale = (
        "It has `<think>`:\n```python\nx = 1\n```\n````md\n```bash\nrm a\n```\n````\n```\nout\n```"
    )
    assert parse(f"{rationale}\n{written(name, 'ls')}", name) == Action("ls", rationale)


def test_a_bash_block_beside_a_call_only_illustrates():
    assert parse("Run:\n```bash\nmake\n```", "native", calls=[("bash", LS)]).command == "ls"


@pytest.mark.parametrize("text", ["I will run ls.", "```\nls\n```", "<function=view></function>"])
def test_the_formatter_may_mend_what_is_whole(text):
    assert parse(text).draft == text


@pytest.mark.parametrize(
    "calls",
    [
        [("bash", '{"command": "echo a')],
        [("bash", LS), ("bash", '{"command": "pwd"}')],
        [("bash", '{"command": "a\\u0000"}')],
        [("bash", '{"command": "\\ud800"}')],
        [("bash", "[" * 100_000)],
        [("bash", "{}")],
    ],
)
def test_a_bad_native_call_is_neither_run_nor_replayed(calls):
    result = parse("Why.", "native", calls=calls)
    assert_nothing_may_run(result)
    assert result.rewritten.content.startswith("Why.")
    assert not result.rewritten.tool_calls


def test_a_call_that_was_not_offered_goes_back_as_text():
    assert parse("", "tool_bash", calls=[("bash", LS)]).rewritten.content == written(
        "tool_bash", "ls"
    )


@pytest.mark.parametrize("marker", [*MARKERS, "<tool_call>{", "<tool_bash>'</think>", "to=a "])
def test_a_runaway_reply_is_refused(marker):
    assert isinstance(parse(f"{marker}\n" * 20_000), FormatError)


@each_text_format
def test_the_instructions_and_the_constraint_describe_what_parses(name):
    format = get_format(name)
    assert parse(format.instructions, name).command == "ls"
    assert re.fullmatch(format.constraint["regex"], "NONE")
    assert format.constraint["gbnf"].startswith('root ::= "NONE" | ')
    assert re.fullmatch(format.constraint["regex"], written(name, 'cat <<E\n"a"\n</b>\nE'))
    assert not re.fullmatch(format.constraint["regex"], f"Why.\n{written(name, 'ls')}")


def test_visible_text():
    for text in ("<think>a</think> memo", "a</think>memo", "memo<think>a", "memo"):
        assert visible_text(Message(role="assistant", content=text, reasoning="b")) == "memo"


def test_formats_come_from_plugins_too(tmp_path, monkeypatch):
    (tmp_path / "my_format.py").write_text("mine = 'the format'")
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info/entry_points.txt").write_text(
        "[crossfix.action_formats]\nmine = my_format:mine"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert get_format("mine") == "the format"
    with pytest.raises(InputError, match=r"markdown_bash.*native, mine"):
        get_format("xml")


@needs.shared("trajectories")
def test_recorded_replies_of_real_models():
    parsed = refused = 0
    for path in (needs.SHARED / "trajectories").glob("*.json"):
        record = json.loads(path.read_text())
        for step in record.get("messages") or record["steps"]:
            if step.get("role", step.get("source")) not in ("assistant", "agent"):
                continue
            text = step.get("content") or step.get("message") or ""
            functions = [call["function"] for call in step.get("tool_calls") or ()]
            calls = [(function["name"], function["arguments"]) for function in functions]
            blocks = re.findall(r"```bash\s*\n(.*?)\n```", text, re.DOTALL)
            result = parse(text, calls=calls)
            if isinstance(result, Action):
                parsed += 1
                assert len(blocks) != 1 or result.command.strip() == blocks[0].strip()
            else:
                refused += 1
                assert "exactly one bash code block" in result.advice
                assert len(blocks) != 1
    assert min(parsed, refused) > 100
