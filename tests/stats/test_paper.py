"""The paper's result tables, from its per-instance files."""

import bisect
import csv

import pytest
from pytest import approx

from tests import needs
from tests.stats.samples import PAPER, paper_request

pytestmark = [needs.shared("paper/tables"), needs.package("statsmodels")]


@pytest.fixture(scope="module")
def report():
    from crossfix.research.report.outline import analyse

    return analyse(paper_request())


def published(table):
    with (PAPER / f"{table}.csv").open() as file:
        return list(csv.DictReader(file))


def assert_matches(rows, key, table, their_key, columns, rename=str, **tolerance):
    """Every published row, in each of `columns`, which maps ours to theirs."""
    ours = {str(row[key]): row for row in rows}
    for theirs in published(table):
        row = ours[rename(theirs[their_key])]
        expected = [float(theirs[column]) for column in columns.values()]
        found = [row[column] for column in columns]
        assert found == approx(expected, **tolerance or {"rel": 1e-6, "abs": 1e-300}), theirs


RATE = {"rate": "rate", "low": "ci_lo", "high": "ci_hi"}


def test_headline(report):
    assert (report["resolved"], report["total"]) == (374, 500)
    assert report["wilson"] == approx([0.7082, 0.7841], abs=5e-5)
    assert report["bootstrap"] == approx([0.670, 0.798], abs=0.004)
    assert_matches(report["by_repo"], "repo", "by_repo", "repo", {"total": "n", **RATE})


def test_all_paired_tests(report):
    columns = {
        "both": "both", "gained": "kozuchi_only", "lost": "peer_only", "neither": "neither",
        "p": "mcnemar_p", "holm": "holm_p", "bh": "bh_fdr_q", "difference": "risk_diff",
        "odds_ratio": "odds_ratio", "odds_ratio_low": "odds_ratio_lo",
        "odds_ratio_high": "odds_ratio_hi",
    }  # fmt: skip
    assert len(report["comparisons"]) == 24
    assert_matches(report["comparisons"], "name", "multiple_comparison_corrected", "peer", columns)
    assert (report["tally"]["open_ahead"], report["tally"]["open_tested"]) == (16, 17)


def test_rank(report):
    from crossfix.research.report.sections.peers import show_unique_solves

    assert_matches(report["ranking"], "system", "leaderboard", "submission_dir", RATE)
    # The paper's twelfth place is the middle one of these three.
    assert report["rank"].items() >= {"rank": 11, "tied_with": 2, "of": 135, "open_rank": 1}.items()
    assert report["unique_solves"]["only_ours"] == ["pylint-dev__pylint-7080"]
    assert "pylint-dev__pylint-7080" in report["unique_solves"]["resolved_outside"]
    only_here, also_outside, *_ = show_unique_solves(report).lists
    assert (only_here.names, also_outside.names) == ([], ["pylint-dev__pylint-7080"])
    assert [
        row["size"] for row in report["by_model_size"] if "72b editor" in row["name"].lower()
    ] == [72, 72]
    sizes = {row["name"]: row["size"] for row in report["by_model_size"]}
    assert (sizes[report["name"]], sizes["OpenHands (Qwen3-Coder-480B-A35B)"]) == (27, 480)
    django = [cell for cell in report["heat_map"] if cell["repo"] == "django/django"]
    assert {cell["system"]: cell["resolved"] for cell in django}["20251014_Lingxi_kimi_k2"] == 171


def our_measure(theirs):
    from crossfix.research.report.tables import from_paper as rename

    return rename(theirs.lower())


def test_patch_size_and_effort(report):
    def bucket(name):
        return name.split()[0]

    assert_matches(report["by_patch_size"], "lines", "patch_size_buckets", "bucket", RATE, bucket)
    columns = {
        "r": "pointbiserial_r", "p": "pointbiserial_p", "rho": "spearman_rho", "rho_p": "spearman_p"
    }  # fmt: skip
    correlations = report["correlations"]
    assert_matches(
        correlations, "measure", "effort_resolution_corr", "metric", columns, our_measure
    )
    assert {row["measure"]: round(row["r"], 3) for row in correlations}["patch_lines"] == -0.197
    calls = report["effort"][0]
    assert [calls[key] for key in ("median", "p95", "median_resolved")] == approx(
        [490, 1099.3, 478.5]
    )


def test_phases(report):
    columns = {"share": "share_of_messages", "done": "total_complete", "giveups": "total_giveup"}
    assert_matches(report["phases"], "phase", "phase_distribution", "phase", columns, str.lower)
    assert_matches(report["phases"], "phase", "phase_giveup_rate", "phase", RATE, str.lower)


def test_regression(report):
    names = {
        "(Intercept)": "intercept",
        "log_api_calls": "log_calls",
        "log_patch_churn": "log_patch_lines",
        "log_runtime_sec": "log_seconds",
    }
    columns = {
        "coefficient": "coef",
        "error": "se_cluster",
        "p": "p_cluster",
        "low": "ci_lo_cluster",
    }
    terms = report["regression"]["terms"]
    assert_matches(
        terms, "term", "logistic_regression", "term", columns, lambda n: names.get(n, n), abs=2e-5
    )


def test_taxonomy(report):
    assert {row["failure"]: row["tasks"] for row in report["taxonomy"]} == {
        row["bucket"]: int(row["n"]) for row in published("failure_modes")[1:]
    }
    assert [row["tasks"] for row in report["taxonomy"]] == [115, 6, 5, 0, 0]
    assert (report["applicability"]["applied"], report["applicability"]["patches"]) == (494, 495)


def test_candidates(report):
    columns = {"resolved": "expected_resolved"}
    assert_matches(report["pass_at_k"], "k", "tts_pass_at_k_oracle", "k", columns)
    counts = {
        "all_resolve": 234,
        "none_resolves": 92,
        "some_resolve": 174,
        "regret": 34,
        "missed": 35,
    }
    assert report["oracle"].items() >= counts.items()
    assert report["oracle"]["pass_at_1"] == approx(0.67725)
    assert report["diversity"]["mean"] == approx(5.59, abs=0.005)


def test_cost_curve(report):
    points = [{"calls": 0, "finished": 0, "resolved": 0}, *report["cost_curve"]["points"]]
    budgets = [point["calls"] for point in points]
    for row in published("compute_resolution_pareto"):
        point = points[bisect.bisect(budgets, int(row["api_call_budget"])) - 1]
        assert (point["finished"], point["resolved"]) == (
            int(row["n_attempted"]),
            int(row["n_resolved"]),
        )
