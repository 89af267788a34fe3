"""The host's half: parsing what a sandbox wrote, folding it, and keeping the report short."""

import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossfix.tracing import wording
from crossfix.tracing.caller_report import caller_report
from crossfix.tracing.commands import parse
from crossfix.tracing.line_report import Filter, LoopRounds, fold, line_report, rebuild
from crossfix.tracing.probing import Query, SourceFiles
from crossfix.tracing.records import Arrival, Event, Reader, Recording
from crossfix.tracing.suspects import Case, rank, widen
from crossfix.workspace.session import ToolError

SMALL = st.integers(0, 6)
TEXT = st.text(max_size=8) | st.sampled_from(["\x1b[2J\r\n" * 200, "x" * 3000, "<import>"])
VALUES = st.dictionaries(TEXT, TEXT, max_size=3)
EVENTS = st.builds(
    Event,
    kind=st.sampled_from(["call", "line", "line", "line", "return", "yield", "raise", "muted"]),
    **dict.fromkeys(("frame", "call", "line", "parent", "order", "step", "visit"), SMALL),
    **dict.fromkeys(("function", "thread", "result"), TEXT),
    values=VALUES,
)
STACKS = st.lists(st.tuples(st.sampled_from(["/r/a.py", "b.py"]) | TEXT, SMALL, TEXT), max_size=30)
PROJECT = SourceFiles("/r", ["a.py", "src/main/java/shop/Cart.java"])


def run_of(lines):
    return [Event("line", 1, "f", 1, line) for line in lines]


def folded(lines):
    return [
        f"+{item.count}" if isinstance(item, LoopRounds) else item.line
        for item in fold(rebuild(run_of(lines), 1)[0].steps)
    ]


def assert_fit_for_a_prompt(rows):
    assert wording.fits(rows)
    assert not any(character in row for row in rows for character in "\x1b\r\n\0")


@given(st.lists(st.binary(max_size=40)))
def test_a_record_is_found_among_any_rubbish(rubbish):
    record = {"kind": "line", "frame": 1, "function": "f", "call": 1, "line": 2}
    broken = [json.dumps(record | {"line": -1}).encode(), b"[" * 100_000, b'{"kind": "line"}']
    data = b"\n".join([*rubbish, *broken, json.dumps(record).encode()])
    assert list(Reader().parse(io.BytesIO(data))) == run_of([2])


def test_reading_stops_at_the_allowance():
    reader = Reader(1_000)
    assert len(list(reader.parse(io.BytesIO(b'{"kind": "end"}\n' * 10_000)))) == 5
    assert reader.left <= 0


@given(st.lists(EVENTS, max_size=60), st.sampled_from([0, 1, -1]), st.lists(TEXT, max_size=1))
def test_any_events_give_a_short_and_harmless_report(events, call, variables):
    wanted = Filter(Query("lines", call=call), variables)
    assert_fit_for_a_prompt(line_report(Recording(0, {"1": events}), ["\x1b[1m"], wanted)[1])


@given(st.lists(st.builds(Arrival, st.just("arrival"), STACKS.map(tuple), values=VALUES)))
def test_any_arrivals_are_all_counted_in_a_short_report(arrivals):
    calls, rows = caller_report(Recording(0, {"1": arrivals}), PROJECT)
    assert calls == sum(bool(arrival.stack) for arrival in arrivals)
    assert_fit_for_a_prompt(rows)


@given(st.integers(5, 40), st.integers(5, 40))
def test_nested_loops_fold_to_their_first_and_last_rounds(outer, inner):
    one_round = [2, *[3, 4] * inner, 3]
    shown = [2, 3, 4, f"+{inner - 2}", 3, 4, 3]
    assert folded([1, *one_round * outer, 2, 5]) == [1, *shown, f"+{outer - 2}", *shown, 2, 5]


def test_a_round_that_goes_another_way_is_kept_and_so_is_a_break():
    lines = [*[1, 2] * 9, 1, 2, 3, *[1, 2] * 9, 1, 2, 4, 5]
    assert folded(lines) == [1, 2, "+8", 1, 2, 3, "+9", 1, 2, 4, 5]


