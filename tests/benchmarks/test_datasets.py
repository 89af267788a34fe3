import json
from datetime import UTC, datetime
from fnmatch import fnmatch

import huggingface_hub
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crossfix.core.errors import InputError
from crossfix.research.benchmarks import datasets
from crossfix.research.benchmarks.datasets import Shard, Subset
from tests import needs
from tests.benchmarks.tasks import write_lines

ROWS = [
    {"instance_id": "a-1", "problem_statement": "één\u2028two", "FAIL_TO_PASS": '["t1", "t2"]'},
    {"instance_id": "b-2", "problem_statement": "other", "FAIL_TO_PASS": '["t3"]'},
]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
EXPECTED = [("a-1", "één\u2028two", ["t1", "t2"]), ("b-2", "other", ["t3"])]
IDS = [f"task-{number}" for number in range(10)]


def load(dataset):
    return list(datasets.read(datasets.locate(dataset)))


def essentials(dataset):
    return [(r.instance_id, r.issue, r.FAIL_TO_PASS) for r in load(str(dataset))]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plain.jsonl", LINES),
        ("windows.JSONL", "\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n")),
        ("unended.jsonl", LINES.rstrip("\n")),
        ("lines.json", LINES),
        ("list.json", json.dumps(ROWS, indent=2)),
        ("list.jsonl", "\ufeff" + json.dumps(ROWS, indent=2)),
        ("spaces.jsonl", LINES.replace("a-1", " a-1 ")),
        ("case.jsonl", LINES.replace("FAIL_TO_PASS", "fail_to_pass").replace("inst", "Inst")),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert essentials(tmp_path / name) == EXPECTED


@needs.package("pyarrow")
def test_parquet_as_the_hub_writes_it(tmp_path):
    import pyarrow
    import pyarrow.parquet

    when = datetime(2022, 3, 3, 15, 14, 54, tzinfo=UTC)
    rows = [{**row, "PASS_TO_PASS": ["p"], "created_at": when, "image": None} for row in ROWS]
    file = tmp_path / "test.parquet"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file, row_group_size=1)
    assert essentials(file) == EXPECTED
    last = load(str(file))[-1]
    assert (last.PASS_TO_PASS, last.info.created_at) == (["p"], "2022-03-03T15:14:54+00:00")
    assert json.loads(last.line())["PASS_TO_PASS"] == ["p"]


def test_multi_swe_bench_rows_with_different_nested_keys_give_all_their_issues(tmp_path):
    issues = [{"number": 1, "title": "First", "body": None}, {"title": "Second", "body": "Text"}]
    shared = {"org": "google", "repo": "gson", "title": "THE FIX", "body": "THE FIX"}
    rows = [
        {**shared, "number": 7.0, "resolved_issues": issues, "f2p_tests": {"A": {}}},
        {**shared, "number": 8, "resolved_issues": issues[:1], "f2p_tests": {"B": {}}},
    ]
    first, second = load(str(write_lines(tmp_path / "java.jsonl", rows)))
    assert (first.instance_id, first.kind) == ("google__gson-7", "multi_swe_bench")
    assert (first.issue, second.issue) == ("First\n\nSecond\n\nText", "First")
    assert first.info.repo == "google/gson"


def test_a_relative_path_starts_at_the_dataset(tmp_path):
    file = write_lines(tmp_path / "t.jsonl", [{**ROWS[0], "repo_path": "repos/a"}])
    assert load(str(file))[0].repo_path == tmp_path.resolve() / "repos/a"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "has no records"),
        (LINES.encode() + b'{"instance_id": \n', "line 3, is not JSON"),
        (LINES.encode("utf-16"), "is not UTF-8"),
        (LINES.encode() + b"3\n", "line 3: a record must be an object"),
        (LINES.replace("b-2", "A-1").encode(), "line 2: the id `A-1` is also at .*line 1"),
        (LINES.replace("b-2", "../b").encode(), "line 2: `instance_id`: names a folder"),
        (LINES.replace("other", " ").encode(), "line 2: it has no `problem_statement`"),
        (b'{"problem_statement": "x"}', "`instance_id`: Field required"),
        (LINES.replace('[\\"t3\\"]', "t3").encode(), "`FAIL_TO_PASS`: must be a list"),
        (b"[" * 100_000, "too deep"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, content, message):
    (tmp_path / "t.jsonl").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load(str(tmp_path / "t.jsonl"))


