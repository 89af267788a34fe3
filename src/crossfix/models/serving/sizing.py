"""How much memory a model needs, and the context and slots that then fit the machine."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from crossfix.core.errors import InputError
from crossfix.models.profiles import read_preset
from crossfix.models.serving.machine import GIB, Machine
from crossfix.models.serving.weights import shards

_WORKING_MEMORY = 3 * GIB // 2
_LEAST_CONTEXT, _GOOD_CONTEXT, _MOST_CONTEXT = 32_768, 65_536, 131_072
_MOST_SLOTS = 8
_ENOUGH_TO_COMPARE = 3
_LEAST_CHECKPOINTS, _MOST_CHECKPOINTS, _MOST_CACHE_RAM = 2, 32, 8 * GIB


@dataclass(frozen=True)
class Footprint:
    """The bytes that a model's weights take, and that each token of context adds."""

    weights: int
    per_token: int
    trained_context: int = _MOST_CONTEXT
    checkpoint: int = 0
    """One copy of what recurrent or sliding layers hold, from which a prompt can be taken up."""

    def tokens_in(self, budget: int) -> int:
        return (budget - self.weights - _WORKING_MEMORY) // self.per_token

    def fits(self, budget: int) -> bool:
        return self.tokens_in(budget) >= min(_LEAST_CONTEXT, self.trained_context)


@dataclass(frozen=True)
class Size:
    context_tokens: int
    slots: int
    most_candidates: int
    on_gpu: bool
    checkpoints: int
    """For each slot. They lie in main memory."""
    cache_ram: int
    """Bytes of main memory for the prompts of candidates that have no slot."""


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


def size_for(
    model: Footprint,
    machine: Machine,
    context: int | None,
    candidates: int,
    slots: int | None = None,
) -> Size:
    """A second slot only once the first has all its context. A given `context` or `slots` holds."""
    on_gpu = model.fits(machine.gpu_budget)
    tokens = model.tokens_in(machine.gpu_budget if on_gpu else machine.cpu_budget)
    most = min(model.trained_context, _MOST_CONTEXT if on_gpu else _GOOD_CONTEXT)
    state_tokens = model.checkpoint // model.per_token
    # A CPU gains little from batching, and is needed for the tests.
    most_slots = min(tokens // ((context or most) + state_tokens), _MOST_SLOTS) if on_gpu else 1
    most_slots = max(most_slots, 1)
    slots = slots or min(candidates, most_slots)
    share = max((tokens // slots - state_tokens) // 4096 * 4096, _LEAST_CONTEXT // 2)
    context = context or min(share, most)
    spare = machine.cpu_budget - _WORKING_MEMORY
    if machine.unified or not on_gpu:
        spare -= model.weights + slots * context * model.per_token
    each = slots * model.checkpoint
    checkpoints = min(max(spare // 2 // max(each, 1), _LEAST_CHECKPOINTS), _MOST_CHECKPOINTS)
    cache_ram = min(max(spare - checkpoints * each, 0), _MOST_CACHE_RAM)
    # Candidates beyond the slots take turns.
    most_candidates = max(2 * most_slots, _ENOUGH_TO_COMPARE) if on_gpu else 1
    return Size(context, slots, max(most_candidates, slots), on_gpu, checkpoints, cache_ram)


_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY, _UINT32, _UINT64 = 8, 9, 4, 10
_LONGEST_STRING = 1 << 24


# The `gguf` package would bring numpy, and take seconds.
def _value(file: BinaryIO, kind: int) -> Any:
    if kind == _STRING:
        return file.read(min(_value(file, _UINT64), _LONGEST_STRING)).decode(errors="replace")
    if kind == _ARRAY:
        element = _value(file, _UINT32)
        return [_value(file, element) for _ in range(_value(file, _UINT64))]
    layout = f"<{_NUMBERS[kind]}"
    return struct.unpack(layout, file.read(struct.calcsize(layout)))[0]


def _architecture(file: BinaryIO) -> dict[str, Any]:
    magic, _version, _tensors, entries = struct.unpack("<4sIQQ", file.read(24))
    if magic != b"GGUF":
        raise ValueError
    fields: dict[str, Any] = {}
    for _ in range(entries):
        group, _dot, key = _value(file, _STRING).partition(".")
        if group == "tokenizer" and "block_count" in fields:
            break
        fields[key] = _value(file, _value(file, _UINT32))
    return fields


def _bytes_per_token(fields: dict[str, Any]) -> int:
    heads = fields.get("attention.head_count", 0)
    cached = fields.get("attention.head_count_kv", heads)
    layers = fields["block_count"] // fields.get("full_attention_interval", 1)
    cached = sum(cached) if isinstance(cached, list) else cached * layers
    heads = max(heads) if isinstance(heads, list) else heads
    width = fields.get("attention.key_length") or fields["embedding_length"] // max(heads, 1)
    # Keys and values, at two bytes each.
    return max(int(cached * width * 4), 1)


def _checkpoint_bytes(fields: dict[str, Any], per_token: int) -> int:
    layers, interval = fields["block_count"], fields.get("full_attention_interval")
    recurrent = layers - layers // interval if interval else layers
    state = fields.get("ssm.inner_size", 0) * (fields.get("ssm.state_size", 0) + 8) * 4
    return int(recurrent * state + fields.get("attention.sliding_window", 0) * per_token)


def footprint(path: Path) -> Footprint:
    try:
        with path.open("rb") as file:
            fields = _architecture(file)
        per_token, context = _bytes_per_token(fields), fields["context_length"]
    except (ValueError, KeyError, struct.error):
        raise InputError(f"{path} is not a language model in GGUF format") from None
    size = sum((path.parent / name).stat().st_size for name in shards(path.name))
    return Footprint(size, per_token, context, _checkpoint_bytes(fields, per_token))
