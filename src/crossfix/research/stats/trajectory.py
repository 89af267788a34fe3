"""What one candidate's events say: its phases, its conversation, and its way through the graph."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from crossfix.config.agent import END
from crossfix.core import events
from crossfix.core.messages import Message

_MARKER = re.compile(
    r"Traceback \(most recent call last\)|command not found|No such file or directory"
    r"|Segmentation fault|panicked at|BUILD FAILURE|\b[A-Z][A-Za-z]{2,40}(?:Error|Exception)\b"
)
_REVERT = re.compile(r"\bgit (?:checkout|restore|reset|stash|revert|apply (?:-R|--reverse))\b")
_PROGRAM = re.compile(
    r"(?>(?:\s*(?:#.*\n|\w+=\S*\s|cd \S+\s*(?:&&|;)|\())*)\s*([^\s;|&<>()]{1,200})"
)


@dataclass
class Trajectory:
    by_phase: Counter[str] = field(default_factory=Counter)
    """By the name of its column, such as `phase_fix_turns`."""
    counts: Counter[str] = field(default_factory=Counter)
    programs: Counter[str] = field(default_factory=Counter)
    """What commands began with."""
    markers: Counter[str] = field(default_factory=Counter)
    """How many outputs held each."""
    _reply: Message | None = None

    def add(self, event: events.Event) -> None:
        match event:
            case events.Replied(role="planner"):
                self._reply = event.reply.message
                self.by_phase[f"phase_{event.phase}_turns"] += 1
                self.counts["turns"] += 1
            case events.Acted():
                self._add_command(event)
            case events.Misformatted():
                self.counts["format_errors"] += 1
            case events.Observed():
                self.counts["failed_commands"] += event.exit_code != 0
                markers = set(_MARKER.findall(event.text))
                self.markers.update(markers)
                self.counts["error_outputs"] += bool(markers)
            case events.Noted(kind="refusal"):
                self.counts["refused_exits"] += 1
            case events.HandedOver(cause="done"):
                self.by_phase[f"phase_{event.phase}_done"] += 1
            case events.HandedOver(cause="giveup"):
                self.by_phase[f"phase_{event.phase}_giveups"] += 1
                self.counts["giveups"] += 1

    def _add_command(self, event: events.Acted) -> None:
        self.counts["commands"] += 1
        self.counts["format_errors"] += event.repaired is not None
        self.counts["reverts"] += bool(_REVERT.search(event.command))
        self.counts["action_chars"] += len(event.command)
        if self._reply:
            prose = self._reply.content.replace(event.command, "", 1)
            self.counts["rationale_chars"] += len(self._reply.reasoning) + len(prose)
        if program := _PROGRAM.match(event.command):
            self.programs[program[1].rpartition("/")[2]] += 1

    def signals(self) -> dict[str, float]:
        counts, commands = self.counts, max(1, self.counts["commands"])
        totals = ("giveups", "reverts", "refused_exits", "format_errors")
        return {
            "turns": counts["turns"],
            "rationale_chars_per_command": counts["rationale_chars"] / commands,
            "action_chars_per_command": counts["action_chars"] / commands,
            "rationale_to_action": counts["rationale_chars"] / max(1, counts["action_chars"]),
            **{name: counts[name] for name in totals},
            "failed_commands_per_100": 100 * counts["failed_commands"] / commands,
            "error_outputs_per_100": 100 * counts["error_outputs"] / commands,
        }


def read_trajectory(log: Iterable[events.Event]) -> Trajectory:
    trajectory = Trajectory()
    for event in log:
        trajectory.add(event)
    return trajectory


@dataclass
class Walk:
    visited: set[str]
    ending: str = "unfinished"
    breach: str | None = None
    """The first step that the graph does not allow."""


def walk(log: Iterable[events.Event], agent: Mapping[str, Any]) -> Walk:
    """Follow events through the graph of `agent`, the configuration as its run recorded it."""
    phase = agent["start"]
    result = Walk({phase})
    for event in log:
        result.breach = result.breach or _breach(event, phase, agent["phases"])
        if isinstance(event, events.HandedOver):
            phase = event.target
            result.visited.add(phase)
        elif isinstance(event, events.Ended):
            result.ending = event.ending
    return result


def _breach(event: events.Event, phase: str, phases: Mapping[str, Any]) -> str | None:
    if (
        isinstance(event, events.Replied | events.Acted | events.HandedOver)
        and event.phase != phase
    ):
        return f"worked in {event.phase} while the graph was at {phase}"
    if isinstance(event, events.HandedOver):
        is_edge = event.cause in ("done", "giveup")
        allowed = phases.get(phase, {}).get(event.cause) if is_edge else phase
        if event.target != allowed:
            return f"{event.cause} led from {phase} to {event.target}, not to {allowed}"
    if isinstance(event, events.Ended) and event.ending == "finished" and phase != END:
        return f"finished in {phase}, before the graph's end"
    return None
