"""What the page lists and searches (turns, memos, files, logs), cut so that it opens at once."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from crossfix.config.agent import END
from crossfix.core import events
from crossfix.core.text import elide, printable
from crossfix.runs.turns import Step, Turn
from crossfix.workspace.changes import SYMLINK, File

LINE_CHARS = 160
OPENERS = re.compile(r"(?:(?:```+\w*|<(?:tool|function|parameter)[\w=]*>)\s*){1,3}\Z")
CLOSERS = re.compile(r"(?:[`\s]|</[^<>]{1,40}>)*")
NOTES = {
    "brief": "Brief",
    "refusal": "Not accepted",
    "warning": "Warning",
    "memo_request": "Memo asked",
}
CAUSES = {"giveup": "gave up", "turns": "new conversation", "context": "new conversation"}
ENTRY_CHARS = 250
"""What an entry takes beside its parts."""
SHORTEST_PART, LONGEST_PART = 400, 200_000


@dataclass(slots=True)
class Entry:
    kind: Literal["turn", "memo", "note", "test", "file", "log"]
    label: str
    line: str
    """Stands for it while it is folded."""
    parts: dict[str, str]
    """Texts by their titles."""
    phase: str = ""
    badge: str = ""
    problem: bool = False
    visit: int = 0
    """Its place in the candidate's path."""

    def finish(self, most: int) -> None:
        """Make it fit for the page, with at most so many characters in a part."""
        self.label, self.phase = printable(self.label), printable(self.phase)
        self.line = printable(" ".join(self.line[: 2 * LINE_CHARS].split())[:LINE_CHARS])
        self.parts = {
            title: printable(elide(text, most, " from this page"))
            for title, text in self.parts.items()
            if text
        }


def of_steps(steps: Iterable[Step]) -> Iterator[Entry]:
    visit = 0
    for step in steps:
        entry = _of_turn(step) if isinstance(step, Turn) else _of_event(step)
        entry.phase, entry.visit = END if isinstance(step, events.Ended) else step.phase, visit
        yield entry
        visit += isinstance(step, events.HandedOver) and step.cause in ("done", "giveup")


def of_share(share: Mapping[str, File]) -> Iterator[Entry]:
    for path, file in share.items():
        text = file.data.decode(errors="replace")
        if file.mode == SYMLINK:
            text = f"A link to {text}, which is not followed."
        elif "\0" in text:
            text = f"A binary file of {len(file.data):,} bytes."
        is_test = path.startswith("tests/")
        label = "Test" if is_test else "File"
        yield Entry("test" if is_test else "file", label, path, {"Contents": text})


def _of_turn(turn: Turn) -> Entry:
    message, action = turn.message, turn.action
    if turn.is_memo:
        parts = {"Reasoning": message.reasoning, "Reply": message.content}
        return Entry("turn", "Wrote memo", message.content, parts)
    parts = {
        "Reasoning": message.reasoning,
        "Reply": _prose(message.content, turn.command),
        "As first written": turn.draft or "",
        "Mended format error": (isinstance(action, events.Acted) and action.repaired) or "",
        "Command": turn.command or "",
        "Format error": turn.format_error or "",
        "Output": turn.result.text if turn.result else "",
    }
    line, trouble = turn.command or turn.format_error or message.content, _trouble(turn)
    return Entry("turn", f"Turn {turn.number}", line, parts, badge=trouble, problem=bool(trouble))


def _prose(content: str, command: str | None) -> str:
    """The reply without its action, if nothing else goes with that."""
    before, found, after = content.rpartition(command) if command else ("", "", "")
    opener = OPENERS.search(before, max(0, len(before) - 100))
    is_last = found and CLOSERS.fullmatch(after)
    return (before[: opener.start()] if opener and is_last else content).strip()


def _trouble(turn: Turn) -> str:
    if turn.format_error is not None:
        return "format error"
    if turn.result is None:
        return "no result"
    if turn.result.exit_code is None:
        return "cut off" if turn.result.cut_off else "timed out"
    return f"exit {turn.result.exit_code}" if turn.result.exit_code else ""


def _of_event(event: Step) -> Entry:
    match event:
        case events.Opened():
            parts = {"System prompt": event.system, "Opening message": event.prompt}
            return Entry("note", "Prompt", "A conversation begins", parts)
        case events.Noted():
            problem = event.kind in ("refusal", "warning")
            parts = {"From the harness": event.text}
            return Entry("note", NOTES[event.kind], event.text, parts, problem=problem)
        case events.HandedOver():
            title = "The harness's memo" if event.by_harness else "Memo"
            parts = {title: event.memo, "What the harness checked": event.findings}
            badge = CAUSES.get(event.cause, "done")
            problem = event.cause == "giveup"
            return Entry("memo", "Memo", event.memo, parts, badge=badge, problem=problem)
        case events.Hid():
            said = f"Outputs up to turn {event.through_turn} are no longer sent to the model"
            return Entry("note", "Hidden", said, {"From the harness": said})
        case events.Interrupted():
            return Entry("note", "Interrupted", event.reason, {"Why": event.reason}, problem=True)
    assert isinstance(event, events.Ended)
    parts = {
        "Why": event.reason,
        "Patch kept": f"That of handover {event.kept}, which tested best." if event.kept else "",
        "Left out of the patch": "\n".join(f"{p}: {why}" for p, why in event.left_out.items()),
    }
    return Entry("note", "Ended", event.reason, parts, problem=event.ending != "finished")


def fit(
    lists: Mapping[str, list[Entry]], logs: list[Entry], winner: str | None, max_chars: int
) -> str:
    """Shortens the longest texts first. Where too little of each would be left, the other
    candidates' turns go, and then the winner's. Returns what is missing, or nothing."""

    def everything() -> list[Entry]:
        return [*logs, *(entry for entries in lists.values() for entry in entries)]

    favourite = winner or next(iter(lists), None)
    missing, most = [], _longest_allowed(everything(), max_chars)
    for names, loss in (
        (lists.keys() - {favourite}, f"only the turns of candidate {favourite} are included"),
        (lists.keys(), "no turns are included"),
    ):
        if most < SHORTEST_PART:
            for name in names:
                lists[name][:] = [each for each in lists[name] if each.kind not in ("turn", "note")]
            missing, most = [loss], _longest_allowed(everything(), max_chars)
    most, kept = max(most, SHORTEST_PART), everything()
    if any(len(text) > most for entry in kept for text in entry.parts.values()):
        missing.append(f"texts over {most:,} characters have lost their middle")
    for entry in kept:
        entry.finish(most)
    return ", and ".join(missing)


def _longest_allowed(entries: Iterable[Entry], chars_left: int) -> int:
    sizes = []
    for entry in entries:
        chars_left -= ENTRY_CHARS
        sizes += [min(len(text), LONGEST_PART) for text in entry.parts.values() if text]
    for done, size in enumerate(sorted(sizes)):
        if size * (left := len(sizes) - done) > chars_left:
            return chars_left // left
        chars_left -= size
    return LONGEST_PART
