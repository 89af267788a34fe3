"""Where a statistic does not exist, the report says so."""

import random

import pytest
from pytest import approx

from tests import needs
from tests.stats.samples import report_on, write_table

pytestmark = [needs.package("statsmodels"), pytest.mark.filterwarnings("error")]


def test_one_repository(tmp_path):
    table = write_table(tmp_path / "t.csv", {"a": "10" * 20}, ["r"], calls=range(40))
    report = report_on(table)
    assert "one repository" in report["left_out"]["bootstrap"]
    assert "one repository" in report["left_out"]["regression"]
    assert report["comparisons"] == []


@pytest.mark.parametrize(("outcome", "wilson"), [("1", [0.7225, 1]), ("0", [0, 0.2775])])
def test_one_outcome_only(tmp_path, outcome, wilson):
    report = report_on(write_table(tmp_path / "t.csv", {"a": outcome * 10}, calls=range(10)))
    assert report["wilson"] == approx(wilson, abs=1e-4)
    assert report["wilson"][int(outcome)] == int(outcome)
    assert {"bootstrap", "correlations", "regression"} <= report["left_out"].keys()


def test_no_discordant_pairs_and_one_sided_ones(tmp_path):
    systems = {"a": "1111110000", "same": "1111110000", "worse": "0000000000"}
    same, worse = report_on(write_table(tmp_path / "t.csv", systems))["comparisons"]
    assert (same["p"], same["odds_ratio"], same["odds_ratio_low"]) == (1, None, None)
    assert same["low"] < -0.2 and same["high"] > 0.2
    assert (worse["p"], worse["holm"], worse["bh"]) == approx((2 / 64, 4 / 64, 4 / 64))
    assert (worse["odds_ratio"], worse["odds_ratio_high"]) == (None, None)
    assert worse["odds_ratio_low"] == approx(0.025 ** (1 / 6) / (1 - 0.025 ** (1 / 6)))


def test_peers_with_other_tasks(tmp_path):
    systems = {"a": "111111--", "some": "00000---", "none": "------11", "winners": "11------"}
    report = report_on(write_table(tmp_path / "t.csv", systems))
    some, none, _ = report["comparisons"]
    assert (some["tasks"], some["p"], some["holm"]) == (5, 1 / 16, 2 / 16)
    assert (none["tasks"], none["p"], none["holm"], none["bh"]) == (0, None, None, None)
    assert "all of these tasks" in report["left_out"]["ranking"]
    assert [note.rpartition(": ")[2] for note in report["notes"]] == [
        "none.",
        "some, winners.",
        "winners.",
    ]


@pytest.mark.parametrize("calls", [range(60), [1] * 30 + [2] * 30, [*range(30), *range(29, 59)]])
def test_separation(tmp_path, calls):
    table = write_table(tmp_path / "t.csv", {"a": "1" * 30 + "0" * 30}, "xyz", calls=calls)
    assert "separate the outcomes" in report_on(table)["left_out"]["regression"]


def test_predictors_that_are_copies(tmp_path):
    table = write_table(tmp_path / "t.csv", {"a": "110" * 20}, calls=range(60), seconds=range(60))
    assert "copies" in report_on(table)["left_out"]["regression"]


def test_pass_at_k_after_early_stops(tmp_path):
    columns = {"candidate_1": "110", "candidate_2": "100", "candidate_3": ["", "0", "0"]}
    report = report_on(write_table(tmp_path / "t.csv", {"a": "100"}, **columns))
    assert [row["resolved"] for row in report["pass_at_k"]] == approx([4 / 3, 5 / 3, 2])
    assert report["oracle"].items() >= {"stopped_early": 1, "all_resolve": 1, "missed": 1}.items()


def test_the_order_of_rows_changes_nothing(tmp_path):
    table = write_table(tmp_path / "t.csv", {"a": "1101001110" * 3}, "uvwxyz")
    before = report_on(table)
    header, *rows = table.read_text().splitlines(keepends=True)
    table.write_text(header + "".join(reversed(rows)))
    assert report_on(table) == before


COLUMNS = (
    "calls", "patch_lines", "distinct_patches", "candidate_1", "candidate_2", "applied", "track",
    "phase_a_turns", "phase_a_giveups", "phase_b_turns", "covariate_x", "category",
)  # fmt: skip


@pytest.mark.parametrize("seed", range(16))
def test_any_sparse_table_gives_a_report_in_every_format(tmp_path, monkeypatch, capsys, seed):
    from crossfix.research.report.files import write_report
    from crossfix.research.report.terminal import print_summary

    if seed > 3:
        monkeypatch.setattr(
            "crossfix.research.report.plots.draw", lambda plot: ""
        )  # Drawing is slow.
    rng = random.Random(seed)
    size = rng.choice([1, 2, 3, 6, 50])

    def cells(*alphabets):
        return rng.choices(rng.choice(alphabets), k=size)

    systems = {name: cells("0", "1", "01", "01-", "-1") for name in "bc"}
    columns = {name: cells("0", "1", "01", ["", "0", "1"], [""]) for name in COLUMNS}
    table = write_table(tmp_path / "t.csv", {"a": cells("0", "1", "01"), **systems}, **columns)
    report = report_on(table)
    write_report(report, tmp_path / "out")
    print_summary(report)
    for text in (capsys.readouterr().out, (tmp_path / "out" / "report.md").read_text()):
        assert f"{report['resolved']}/{size}" in text
        assert not {"nan", "nan%", "inf", "None"} & set(text.replace("None does", "").split())
