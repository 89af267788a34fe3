"""GRPO on rollouts of the agent's own loop."""

import asyncio
import math
import os
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from accelerate.utils import gather_object
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from crossfix.actions import get_format
from crossfix.core.errors import InfrastructureError
from crossfix.models import Traits
from crossfix.models.profiles import find_profile
from crossfix.research.benchmarks.records import TaskRecord
from crossfix.research.training import data, trainers
from crossfix.research.training.chat import Template, template_options
from crossfix.research.training.rollouts import (
    Arena,
    Policy,
    Rounds,
    Sample,
    Segment,
    learn_tool_calls,
)
from crossfix.research.training.settings import ADAPTERS, OVERALL

MOST_STEPS_UNSCORED = 3


def reinforce(
    base: str, adapter: Path | None, records: Sequence[TaskRecord], arena: Arena, out: Path
) -> None:
    """Trains `adapter` further, or a new one, and writes `out/adapters/all`."""
    settings, model = arena.settings, arena.config.model
    for record in records:
        arena.check(record)
    profile = find_profile(base, model.profile)
    action_format = arena.config.action_format or profile.action_format
    tokenizer = trainers.load_tokenizer(base)
    if get_format(action_format).tools:
        learn_tool_calls(tokenizer)
    arguments = trainers.arguments(
        GRPOConfig,
        settings,
        out / trainers.CHECKPOINTS,
        learning_rate=settings.learning_rate,
        max_steps=settings.steps,
        num_generations=settings.rollouts,
        gradient_accumulation_steps=_rollouts_per_process(settings.rollouts),
        max_completion_length=settings.reply_tokens,
        temperature=(profile.sampling | model.sampling).get("temperature", 1.0),
        save_steps=1,
        # Processes wait for each other while a sandbox runs tests.
        ddp_timeout=6 * 3600,
    )
    window = trainers.window(base, settings)
    rollouts = _Rollouts(
        {record.instance_id: record for record in records},
        arena,
        Template(tokenizer, template_options(model)),
        Traits(base, window, settings.reply_tokens, action_format, profile.wrap_results),
        out / "rollouts",
    )
    # TRL's sampler drops a last batch that is not full, which could be the only one.
    copies = math.ceil(arguments.generation_batch_size / settings.rollouts / len(records))
    trainer = GRPOTrainer(
        trainers.load_policy(base, settings, adapter),
        reward_funcs=reward,
        args=arguments,
        train_dataset=Dataset.from_dict({"prompt": list(rollouts.records) * copies}),
        processing_class=tokenizer,
        rollout_func=rollouts,
    )
    steps = trainers.train(trainer, out / ADAPTERS / OVERALL)
    if trainer.accelerator.is_main_process:
        summary = {
            "base": base,
            "reward": settings.reward,
            "mean_reward": [_figure(step["reward"]) for step in steps],
            "gradient_norm": [_figure(step["grad_norm"]) for step in steps],
        }
        data.write_outcome(out, rollouts.records, summary)
        trainers.drop_checkpoints(out)


def _figure(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else value


def _rollouts_per_process(rollouts: int) -> int:
    """The fewest with which all processes together play whole groups."""
    return rollouts // math.gcd(rollouts, int(os.environ.get("WORLD_SIZE", 1)))


def reward(earned: list[float | None], **_: object) -> list[float | None]:
    return earned


@dataclass
class _Rollouts:
    """TRL's `rollout_func`. Its prompts are the ids of tasks."""

    records: Mapping[str, TaskRecord]
    arena: Arena
    template: Template
    traits: Traits
    folder: Path
    unscored_steps: int = field(default=0, init=False)

    def __call__(self, names: list[str], trainer: Any) -> dict[str, Any]:
        step, process = trainer.state.global_step + 1, trainer.accelerator.process_index
        rounds = Rounds(lambda prompts: _draw(trainer, prompts))
        policies = [Policy(self.template, self.traits, rounds) for _ in names]
        plays = [
            self.arena.play(self.records[name], policy, self.folder / f"{step}/{process}-{number}")
            for number, (name, policy) in enumerate(zip(names, policies, strict=True))
        ]
        outcomes = asyncio.run(rounds.play(plays))
        self._require_some_reward(gather_object(outcomes), trainer)
        draw = random.Random(f"{self.arena.settings.seed} {step} {process}")
        segments = [_learned(policy, draw, trainer.eos_token_ids[0]) for policy in policies]
        earned = [None if isinstance(outcome, str) else outcome for outcome in outcomes]
        return _columns(segments, with_logprobs=trainer.use_vllm) | {"earned": earned}

    def _require_some_reward(self, outcomes: list[float | str], trainer: Any) -> None:
        problems = [outcome for outcome in outcomes if isinstance(outcome, str)]
        for problem in dict.fromkeys(problems):
            trainer.accelerator.print(f"a rollout is not scored: {problem}")
        self.unscored_steps = self.unscored_steps + 1 if problems == outcomes else 0
        if self.unscored_steps >= min(MOST_STEPS_UNSCORED, self.arena.settings.steps):
            raise InfrastructureError(f"no rollout can be scored: {problems[0]}")


def _draw(trainer: Any, prompts: list[list[int]]) -> list[Sample] | None:
    if not (most := max(gather_object([len(prompts)]))):
        return None
    # vLLM over several GPUs wants as many prompts from each process; any other wants one.
    idle = [[trainer.eos_token_ids[0]]] * ((most if trainer.use_vllm else 1) - len(prompts))
    # The one method that draws from the live weights by whichever engine TRL is set to use.
    drawn, logprobs, _ = trainer._generate_single_turn(prompts + idle, None, 1)
    return [
        Sample(list(ids), logprobs and logprobs[number], ids[-1] in trainer.eos_token_ids)
        for number, ids in enumerate(drawn[: len(prompts)])
    ]


def _learned(policy: Policy, draw: random.Random, filler: int) -> Segment:
    """TRL takes one sequence a rollout. Drawn by its length, each token has the same chance."""
    if not policy.segments:
        return Segment("", [filler, filler], [0, 1], [0.0, 0.0])
    return draw.choices(policy.segments, [sum(one.drawn) for one in policy.segments])[0]


def _columns(segments: Sequence[Segment], *, with_logprobs: bool) -> dict[str, Any]:
    parts = [(segment, segment.drawn.index(1)) for segment in segments]
    return {
        "prompt_ids": [one.ids[:start] for one, start in parts],
        "completion_ids": [one.ids[start:] for one, start in parts],
        "env_mask": [one.drawn[start:] for one, start in parts],
        "logprobs": [one.logprobs[start:] for one, start in parts] if with_logprobs else None,
    }
