"""Joins drafted steps into a graph, in which each is to be made, copied or kept."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from crossfix.config import Config
from crossfix.research.pipeline import reuse
from crossfix.research.pipeline.file import PipelineFile, Stage
from crossfix.research.pipeline.steps import Action, Step, digest

_CHECKS = ("weights", "smoke")
"""They come before every job that uses a model, but running them again changes no result."""


@dataclass
class Draft:
    stage: Stage
    action: Action
    folder: str
    settings: dict[str, Any]
    inputs: Callable[[], dict[str, list["Draft"]]] = dict
    """Asked for only if the step is to be made."""
    config: Config | None = None
    own_model: bool = False


class StepGraph:
    def __init__(self, file: PipelineFile, stages: Sequence[str]) -> None:
        self.file, self.stages = file, stages
        self.steps: dict[str, Step] = {}
        self._folders: dict[str, str] = {}

    def add(self, draft: Draft, needed_by: Stage) -> str:
        """The folder of its output. A variant shares every step that it does not change."""
        if draft.folder not in self._folders:
            self._folders[draft.folder] = self._folders.get(key := _twin_key(draft), draft.folder)
            self._folders.setdefault(key, draft.folder)
            if self._folders[draft.folder] == draft.folder:
                self.steps[draft.folder] = self._step(draft, needed_by)
        return self._folders[draft.folder]

    def _step(self, draft: Draft, needed_by: Stage) -> Step:
        step = Step(
            stage=draft.stage,
            action=draft.action,
            folder=draft.folder,
            settings=draft.settings,
            config=draft.config.model_dump(mode="json") if draft.config else None,
            own_model=draft.own_model,
        )
        sweep = self.file.reuse.get(draft.stage)
        if sweep and sweep != self.file.out and draft.action != "weights":
            return reuse.copied(step, sweep)
        if sweep == self.file.out or draft.stage not in (*self.stages, "prepare"):
            return reuse.kept(step, self.file.out, needed_by)
        step.inputs = {
            use: [self.add(other, draft.stage) for other in others]
            for use, others in draft.inputs().items()
        }
        if draft.own_model or draft.action == "generate":
            step.after = [name for name, other in self.steps.items() if other.action in _CHECKS]
        step.digest = digest([step.settings, [self.steps[name].digest for name in step.reads]])
        return step


def _twin_key(draft: Draft) -> str:
    """Only generation is shared: its settings say all that there is to its inputs."""
    shared = draft.action in ("smoke", "generate")
    return digest([draft.stage, draft.settings if shared else draft.folder])
