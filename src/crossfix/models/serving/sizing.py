"""Fits a model, its context and its slots to the machine."""

from dataclasses import dataclass

from crossfix.core.errors import InputError
from crossfix.models.profiles import read_preset
from crossfix.models.serving.machine import GIB, Machine

_WORKING_MEMORY = 3 * GIB // 2
_LEAST_CONTEXT, _GOOD_CONTEXT, _MOST_CONTEXT = 32_768, 65_536, 131_072
_MOST_SLOTS = 8
_ENOUGH_TO_COMPARE = 3


@dataclass(frozen=True)
class Footprint:
    weights: int
    per_token: int
    trained_context: int = _MOST_CONTEXT

    def tokens_in(self, budget: int) -> int:
        return (budget - self.weights - _WORKING_MEMORY) // self.per_token

    def fits(self, budget: int) -> bool:
        return self.tokens_in(budget) >= min(_LEAST_CONTEXT, self.trained_context)


@dataclass(frozen=True)
class Size:
    context_tokens: int
    slots: int
    most_candidates: int


def choose_embedded(machine: Machine) -> tuple[str, float]:
    """The name and gigabytes of the best weights that fit the GPU, else main memory."""
    models = read_preset("embedded")
    on_cpu = [model for model in models if not model.get("gpu_only")]
    for budget, choices in ((machine.gpu_budget, models), (machine.cpu_budget, on_cpu)):
        for model in choices:
            if Footprint(int(model["gigabytes"] * 1e9), model["cache_kib"] << 10).fits(budget):
                return model["weights"], model["gigabytes"]
    raise InputError(
        f"no model that can repair code fits {machine}: name a server with --base-url URL"
    )


def size_for(model: Footprint, machine: Machine, context: int | None, slots: int) -> Size:
    """A good context for one candidate comes before room for more, up to `slots`."""
    on_gpu = model.fits(machine.gpu_budget)
    tokens = model.tokens_in(machine.gpu_budget if on_gpu else machine.cpu_budget)
    # A CPU gains little from batching, and is needed for the tests.
    room = min(tokens // (context or min(_GOOD_CONTEXT, model.trained_context)), _MOST_SLOTS)
    room = max(room, 1) if on_gpu else 1
    slots = min(slots, room)
    share = max(tokens // slots // 4096 * 4096, _LEAST_CONTEXT // 2)
    most = min(model.trained_context, _MOST_CONTEXT if on_gpu else _GOOD_CONTEXT)
    # Candidates beyond the slots take turns; llama.cpp keeps their prompts in main memory.
    candidates = max(2 * room, _ENOUGH_TO_COMPARE) if on_gpu else 1
    return Size(context or min(share, most), slots, candidates)
