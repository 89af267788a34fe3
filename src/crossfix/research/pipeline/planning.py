"""From a pipeline file to the steps of its sweep."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from crossfix.config import Config, Layer
from crossfix.config.layers import resolve
from crossfix.config.selection import SelectionConfig
from crossfix.core.errors import InputError
from crossfix.research.pipeline import deciding, serving
from crossfix.research.pipeline.file import STAGES, TRAINED, UNTRAINED, PipelineFile, Stage
from crossfix.research.pipeline.graph import Draft, StepGraph
from crossfix.research.pipeline.provenance import finished
from crossfix.research.pipeline.steps import Step
from crossfix.research.training.chat import template_options
from crossfix.research.training.synth import training_tasks
from crossfix.runs.folder import candidate_name

NOT_TRAINED = (
    "No model here was trained, so no task is left out. One that is trained on this sweep's data "
    "must not be evaluated on the tasks in synth/training-tasks.txt."
)


@dataclass(frozen=True)
class Arm:
    """One way of making predictions, which the report compares with the others."""

    name: str
    prefix: str
    config: Config
    trained: bool = False


def plan_steps(
    file: PipelineFile, layers: Sequence[Layer], only: Sequence[str] = ()
) -> tuple[dict[str, Step], int | None]:
    """The steps, and the number of tasks if that is known. `only` runs some stages of the
    file's sweep, without changing what they read."""
    if strangers := [stage for stage in only if stage not in file.stages]:
        raise InputError(f"`{strangers[0]}` is not among the file's stages")
    planner = _Planner(file, layers)
    graph = StepGraph(file, only or file.stages)
    for stage in STAGES:
        if stage in graph.stages:
            for draft in planner.drafts(stage):
                graph.add(draft, stage)
    return graph.steps, len(planner.task_set.ids or ()) or None


