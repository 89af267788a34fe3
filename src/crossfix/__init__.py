"""Turns a bug report and a repository into a tested patch. See docs/api.md."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crossfix.api import Run, apply, check, fix, load_run, replay, resume, revise, select, undo
    from crossfix.core.errors import CrossfixError, InputError
    from crossfix.delivery import Delivery, DeliveryError
    from crossfix.delivery.forges import Issue
    from crossfix.repair import Observer, RunObserver
    from crossfix.selection import rank
else:

    def __getattr__(name):
        """Each name is loaded when first used, so that `import crossfix` costs nothing."""
        if name not in __all__:
            raise AttributeError(f"module 'crossfix' has no attribute {name!r}")
        return getattr(import_module(f"crossfix.{_HOMES.get(name, 'api')}"), name)

    def __dir__():
        return [*globals(), *__all__]


_HOMES = {
    "CrossfixError": "core.errors",
    "InputError": "core.errors",
    "Delivery": "delivery",
    "DeliveryError": "delivery",
    "Issue": "delivery.forges",
    "Observer": "repair",
    "RunObserver": "repair",
    "rank": "selection",
}
__all__ = [
    "CrossfixError",
    "Delivery",
    "DeliveryError",
    "InputError",
    "Issue",
    "Observer",
    "Run",
    "RunObserver",
    "apply",
    "check",
    "fix",
    "load_run",
    "rank",
    "replay",
    "resume",
    "revise",
    "select",
    "undo",
]
