"""Which settings decide a result. A change to any other reruns nothing."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from crossfix.config import Config
from crossfix.research.benchmarks import datasets
from crossfix.research.benchmarks.subset import Subset
from crossfix.research.pipeline.file import PipelineFile
from crossfix.research.pipeline.steps import digest

_OF_SERVERS = {"base_url", "api_key_env", "header_env", "timeout", "patience", "prices"}
_OF_MACHINES = {"kind", "start_timeout", "pull_timeout", "slots", "tensor_parallel"}


class TaskSet:
    """The chosen tasks. Those of a named dataset are not known until `prepare` has pinned it."""

    def __init__(self, file: PipelineFile) -> None:
        self.ids: list[str] | None = None
        if not Path(file.dataset).is_absolute() and datasets.hub_dataset(file.dataset):
            self.identity = self.content = digest([file.dataset, file.tasks.model_dump()])
            return
        digests = {
            record.instance_id: (digest(record.issue), digest(record.row))
            for record in datasets.read(datasets.locate(file.dataset))
        }
        tasks = file.tasks
        subset = Subset(tasks.ids, tasks.exclude, tasks.filter, tasks.shuffle, tasks.slice)
        self.ids = subset.take(list(digests))
        self.identity = digest({name: digests[name][0] for name in self.ids})
        """The same on any machine, where `content` has its paths."""
        self.content = digest({name: digests[name][1] for name in self.ids})


def of_generation(config: Config) -> dict[str, Any]:
    values = config.model_dump(mode="json", exclude={"preset", "k", "keep_start", "selection"})
    model = _without(values["model"], _OF_SERVERS if config.model.name else set())
    model["routes"] = [_without(route, _OF_SERVERS) for route in model["routes"]]
    model["serve"] = _without(model["serve"], _OF_MACHINES)
    return values | {"model": model, "sandbox": _without(values["sandbox"], _OF_MACHINES)}


def of_selection(config: Config, *, referee: bool) -> dict[str, Any]:
    values = of_generation(config)
    used = values if referee else {key: values[key] for key in ("sandbox", "project")}
    selection = config.selection.model_dump(mode="json", exclude={"early_stop", "first_wave"})
    return used | {"selection": selection, "k": config.k, "referee": referee}


def _without(values: Mapping[str, Any], keys: set[str]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}