class _Planner:
    def __init__(self, file: PipelineFile, layers: Sequence[Layer]) -> None:
        self.file, self.layers = file, layers
        self.task_set = deciding.TaskSet(file)
        self.main = Arm(file.name, "", self._config())
        self.untrained = [self.main] + [
            Arm(name, f"variants/{name}/", self._config(Layer(f"variant {name}", values)))
            for name, values in file.variants.items()
        ]

    def _config(self, *more: Layer) -> Config:
        config = resolve(None, None, [*self.layers, *more])
        if not (config.model.name or config.model.base_url) and self._needs_model():
            raise InputError("name a model: `model: {name: NAME, base_url: URL}`, or local:NAME")
        return config

    def _needs_model(self) -> bool:
        """Left to choose, each machine would serve the model that suits it."""
        return bool({"test", "bench"} & {*self.file.stages} - {*self.file.reuse})

    def _uses(self, stage: Stage) -> bool:
        """A stage that is left out counts if its output is there, and nothing before it runs."""
        if stage in self.file.stages or stage in self.file.reuse:
            return True
        earlier = STAGES[STAGES.index("bench") : STAGES.index(stage)]
        first = f"{stage}/{candidate_name(1)}" if stage == "bench_post" else stage
        return not {*earlier} & {*self.file.stages} and bool(finished(self.file.out / first))

    def drafts(self, stage: Stage) -> list[Draft]:
        match stage:
            case "prepare":
                return [self.tasks(), *self.weights()]
            case "test":
                return [self.smoke(arm) for arm in self.untrained]
            case "bench":
                return [seed for arm in self.untrained for seed in self.seeds(arm)]
            case "bench_post":
                return self.seeds(self.trained())
            case "tts":
                return [self.select(arm) for arm in self.compared()]
        return [getattr(self, stage)()]

    def compared(self) -> list[Arm]:
        """`tts/` belongs to the trained model, if there is one."""
        if not self._uses("bench_post"):
            return self.untrained
        first = self.file.out / "bench" / candidate_name(self.main.config.first_candidate)
        if "bench" in (*self.file.stages, *self.file.reuse) or finished(first):
            return [Arm(UNTRAINED, "", self.main.config), *self.untrained[1:], self.trained()]
        return [self.trained()]

    def trained(self) -> Arm:
        own_server = serving.trained_layer(self.main.config, self._base())
        config = self._config(own_server, Layer("bench_post", self.file.bench_post))
        return Arm(TRAINED, "", config, trained=True)

    def _base(self) -> str:
        named = {base for base in (self.file.sft.base, self.file.rl.base) if base}
        if len(named) > 1:
            raise InputError("`sft.base` and `rl.base` differ; an adapter fits only one model")
        return serving.trainable(next(iter(named), self.main.config.model.name))

    def tasks(self) -> Draft:
        decided = {"tasks": self.task_set.identity, "records": self.task_set.content}
        return Draft("prepare", "tasks", "prepare/tasks", decided, config=self.main.config)

    def weights(self) -> list[Draft]:
        configs = [arm.config for arm in self.untrained] if "bench" in self.file.stages else []
        names = {name for config in configs for name in serving.served_names(config)}
        if {"sft", "rl", "bench_post"} & {*self.file.stages}:
            names.add(self._base())
        draft = Draft("prepare", "weights", "prepare/weights", {"weights": sorted(names)})
        return [draft] if names else []

    def _runs(self, config: Config) -> dict[str, Any]:
        decided = {"tasks": self.task_set.identity, "task_timeout": self.file.task_timeout}
        return decided | deciding.of_generation(config)

    def smoke(self, arm: Arm) -> Draft:
        draft = Draft("test", "smoke", f"{arm.prefix}test", self._runs(arm.config))
        draft.config, draft.inputs = arm.config, lambda: {"tasks": [self.tasks()]}
        draft.own_model = bool(serving.served_names(arm.config))
        return draft

    def seeds(self, arm: Arm) -> list[Draft]:
        stage: Stage = "bench_post" if arm.trained else "bench"
        drafts = []
        for number in range(arm.config.first_candidate, arm.config.first_candidate + arm.config.k):
            # A lone candidate has no rival, and must not depend on the selector's settings.
            alone = {"k": 1, "first_candidate": number, "selection": SelectionConfig()}
            config = arm.config.model_copy(update=alone)
            folder = f"{arm.prefix}{stage}/{candidate_name(number)}"
            decided = self._runs(config) | {"grade": self.file.grade.model_dump()}
            inputs = partial(self._model_inputs, arm)
            own_model = bool(serving.served_names(config))
            drafts.append(Draft(stage, "generate", folder, decided, inputs, config, own_model))
        return drafts

    def _model_inputs(self, arm: Arm) -> dict[str, list[Draft]]:
        if not arm.trained:
            return {"tasks": [self.tasks()]}
        return {
            "tasks": [self.tasks()],
            "adapters": [self.rl() if self._uses("rl") else self.sft()],
        }

    def _split(self) -> dict[str, Any]:
        ids = self.task_set.ids
        evaluated = "bench_post" in self.file.stages
        if ids and len(training_tasks(ids, self.file.train)) == len(ids) and evaluated:
            raise InputError("every task would be trained on, which leaves none for `bench_post`")
        return {"train": self.file.train.model_dump(mode="json")}

    def synth(self) -> Draft:
        decided = self._split() | {"synth": self.file.synth.model_dump()}
        inputs = {"tasks": [self.tasks()], "candidates": self.seeds(self.main)}
        return Draft("synth", "synth", "synth", decided, lambda: inputs)

    def sft(self) -> Draft:
        config = self.trained().config
        decided = {
            "base": self._base(),
            "sft": self.file.sft.model_dump(exclude={"base"}),
            "template": template_options(config.model),
        }
        return Draft("sft", "sft", "sft", decided, lambda: {"data": [self.synth()]}, own_model=True)

    def rl(self) -> Draft:
        if self._uses("sft") and self.file.sft.per_phase:
            raise InputError("`rl` trains one adapter, so it cannot follow `sft.per_phase`")
        config = self._config(serving.trained_layer(self.main.config, self._base()))
        own = {"base": self._base(), "rl": self.file.rl.model_dump(exclude={"base"})}
        decided = own | self._split() | deciding.of_generation(config)
        inputs = {"tasks": [self.tasks()], "adapters": [self.sft()] if self._uses("sft") else []}
        return Draft("rl", "rl", "rl", decided, lambda: inputs, config, own_model=True)

    def select(self, arm: Arm) -> Draft:
        referee = self.file.tts.referee
        decided = deciding.of_selection(arm.config, referee=referee)
        decided |= {"tasks": self.task_set.identity, "grade": self.file.grade.model_dump()}
        prefix = f"variants/{UNTRAINED}/" if arm.name == UNTRAINED else arm.prefix

        def inputs() -> dict[str, list[Draft]]:
            model = self._model_inputs(arm) if referee else {"tasks": [self.tasks()]}
            return model | {"candidates": self.seeds(arm)}

        own_model = referee and bool(serving.served_names(arm.config))
        return Draft("tts", "select", f"{prefix}tts", decided, inputs, arm.config, own_model)

    def report(self) -> Draft:
        arms = self.compared()
        if self._uses("tts"):
            systems = {arm.name: [self.select(arm)] for arm in arms}
        else:
            seeds = ((arm, seed) for arm in arms for seed in self.seeds(arm))
            systems = {f"{arm.name}-{seed.folder.split('/')[-1]}": [seed] for arm, seed in seeds}
        described = list(systems)[-1 if arms[-1].trained else 0]
        note = None if arms[-1].trained or not self._uses("synth") else NOT_TRAINED
        decided = {"systems": list(systems), "system": described, "note": note}
        return Draft("report", "report", "report", decided, lambda: systems)
