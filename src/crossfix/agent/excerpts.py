"""The part of a failing test's log that is worth a model's tokens."""

import re

from crossfix.core.text import elide

STATES_A_FAILURE = re.compile(
    r"^(E  |FAIL|ERROR|\[ERROR\] +\w+Test|\s*--- FAIL|\s*not ok|\s*●)"
    r"|\b\w*(Error|Exception|Failure): |\b([Ee]xpected|[Aa]ctual|Received|panicked)\b"
)
PYTEST_WARNINGS = re.compile(r"(?m)^=+ warnings summary =+\n(?:(?!=).*\n)*")
LINE_CHARS = 240


def excerpt(log: str, max_chars: int) -> str:
    """Its start and its end, and between them each distinct line that states a failure."""
    log = PYTEST_WARNINGS.sub("", log)
    if elide(log, max_chars) == log:
        return log
    head, tail = log[: max_chars // 6], log[-max_chars // 3 :]
    head, tail = head.rpartition("\n")[0] or head, tail.partition("\n")[2] or tail
    middle = log[len(head) : len(log) - len(tail)].splitlines()
    starts = dict.fromkeys(line[:LINE_CHARS] for line in middle)
    failures = elide("\n".join(filter(STATES_A_FAILURE.search, starts)), max_chars // 2)
    if not failures:
        return elide(log, max_chars)
    gap = f"[... of {len(middle):,} lines, only those that state a failure:]"
    return "\n".join([head, gap, failures, "[...]", tail])
