"""The languages that can be traced. A package adds one by the entry points `crossfix.tracers`."""

from functools import cache
from importlib.metadata import entry_points

from crossfix.tracing.languages.base import Language
from crossfix.tracing.languages.builtin import GO, JAVA, JAVASCRIPT, NATIVE, PYTHON

__all__ = ["Language", "known"]


@cache
def known() -> tuple[Language, ...]:
    added = (entry.load() for entry in entry_points(group="crossfix.tracers"))
    return (PYTHON, JAVA, JAVASCRIPT, NATIVE, GO, *added)
