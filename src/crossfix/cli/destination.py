"""Where `view` and `export` may write."""

from pathlib import Path

from crossfix.core.errors import InputError

RECORDS = {
    "run.json", "issue.md", "matrix.json", "selection.json", "patch.diff", "tests.diff",
    "report.md", "events.jsonl", "replies.jsonl", "benchmark.json", "results.json",
    "preds.jsonl", "dataset.jsonl",
}  # fmt: skip


def destination(out: Path, source: Path, *, is_file: bool) -> Path:
    """`out`, with the folder above it made. It is never one of the records that are being read."""
    target = out.expanduser().resolve()
    if out.exists() and not (target.is_file() if is_file else target.is_dir()):
        raise InputError(f"--out {out} must be a {'file' if is_file else 'folder'}, and is not")
    if target.name in RECORDS and target.is_relative_to(source):
        raise InputError(f"--out {out} would replace one of the folder's own records")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder for --out {out}: {error.strerror}") from None
    return target
