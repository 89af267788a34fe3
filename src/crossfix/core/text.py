"""Untrusted text, made fit for a prompt or a terminal."""

import re
from collections.abc import Sequence

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")
# What could begin a tag, a link, emphasis, code, mathematics, an entity or another cell.
_MARKUP = re.compile(r"[\\`*\[\]<>|~$&#]|(?<!\w)_++|(?<!_)_++(?!\w)|:(?=//)|(?<=www)\.|^[-+](?= )")
_MARKER_CHARS = 32
"""To cut fewer would make a text longer."""
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Colours go, and other control characters are spelled out, so that they stay text."""
    plain = _ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n")
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], plain)


def elide(text: str, limit: int, hint: str = "") -> str:
    """The head and tail of a long text, and a line that says how much is missing."""
    if len(text) <= limit + _MARKER_CHARS:
        return text
    head, tail = text[: limit // 2], text[len(text) - limit // 2 :]
    return (
        f"{head}\n[... {len(text) - len(head) - len(tail):,} characters omitted{hint} ...]\n{tail}"
    )


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 10, separator: str = ", ") -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return printable(separator.join(names[:most])) + more


def fenced(text: str, language: str) -> str:
    """A Markdown code block that the text cannot close."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`{3,}", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def markdown_line(text: str) -> str:
    """One line that Markdown shows as it is."""
    line = printable(" ".join(text.split()))
    return _MARKUP.sub(lambda markup: "".join(f"\\{each}" for each in markup[0]), line)


def headline(issue: str, most: int) -> str:
    """Its first line that has a word, without a heading's marks. Empty if there is none."""
    line = next((line for line in issue.splitlines() if re.search(r"\w", line)), "")
    words = " ".join(re.sub(r"^[\s\ufeff]*#+\s", "", line[:1000]).split())
    return words if len(words) <= most else f"{words[: most - 3]}..."
