"""Outcome tables as people save them."""

import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crossfix.core.errors import InputError
from tests import needs
from tests.stats.samples import report_on, write_table

pytestmark = needs.package("statsmodels")
HEADER = "system,instance_id,repo,resolved\n"
ROWS = "café,t1,a/x,1\ncafé,t2,a/x,0\ncafé,t3,b/y,1\nNA,t1,a/x,0\nNA,t2,a/x,0\nNA,t3,b/y,1\n"
CLEAN = HEADER + ROWS


def report_of(tmp_path, text, **options):
    file = tmp_path / "outcomes.csv"
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return report_on(file, **options)


def test_a_clean_table(tmp_path):
    report = report_of(tmp_path, CLEAN)
    assert (report["system"], report["resolved"], report["total"]) == ("café", 2, 3)
    assert [(row["system"], row["gained"], row["lost"]) for row in report["comparisons"]] == [
        ("NA", 1, 0)
    ]
    assert report_of(tmp_path, CLEAN, system="na")["resolved"] == 1


SAVED = {
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "titles": '"Results,\nof May"\n\n,,,\n' + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n , ,,\n"),
    "padding": CLEAN.replace(",", " , "),
    "headings": "System,Instance ID,REPO,Resolved\n" + ROWS,
    "words": CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",no\n"),
    "floats": CLEAN.replace(",1\n", ",1.0\n"),
    "trailing commas": HEADER + ROWS.replace("\n", ",\n"),
    "joined twice": CLEAN + CLEAN,
    "one in capitals": CLEAN.replace("café", "CAFÉ", 1).replace("NA,t1,a/x", "NA,T1,A/X"),
    "decomposed": CLEAN.replace("é", "e\u0301"),
    "a full stop": CLEAN.replace("café", "café.", 1),
    "colours": CLEAN.replace("café", "\x1b[32mcafé\x1b[0m", 1),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_other_ways_to_save_it(tmp_path, text):
    assert report_of(tmp_path, text) == report_of(tmp_path, CLEAN)


REFUSED = {
    "no column instance_id": "",
    "no column resolved": CLEAN.replace("resolved", "score"),
    "but no rows": HEADER,
    "row 8: resolved is 'maybe'": CLEAN + "NA,t4,a/x,maybe\n",
    "row 10: resolved is empty": "Title\n\n" + CLEAN + "NA,t4,a/x\n",
    "rows 2 and 8, disagree about café, t1": CLEAN + "café,t1,a/x,0\n",
    "row 8, has more cells": CLEAN + "NA,t4,a,x,1\n",
    "not a well-formed CSV": CLEAN + '"NA,t4,a/x,1\n',
    "two columns that mean repo": "repo," + CLEAN,
    "not UTF-8": CLEAN.encode("utf-16"),
    "add a column system": CLEAN.replace("system", "who"),
}


@pytest.mark.parametrize(("cause", "text"), REFUSED.items(), ids=REFUSED)
def test_what_is_ambiguous_is_refused(tmp_path, cause, text):
    with pytest.raises(InputError, match=cause):
        report_of(tmp_path, text)


def test_an_unknown_system_is_refused(tmp_path):
    with pytest.raises(InputError, match="no system 'cafe'; there are: café, NA"):
        report_of(tmp_path, CLEAN, system="cafe")


def test_an_unreadable_optional_column_is_named_and_not_used(tmp_path):
    table = write_table(tmp_path / "t.csv", {"a": "10"}, calls=["1,200", 3], seconds=[5, "n/a"])
    report = report_on(table)
    assert [(row["measure"], row["sum"]) for row in report["effort"]] == [("seconds", 5)]
    assert "row 2: calls is '1,200'" in report["notes"][0]


def test_a_point_that_may_mark_thousands_is_not_guessed(tmp_path):
    table = "instance_id;repo;resolved;seconds;cost\nt;r;1;1.200;0.125\n"
    report = report_of(tmp_path, table)
    assert [row["sum"] for row in report["effort"]] == [0.125]
    assert "may mark thousands" in report["notes"][0]
    assert report_of(tmp_path, table.replace(";", ","))["effort"][0]["sum"] == 1.2


