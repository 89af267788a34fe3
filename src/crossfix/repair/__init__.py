"""A whole run: K candidates, then selection."""

from crossfix.agent import Observer
from crossfix.repair.commands import fix, resume, revise, select
from crossfix.repair.driver import RunObserver

__all__ = ["Observer", "RunObserver", "fix", "resume", "revise", "select"]
