"""How much memory a GGUF model needs. The `gguf` package would bring numpy, and take seconds."""

import struct
from pathlib import Path
from typing import Any, BinaryIO

from crossfix.core.errors import InputError
from crossfix.models.serving.sizing import Footprint
from crossfix.models.serving.weights import shards

_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY, _UINT32, _UINT64 = 8, 9, 4, 10
_LONGEST_STRING = 1 << 24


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


def footprint(path: Path) -> Footprint:
    try:
        with path.open("rb") as file:
            fields = _architecture(file)
        per_token, context = _bytes_per_token(fields), fields["context_length"]
    except (ValueError, KeyError, struct.error):
        raise InputError(f"{path} is not a language model in GGUF format") from None
    size = sum((path.parent / name).stat().st_size for name in shards(path.name))
    return Footprint(size, per_token, context)
