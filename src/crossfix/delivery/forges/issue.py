"""What the user gave as ISSUE or FEEDBACK: text, a file, standard input or a URL."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from crossfix.core.errors import InputError
from crossfix.core.text import counted

MOST_BYTES = 2_000_000
URL = re.compile(r"https?://\S+", re.IGNORECASE)
_FILE_NAME = re.compile(r"[^\s()]*(/[^\s()]*|\.\w{1,8})|[.~]*/.*\.(md|txt)", re.IGNORECASE)
_NUMBER = re.compile(r"#?\d+")


@dataclass(frozen=True)
class Issue:
    text: str
    url: str | None = None


async def read_issue(
    source: str | Path, notify: Callable[[str], None] = lambda text: None
) -> Issue:
    """A `Path` is always a file. A string is whichever of the four it looks like."""
    if source == "-":
        return read_standard_input()
    if isinstance(source, Path) or os.path.lexists(source):
        return Issue(_read_file(Path(source)))
    text = source.strip()
    if URL.fullmatch(text):
        thread, url = await _download(text, notify)
        # Anybody can paste a NUL into a comment, and the user cannot take it out.
        return Issue(checked_text(thread.replace("\0", "\ufffd"), url), url)
    if _NUMBER.fullmatch(text):
        raise InputError(f"{text} is only a number: give the issue's whole URL")
    if _FILE_NAME.fullmatch(text):
        raise InputError(
            f"there is no file {text}: ISSUE is a file, `-`, a URL that starts with https://, "
            "or a sentence that describes the bug"
        )
    return Issue(checked_text(source, "the issue"))


async def read_feedback(source: str | Path, notify: Callable[[str], None]) -> str:
    """As an issue is read, but a URL is a pull request's, and gives its review."""
    from crossfix.delivery.forges import open_forge
    from crossfix.delivery.forges.sites import parse_request_url, signed_in

    if source == "-" or isinstance(source, Path) or os.path.lexists(source):
        return (await read_issue(source)).text
    if not (text := source.strip()):
        raise InputError("the feedback is empty: say what should change")
    if _FILE_NAME.fullmatch(text) and not URL.fullmatch(text):
        raise InputError(f"there is no file {text}: give one, or say in a sentence what to change")
    if not URL.fullmatch(text):
        return checked_text(text, "the feedback")
    address = parse_request_url(text)
    async with open_forge(signed_in(address.project.site), notify) as forge:
        remarks = await forge.review(address.project.path, address.number)
    if not remarks:
        raise InputError(f"{address.request_url} has no open review comment")
    notify(f"Read {counted(len(remarks), 'comment')} of {address.request_url}")
    review = "\n\n".join(remark.as_markdown() for remark in remarks)
    return checked_text(review.replace("\0", "\ufffd"), address.request_url)


async def _download(url: str, notify: Callable[[str], None]) -> tuple[str, str]:
    """The issue with its comments as Markdown, and its present URL."""
    from crossfix.delivery.forges import open_forge
    from crossfix.delivery.forges.sites import parse_issue_url, signed_in

    address = parse_issue_url(url)
    site = address.project.site
    async with open_forge(signed_in(site), notify) as forge:
        thread = await forge.thread(address.project.path, address.number)
    with suppress(InputError):
        present = parse_issue_url(thread.url or url)
        if present.project.site == site:
            address = present
    return thread.as_markdown(), address.url


def read_standard_input() -> Issue:
    return Issue(_read(sys.stdin.buffer, "standard input"))


def checked_text(text: str, what: str) -> str:
    """The same issue gives the same text, however it was saved."""
    size = len(text.encode(errors="replace"))
    if size > MOST_BYTES:
        raise _too_large(what)
    if re.search("[\0\ud800-\udfff]", text):
        raise _not_text(what)
    if not text.strip():
        raise InputError(f"{what} is empty: describe the bug, or pass --failing COMMAND")
    return re.sub(r"\r\n?", "\n", text).strip()


def _read_file(path: Path) -> str:
    if path.is_dir():
        raise InputError(f"{path} is a folder, not an issue; the repository goes after --repo")
    try:
        with path.open("rb") as file:
            return _read(file, str(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _read(stream: BinaryIO, what: str) -> str:
    data = stream.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise _too_large(what)
    try:
        return checked_text(data.decode("utf-8-sig"), what)
    except UnicodeDecodeError:
        raise _not_text(what) from None


def _too_large(what: str) -> InputError:
    return InputError(f"{what} is over {MOST_BYTES // 10**6} MB: keep the part that shows the bug")


def _not_text(what: str) -> InputError:
    return InputError(f"{what} is not UTF-8 text: save it as plain text, encoded as UTF-8")
