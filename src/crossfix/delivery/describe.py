"""The words of a commit and a pull request. What an issue or a model wrote stays inert in them."""

import hashlib
import re
import textwrap

from crossfix.core.task import Task
from crossfix.core.text import elide, headline, printable
from crossfix.delivery.chosen import Chosen, EvidenceRow

MOST_TESTS = 40
_WORD_JOINER = "\u2060"
# A code block is not enough: titles and squashed commit messages are scanned as plain text.
_ACTIVE = re.compile(
    r"""@(?=[\w.])                                  # a mention
    | (?:\#|gh-|(?-i:[A-Z]-))(?=[0-9])              # #12, GH-12, an outside tracker's KEY-12
    | (?:issues|incident|work_items|pull)/(?=[0-9]) # the same as a URL
    | ^[ \t]*/(?=[a-z])                             # a GitLab quick action
    | \[(?=(?:skip|ci|no|actions)[ _-]|issue:) | ^skip-(?=checks)""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


def inert(text: str) -> str:
    """It reads the same, but pings nobody, closes no issue, runs no action and skips no check."""
    return _ACTIVE.sub(rf"\g<0>{_WORD_JOINER}", printable(text))


def subject_of(task: Task) -> str:
    """The same for every run on one issue."""
    return task.url or task.first_issue or task.issue


def branch_name(task: Task) -> str:
    if task.url:
        return f"crossfix/issue-{task.url.rpartition('/')[2]}"
    words = re.findall(r"[a-z0-9]+", _headline(task).lower())[:5]
    digest = hashlib.sha256(subject_of(task).encode()).hexdigest()
    return f"crossfix/{'-'.join([*words, digest[:6]])}"


def _headline(task: Task) -> str:
    return headline(task.first_issue or task.issue, 67) or "a bug"


def title(task: Task) -> str:
    return inert(f"Fix: {_headline(task)}")


def _wrapped(text: str, width: int) -> str:
    lines = elide(text.strip(), 8000).splitlines()
    wrap = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return inert("\n".join(map(wrap.fill, lines)))


def _block(text: str) -> str:
    """Indented as well as fenced, so that no line of the text can end it."""
    return f"```text\n{textwrap.indent(_wrapped(text, 96), '    ')}\n```"


def commit_message(chosen: Chosen) -> str:
    parts = [title(chosen.task), _wrapped(chosen.summary.report, 72)]
    if chosen.doubt:
        parts.append(_wrapped(f"Not verified: {chosen.doubt}.", 72))
    if chosen.task.url:
        parts.append(f"See {chosen.task.url}")
    return "\n\n".join(filter(None, parts))


def request_body(chosen: Chosen) -> str:
    verdict = "**Not verified.**" if chosen.doubt else "**Verified** by the tests below."
    evidence = [f"Not verified: {chosen.doubt}."] if chosen.doubt else []
    evidence += chosen.evidence
    parts = [
        f"Fixes {chosen.task.url}" if chosen.task.url else "",
        f"{verdict} A language model wrote this change, through crossfix. Review it as you "
        "would a stranger's.",
        "### Cause and fix",
        _block(chosen.summary.report or "The model left no report."),
        "### Evidence",
        _table(chosen.tests),
        _block("\n".join(evidence)) if evidence else "",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _table(tests: list[EvidenceRow]) -> str:
    rows = [
        f"| {_cell(test.test)} | {test.before} | {'pass' if test.passed else '**fail**'} |"
        for test in tests[:MOST_TESTS]
    ]
    if len(tests) > MOST_TESTS:
        failed = sum(not test.passed for test in tests[MOST_TESTS:])
        rows.append(f"| {len(tests) - MOST_TESTS} more | | {failed} fail |")
    header = ["| Test (author/kind/name) | Before | With this change |", "|---|---|---|"]
    return "\n".join(header + rows) if rows else "No valid test was run on this change."


def _cell(text: str) -> str:
    return f"`{inert(re.sub(r'[`|]', ' ', ' '.join(text.split()))[:120])}`"
