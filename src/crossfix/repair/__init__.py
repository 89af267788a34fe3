"""A whole run: K candidates, then selection."""

from crossfix.agent import Observer
from crossfix.repair.commands import fix, resume, revise, select

__all__ = ["Observer", "fix", "resume", "revise", "select"]
