"""The `synth`, `sft` and `rl` sections of a pipeline file."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from crossfix.config.section import Section

ADAPTERS = "adapters"
OVERALL = "all"
"""The name of the adapter that serves every phase."""


class Split(Section):
    """Which tasks may be trained on. The others are the evaluation."""

    fraction: float = Field(0.5, gt=0, lt=1)
    seed: NonNegativeInt = Field(0, description="Draws that fraction.")
    ids: tuple[str, ...] = Field((), description="Exactly these, in place of a fraction.")


class SynthSettings(Section):
    keep_format_errors: bool = Field(False, description="As context only; they are never learned.")
    pairs_per_task: NonNegativeInt = 4


class Training(Section):
    base: str | None = Field(None, description="Weights to train. Unset: the model's name.")
    rank: PositiveInt = Field(16, description="Of a new LoRA adapter.")
    max_length: PositiveInt | None = Field(None, description="Tokens. Unset: the model's window.")
    seed: NonNegativeInt = 0
    trainer: dict[str, Any] = Field({}, description="Passed to TRL's SFTConfig or GRPOConfig.")


class SftSettings(Training):
    per_phase: bool = Field(False, description="One adapter for each phase.")
    too_long: Literal["stop", "skip"] = Field("stop", description="For replies past `max_length`.")
    learning_rate: PositiveFloat = 1e-4
    epochs: PositiveFloat = 1
    steps: PositiveInt | None = Field(None, description="In place of `epochs`.")


class RlSettings(Training):
    reward: Literal["tests", "toy"] = Field("tests", description="`toy` checks the machinery.")
    learning_rate: PositiveFloat = 1e-5
    steps: PositiveInt = 100
    rollouts: int = Field(8, ge=2, description="Of one task, compared with each other.")
    turns: PositiveInt = Field(100, description="The most in one rollout.")
    reply_tokens: PositiveInt = Field(2048, description="The most in one reply.")