def test_a_file_that_is_not_parquet_is_refused(tmp_path):
    (tmp_path / "t.parquet").write_text(LINES)
    with pytest.raises(InputError, match="as Parquet"):
        load(str(tmp_path / "t.parquet"))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.dictionaries(
    st.sampled_from(["instance_id", "problem_statement", "org", "repo", "number", "repo_path",
                     "tests", "resolved_issues", "created_at", "log_format"]),
    st.recursive(st.none() | st.integers() | st.text(), st.lists, max_leaves=3),
))  # fmt: skip
def test_any_row_is_read_or_refused(tmp_path_factory, fields):
    file = write_lines(tmp_path_factory.getbasetemp() / "any.jsonl", [ROWS[0] | fields])
    try:
        (record,) = load(str(file))
    except InputError:
        return
    assert (file.parent / record.instance_id).resolve().parent == file.parent.resolve()


@pytest.mark.parametrize(
    ("name", "repository", "revision", "file"),
    [
        ("Verified", "SWE-bench/SWE-bench_Verified", None, "data/test-00000-of-00001.parquet"),
        ("SWE-bench_Lite@abc", "SWE-bench/SWE-bench_Lite", "abc", "data/test-0.parquet"),
        ("multi-swe-bench-java", "ByteDance-Seed/Multi-SWE-bench", None, "java/a_dataset.jsonl"),
        ("someone/bugs", "someone/bugs", None, "test.jsonl"),
    ],
)
def test_a_name_fetches_only_its_test_files(
    tmp_path, monkeypatch, name, repository, revision, file
):
    def download(asked, **options):
        assert (asked, options["repo_type"], options["revision"]) == (
            repository, "dataset", revision,
        )  # fmt: skip
        for offered in (file, "data/train-0.parquet", "go/b_dataset.jsonl"):
            if any(fnmatch(offered, pattern) for pattern in options["allow_patterns"]):
                (tmp_path / offered).parent.mkdir(exist_ok=True)
                (tmp_path / offered).touch()
        return str(tmp_path)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert datasets.locate(name) == [tmp_path / file]


def test_a_mistyped_file_is_not_looked_for_on_the_hub():
    with pytest.raises(InputError, match="is not a file, nor a known dataset: verified"):
        datasets.locate("data/missing.jsonl")


def test_filters_apply_before_the_slice(tmp_path):
    (tmp_path / "skip.txt").write_bytes(b"\xef\xbb\xbftask-2\r\n\r\n# broken\r\n task-3 \r\n")
    subset = Subset(exclude=[f"@{tmp_path}/skip.txt", "task-5"], pattern="[1-8]$", span="1:-1")
    assert subset.take(IDS) == ["task-4", "task-6", "task-7"]


def test_a_shuffle_does_not_depend_on_the_datasets_order():
    shuffled = Subset(shuffle=True).take(IDS)
    assert shuffled == Subset(shuffle=True).take(IDS[::-1]) != IDS
    assert sorted(shuffled) == IDS


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        (Subset(ids=["task-11"]), "no task `task-11`; did you mean `task-1`"),
        (Subset(pattern="("), "--filter"),
        (Subset(span="5"), "--slice"),
        (Subset(span="0:0"), "leave none"),
    ],
)
def test_bad_filters_are_refused(subset, message):
    with pytest.raises(InputError, match=message):
        subset.take(IDS)


@pytest.mark.parametrize("shards", [1, 3, 12])
def test_shards_share_out_every_task_once(shards):
    parts = [Shard.parse(f"{number}/{shards}").take(IDS) for number in range(1, shards + 1)]
    assert sorted(name for part in parts for name in part) == IDS
    with pytest.raises(InputError, match="from 1 to N"):
        Shard.parse(f"0/{shards}")


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("2024-05-06 09:00:00+02:00", "2024-05-06T07:00:00+00:00"),
        (1714978800, "2024-05-06T07:00:00+00:00"),
        *((text, str(text)) for text in ("6 May 2024", "5/6/2024", 2024, "unknown", [2024, 5])),
        ("0001-01-01T00:00:00+02:00", "0001-01-01T00:00:00+02:00"),
    ],
)
def test_what_only_reports_read_never_refuses_a_dataset(tmp_path, written, read):
    row = ROWS[0] | {"created_at": written, "language": ["c", "go"], "difficulty": True}
    (tmp_path / "tasks.jsonl").write_text(json.dumps(row))
    (record,) = load(str(tmp_path / "tasks.jsonl"))
    assert (record.info.created_at, record.info.difficulty) == (read, "True")
