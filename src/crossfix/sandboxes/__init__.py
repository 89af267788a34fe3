"""Where model-written commands run."""

from crossfix.core.files import GUEST
from crossfix.sandboxes.base import Backend, Layout, Mount, Overlay, Result, Sandbox
from crossfix.sandboxes.registry import copy_out, open_backend, pull

__all__ = [
    "GUEST",
    "Backend",
    "Layout",
    "Mount",
    "Overlay",
    "Result",
    "Sandbox",
    "copy_out",
    "open_backend",
    "pull",
]
