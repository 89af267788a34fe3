"""Supervised fine-tuning of LoRA adapters on the rows that `synth` wrote."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from accelerate import PartialState
from datasets import Dataset
from trl import SFTConfig, SFTTrainer

from crossfix.core.errors import InputError
from crossfix.research.training import data, trainers
from crossfix.research.training.chat import Row, Template, examples
from crossfix.research.training.data import read_rows
from crossfix.research.training.settings import ADAPTERS, OVERALL, SftSettings


def fine_tune(
    base: str, source: Path, settings: SftSettings, template_options: Mapping[str, Any], out: Path
) -> None:
    """Writes `out/adapters/NAME`, where NAME is a phase or `all`."""
    file = source / data.SFT_ROWS
    phases = list(dict.fromkeys(row["phase"] for row in read_rows(file)))
    if not phases:
        raise InputError(f"{file} is empty: no candidate resolved a training task")
    template = Template(trainers.load_tokenizer(base), template_options)
    limit = trainers.window(base, settings)
    # All are measured before any is trained, so that one which is too long costs no GPU hours.
    prepared = {
        name: _dataset(
            (row for row in read_rows(file) if not settings.per_phase or row["phase"] == name),
            template,
            limit,
            settings,
        )
        for name in (phases if settings.per_phase else [OVERALL])
    }
    if not any(len(dataset) for dataset, _ in prepared.values()):
        raise InputError(f"no reply ends within {limit:,} tokens; raise `sft.max_length`")
    summary = {}
    for name, (dataset, counts) in prepared.items():
        losses = _train(base, name, dataset, template, settings, out) if len(dataset) else []
        summary[name] = counts | {"loss": losses}
    if PartialState().is_main_process:
        tasks = data.read_training_tasks(source)
        data.write_outcome(out, tasks, {"base": base, "adapters": summary})
        trainers.drop_checkpoints(out)


def _dataset(
    rows: Iterable[Row], template: Template, limit: int, settings: SftSettings
) -> tuple[Any, dict[str, Any]]:
    columns: dict[str, list[Any]] = {"input_ids": [], "labels": []}
    learned = skipped = longest = 0
    for whole in examples(rows, template):
        example = whole.within(limit)
        learned += len(example.replies)
        skipped += len(whole.replies) - len(example.replies)
        longest = max(longest, len(whole.input_ids))
        if example.replies:
            columns["input_ids"].append(np.array(example.input_ids, np.int32))
            columns["labels"].append(np.array(example.labels(), np.int32))
    if skipped and settings.too_long == "stop":
        raise InputError(
            f"{skipped:,} of {learned + skipped:,} replies end past {limit:,} tokens, the last at "
            f"{longest:,}: raise `sft.max_length`, or leave them out with `sft.too_long: skip`"
        )
    counts = {"replies": learned, "skipped_replies": skipped, "longest_tokens": longest}
    return Dataset.from_dict(columns), counts


def _train(
    base: str, name: str, dataset: Any, template: Template, settings: SftSettings, out: Path
) -> list[float]:
    arguments = trainers.arguments(
        SFTConfig,
        settings,
        out / trainers.CHECKPOINTS / name,
        learning_rate=settings.learning_rate,
        num_train_epochs=settings.epochs,
        max_steps=settings.steps or -1,
        max_length=None,
    )
    if arguments.max_length is not None:
        raise InputError("`sft.trainer.max_length` would cut rows silently; set `sft.max_length`")
    trainer = SFTTrainer(
        trainers.load_policy(base, settings),
        arguments,
        train_dataset=dataset,
        processing_class=template.tokenizer,
    )
    return [step["loss"] for step in trainers.train(trainer, out / ADAPTERS / name)]
