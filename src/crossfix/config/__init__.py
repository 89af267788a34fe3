"""One declarative configuration, validated on load."""

from crossfix.config.load import (
    PRESET_NAMES,
    PRESETS,
    Layer,
    assignment_layer,
    build_config,
    file_layer,
    flatten,
    load_config,
    merge,
    preset_layers,
    read_yaml,
)
from crossfix.config.schema import Config

__all__ = [
    "PRESETS",
    "PRESET_NAMES",
    "Config",
    "Layer",
    "assignment_layer",
    "build_config",
    "file_layer",
    "flatten",
    "load_config",
    "merge",
    "preset_layers",
    "read_yaml",
]
