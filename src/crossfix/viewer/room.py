"""Keeps a page to a size that a browser opens at once, and says what that cost."""

from collections.abc import Iterable, Mapping

from crossfix.viewer.entries import Entry

ENTRY_CHARS = 250
"""What an entry takes beside its parts."""
SHORTEST_PART, LONGEST_PART = 400, 200_000


def fit(lists: Mapping[str, list[Entry]], logs: list[Entry], winner: str | None, room: int) -> str:
    """Shortens the longest texts first. Where too little of each would be left, the other
    candidates' turns go, and then the winner's. Returns what is missing, or nothing."""

    def everything() -> list[Entry]:
        return [*logs, *(entry for entries in lists.values() for entry in entries)]

    favourite = winner or next(iter(lists), None)
    missing, most = [], _longest_allowed(everything(), room)
    for names, loss in (
        (lists.keys() - {favourite}, f"only the turns of candidate {favourite} are included"),
        (lists.keys(), "no turns are included"),
    ):
        if most < SHORTEST_PART:
            for name in names:
                lists[name][:] = [each for each in lists[name] if each.kind not in ("turn", "note")]
            missing, most = [loss], _longest_allowed(everything(), room)
    most, kept = max(most, SHORTEST_PART), everything()
    if any(len(text) > most for entry in kept for text in entry.parts.values()):
        missing.append(f"texts over {most:,} characters have lost their middle")
    for entry in kept:
        entry.finish(most)
    return ", and ".join(missing)


def _longest_allowed(entries: Iterable[Entry], room: int) -> int:
    sizes = []
    for entry in entries:
        room -= ENTRY_CHARS
        sizes += [min(len(text), LONGEST_PART) for text in entry.parts.values() if text]
    for done, size in enumerate(sorted(sizes)):
        if size * (left := len(sizes) - done) > room:
            return room // left
        room -= size
    return LONGEST_PART
