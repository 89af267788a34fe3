"""One candidate: a model working through the phases in its own sandbox."""

from crossfix.agent.context import Actor, Observer, RunContext
from crossfix.agent.loop import run_agent
from crossfix.agent.state import State

__all__ = ["Actor", "Observer", "RunContext", "State", "run_agent"]