def test_more_columns_from_another_file(tmp_path):
    (more := tmp_path / "more.csv").write_text(
        "instance_id,created_at\nT3,2021-03-04\nt1,5/6/2019\n"
    )
    report = report_of(tmp_path, CLEAN, columns=[more])
    assert [(row["year"], row["resolved"]) for row in report["by_year"]] == [(2019, 1), (2021, 1)]


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.text('ab,;"\n=é ', max_size=6), st.booleans()), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
)
def test_whatever_a_csv_writer_wrote_is_read_back(tmp_path_factory, rows, delimiter):
    from crossfix.research.report.tables import read_outcomes

    file = tmp_path_factory.mktemp("table") / "t.csv"
    rows = [(f"{n}{text}{n}", resolved) for n, (text, resolved) in enumerate(rows)]
    with file.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream, delimiter=delimiter)
        writer.writerows([("instance_id", "resolved", "repo"), *((*row, "r") for row in rows)])
    read = read_outcomes(file, "ours", [])
    assert list(zip(read["instance_id"], read["resolved"], strict=True)) == rows


def submit(board, folder, results, metadata=None):
    (board / folder / "results").mkdir(parents=True)
    (board / folder / "results" / "results.json").write_text(json.dumps(results))
    if metadata:
        (board / folder / "metadata.yaml").write_text(metadata)


def test_peers_from_a_leaderboard(tmp_path):
    board = tmp_path / "verified"
    metadata = "info: {name: Big}\ntags: {os_model: true, model: [org/coder-480B-A35B]}"
    submit(board, "big", {"resolved": ["t0", "T1", "t2", "other"], "no_logs": []}, metadata)
    submit(board, "none", {"resolved": []})
    submit(board, "part", {"resolved_ids": ["t0"], "unresolved_ids": ["t1"]}, "name: Part")
    report = report_on(write_table(tmp_path / "t.csv", {"ours-7b": "1001"}), peers=[board])
    pairs = {
        row["name"]: (row["tasks"], row["gained"], row["lost"]) for row in report["comparisons"]
    }
    assert pairs == {"Big": (4, 1, 2), "none": (4, 2, 0), "Part": (2, 0, 0)}
    assert [row["name"] for row in report["ranking"]] == ["Big", "ours-7b", "none"]
    assert [row["size"] for row in report["by_model_size"]] == [480, 7]
    assert report["unique_solves"]["only_ours"] == ["t3"]


def test_a_leaderboard_of_another_benchmark_is_not_scored(tmp_path):
    submit(tmp_path / "board", "java", {"resolved": ["j1"]})
    report = report_of(tmp_path, CLEAN, peers=[tmp_path / "board"])
    assert [row["name"] for row in report["ranking"]] == ["café", "NA"]
    assert report["notes"] == ["Not compared, having none of these tasks: java."]


def test_a_peer_of_our_name_must_be_us(tmp_path):
    (peers := tmp_path / "peers.csv").write_text("system,instance_id\ncafé,t1\ncafé,t3\n")
    assert report_of(tmp_path, CLEAN, peers=[peers])["rank"]["of"] == 2
    peers.write_text("system,instance_id\ncafé,t2\n")
    with pytest.raises(InputError, match="two different outcomes for t1"):
        report_of(tmp_path, CLEAN, peers=[peers])


def test_two_tables_of_one_system_go_by_their_paths(tmp_path):
    old, new = (write_table(tmp_path / f"{n}.csv", {"ours": f"1{n}"}) for n in "01")
    (change,) = report_on(old, new)["changes"]
    assert (change["before"], change["after"], change["gained_tasks"]) == (
        str(old),
        str(new),
        ["t1"],
    )


def test_the_report_of_multi_swe_benchs_harness(tmp_path):
    (final := tmp_path / "final_report.json").write_text('{"resolved_ids": ["Org/lib:pr-7"]}')
    report = report_of(tmp_path, HEADER + "ours,org__lib-7,org/lib,0\n", peers=[final])
    assert report["comparisons"][0]["lost"] == 1


@pytest.mark.parametrize("text", ["[", "[]", '{"resolved": 3}', '{"resolved": [3]}'])
def test_a_bad_result_file_is_refused(tmp_path, text):
    (file := tmp_path / "results.json").write_text(text)
    with pytest.raises(
        InputError, match="not valid JSON: .* line 1" if text == "[" else "lists task ids"
    ):
        report_of(tmp_path, CLEAN, peers=[file])
