"""How a reply names the one command to run."""

from crossfix.actions.base import Action, ActionFormat, FormatError
from crossfix.actions.formats import FORMATS
from crossfix.actions.scan import scan
from crossfix.core.errors import InputError
from crossfix.core.messages import Message

__all__ = ["FORMATS", "Action", "ActionFormat", "FormatError", "get_format", "visible_text"]


def get_format(name: str) -> ActionFormat:
    """A built-in format, or the object that a package lists under `crossfix.action_formats`."""
    if name in FORMATS:
        return FORMATS[name]
    from importlib.metadata import entry_points

    plugins = entry_points(group="crossfix.action_formats")
    if name not in plugins.names:
        known = ", ".join([*FORMATS, *sorted(plugins.names)])
        raise InputError(f"there is no action format {name!r}; choose from {known}")
    plugin: ActionFormat = plugins[name].load()
    return plugin


def visible_text(message: Message) -> str:
    """The reply without its reasoning."""
    found = scan(message.content)
    return message.content[found.start : found.end].strip()