def test_a_long_function_and_deep_recursion_say_what_is_left_out():
    wanted = Filter(Query("lines"))
    _, rows = line_report(Recording(0, {"1": run_of(range(1, 3000))}), ["pass"] * 3000, wanted)
    (gap,) = (row for row in rows if "left out" in row)
    assert gap == f"... {3000 - len(rows) + 2:,} rows left out"
    deep = [Event("line", depth, "f", depth, 1, parent=depth - 1) for depth in range(1, 5000)]
    calls, rows = line_report(Recording(0, {"1": deep}), ["f()"], wanted)
    assert calls == 4999
    assert "left out" in rows[-1]


def test_files_are_located_by_path_or_by_package():
    paths = ["/r/x/../a.py", "/elsewhere/a.py", "shop/Cart.java", "other/Cart.java"]
    assert [*map(PROJECT.locate, paths)] == ["a.py", None, "src/main/java/shop/Cart.java", None]


def test_ochiai_ranks_and_the_issue_splits_ties():
    first, second, shared = (("m.py", name) for name in ("alpha", "omega", "shared"))
    cases = [
        Case("a", True, {first: {1}, second: {5}, shared: {9}}),
        *(Case(name, False, {shared: {9}}) for name in "bcd"),
    ]
    ranked = [(each.function, each.ochiai) for each in rank(cases, "omega() is wrong")]
    assert ranked == [("omega", 1), ("alpha", 1), ("shared", 0.5)]


@pytest.mark.parametrize(
    ("script", "wider"),
    [
        ("pytest -x 't/a.py::C::t[1-2]' -k 'a or b'", "pytest 't/a.py'"),
        ("python runtests.py app.tests.C.t", "python runtests.py app.tests"),
        ("mvn test -Dtest=CartTest#large", "mvn test -Dtest=CartTest"),
        ("python repro.py -k 3", "python repro.py -k 3"),
    ],
)
def test_a_script_is_widened_to_the_neighbours_of_its_cases(script, wider):
    assert widen(script, ["app.tests.C.t"]) == wider


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--file a.py", "give the command"),
        ("--file a.py --lines 9-3 -- x", "lines such as 40-60"),
        ("--file a.py --call 0 --function f -- x", "a number from 1"),
        ("--file a.py --call 2 -- x", "--call needs --function"),
        ("--function f -- x", "--file"),
    ],
)
def test_bad_arguments_name_their_cause(line, cause):
    with pytest.raises(ToolError, match=cause):
        parse("line_trace", line.split())


def test_the_command_keeps_its_own_options_and_names_take_any_spelling():
    options = parse("caller_trace", ["--function", "a::B#c()", "--", "cargo", "--", "--file", "x"])
    assert (options.function, options.command) == ("a.B.c", ["cargo", "--", "--file", "x"])


def test_a_change_is_not_blamed_on_a_line_before_which_nobody_looked():
    long = f"[{'0, ' * 50}"
    events = [
        Event("call", 1, "f", 1, 1, values={"items": f"{long}1]"}),
        Event("line", 1, "f", 1, 1, values={"n": "1"}, partial=True),
        Event("return", 1, "f", 1, 1, values={"n": "2", "items": f"{long}2]"}),
    ]
    _, rows = line_report(Recording(0, {"1": events}), ["n += 1"], Filter(Query("lines")))
    assert rows[1:3] == ["   1 n += 1  # n=2", f"     ... by now  # items=...{'0, ' * 11}2]"]


def test_only_a_name_that_is_used_as_code_counts_as_named():
    names = ["build", "quoted", "called", "dotted", "two_words", "camelCase"]
    case = Case("a", True, {("m.py", name): {1} for name in names})
    issue = "I build it with `quoted`, called(1), x.dotted, two_words and camelCase"
    assert {each.function for each in rank([case], issue) if each.signs} == set(names[1:])
