"""A job at work: its folders, its settings, and the commands that it runs."""

import json
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from crossfix.config import Config, load_config
from crossfix.core.errors import InfrastructureError, InputError
from crossfix.research.benchmarks import datasets
from crossfix.research.benchmarks.folder import BenchmarkFolder
from crossfix.research.pipeline.cluster import Placement
from crossfix.research.pipeline.serving import with_adapters
from crossfix.research.pipeline.steps import FOLDERS, Job, Plan
from crossfix.research.pipeline.workflow import CROSSFIX

_LOG_TAIL_BYTES = 50_000
_OURS = "crossfix: "


@dataclass(frozen=True)
class JobContext:
    plan: Plan
    plan_file: Path
    job: Job

    @property
    def folder(self) -> Path:
        return self.plan.file.out / self.job.step.folder

    @property
    def log(self) -> Path:
        return self.plan.file.out / self.job.log

    @property
    def place(self) -> Placement:
        return self.plan.place(self.job)

    @property
    def workers(self) -> int | None:
        return self.place.workers or self.plan.file.workers

    @property
    def dataset(self) -> Path:
        return BenchmarkFolder(self.inputs("tasks")[0]).pinned_dataset

    @property
    def answers(self) -> list[Path]:
        """All that holds records or runs, which no sandbox may see."""
        file = self.plan.file
        sweeps = dict.fromkeys((file.out, *file.reuse.values()))
        is_here = Path(file.dataset).is_absolute() and Path(file.dataset).exists()
        dataset = datasets.locate(file.dataset) if is_here else []
        return [*dataset, *(sweep / name for sweep in sweeps for name in FOLDERS)]

    def inputs(self, use: str) -> list[Path]:
        return [self.plan.file.out / name for name in self.job.step.inputs.get(use, [])]

    def config(self) -> Config:
        config = Config.model_validate(self.job.step.config)
        sandbox = config.sandbox.model_copy(
            update={"kind": config.sandbox.kind or self.place.sandbox}
        )
        config = config.model_copy(update={"sandbox": sandbox, "keep_start": False})
        serves_adapters = self.job.step.sharded and self.inputs("adapters")
        return with_adapters(config, serves_adapters[0]) if serves_adapters else config

    def bench(self, dataset: str | Path, config: Config, options: Mapping[str, Any]) -> None:
        with NamedTemporaryFile(suffix=".json", dir=self.plan_file.parent) as file:
            file.write(json.dumps(as_layer(config), ensure_ascii=False).encode())
            file.flush()
            shared = {"preset": config.preset, "config": file.name, "workers": self.workers}
            places = {"out": self.folder, "answers": self.answers}
            self.crossfix("bench", [dataset], places | shared | dict(options))

    def crossfix(self, name: str, words: Sequence[str | Path], options: Mapping[str, Any]) -> None:
        """Options that are None or False are left out, and lists are repeated."""
        command = [*CROSSFIX, name, *map(str, words)]
        for option, value in options.items():
            for one in value if isinstance(value, list | tuple) else [value]:
                if one is not None and one is not False:
                    command.append(f"--{option}" if one is True else f"--{option}={one}")
        self.run(command, lenient=self.plan.partial and self.job.step.action != "smoke")

    def run(self, command: Sequence[str], *, lenient: bool = False) -> None:
        """`lenient` accepts that some tasks were left unfinished."""
        start = self.log.stat().st_size
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
            try:
                code = process.wait()
            except KeyboardInterrupt:
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                process.send_signal(signal.SIGINT)
                process.wait()
                raise
        if code and not (lenient and code == InfrastructureError.exit_code):
            kind = InputError if code == InputError.exit_code else InfrastructureError
            raise kind("it was killed" if code < 0 else self._last_words(start))

    def _last_words(self, start: int) -> str:
        """Ours, if there are any: accelerate adds pages of its own."""
        with self.log.open("rb") as log:
            log.seek(max(start, self.log.stat().st_size - _LOG_TAIL_BYTES))
            lines = log.read().decode(errors="replace").strip().splitlines()
        ours = [line.removeprefix(_OURS) for line in lines if line.startswith(_OURS)]
        return (ours or lines or ["it printed nothing"])[-1].strip()


def as_layer(config: Config) -> dict[str, Any]:
    """It is merged over the preset, so what it removed from that must be removed again."""
    values = config.model_dump(mode="json")
    preset = load_config(config.preset).agent
    for entries in ("phases", "tools", "skills"):
        values["agent"][entries] |= {
            name: None for name in getattr(preset, entries) if name not in values["agent"][entries]
        }
    return values
