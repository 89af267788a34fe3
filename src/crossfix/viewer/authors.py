"""All that the page says of one candidate, or of the referee."""

from collections.abc import Mapping
from typing import Any

from crossfix.core import events
from crossfix.runs.folder import CandidateFolder, RunFolder
from crossfix.runs.turns import model_of, steps_of
from crossfix.testing import Suite
from crossfix.testing.suite import SCRIPT
from crossfix.viewer import entries
from crossfix.viewer.diffs import Diff
from crossfix.viewer.phases import Cost, PhaseGraph, costs_of, path_of
from crossfix.viewer.sources import text_of
from crossfix.workspace.share import read_share


class Author:
    """From its events, which are current while `run.json` is not."""

    def __init__(
        self, run: RunFolder, name: str, folder: CandidateFolder, phases: Mapping[str, Any]
    ) -> None:
        log, share = list(folder.events()), read_share(folder.share)
        self.name = name
        self.is_referee = name != folder.name
        steps = steps_of(log)
        self.model = model_of(steps)
        self.entries = [*entries.of_steps(steps), *entries.of_share(share)]
        self.path, self.costs = path_of(log), costs_of(log)
        self.total = sum(self.costs.values(), Cost())
        self.graph = PhaseGraph(phases, self.path) if self.path and not self.is_referee else None
        self.state = _state(log[-1]) if log else ""
        self.last_time = log[-1].time if log else 0
        self.patch = Diff(text_of(run, folder.patch) or "")
        self.test_changes = Diff(text_of(run, folder.tests_diff) or "")
        self.retired = Suite(name, share=share).retired
        self.scripts = {
            path.removeprefix("tests/"): file.data.decode(errors="replace")
            for path, file in share.items()
            if SCRIPT.fullmatch(path)
        }


def _state(last: events.Event) -> str:
    match last:
        case events.Ended():
            return "finished" if last.ending == "finished" else last.reason
        case events.Interrupted():
            return f"interrupted in {last.phase}: {last.reason}"
        case events.HandedOver():
            return f"now in {last.target}"
    return f"now in {last.phase}"
