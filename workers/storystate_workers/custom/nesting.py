"""Custom agents that call each other's tools."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from storystate_workers.engine.failures import AgentError


class _Nest(NamedTuple):
    # The agents whose code is running, outermost first.
    agents: tuple[str, ...]
    calls: Counter[str]


_nest: ContextVar[_Nest | None] = ContextVar("nest", default=None)


@contextmanager
def running(agent_id: str) -> Iterator[Counter[str]]:
    """Gives the count of bridge calls, which nested calls share so that their limits do not multiply."""
    outer = _nest.get() or _Nest((), Counter())
    if agent_id in outer.agents:
        # The waiting call holds a copy of the store, and would write it over whatever this one changed.
        circle = " → ".join([*outer.agents[outer.agents.index(agent_id) :], agent_id])
        raise AgentError(f"An agent cannot be called while it waits for a call of its own: {circle}.")
    token = _nest.set(_Nest((*outer.agents, agent_id), outer.calls))
    try:
        yield outer.calls
    finally:
        _nest.reset(token)
