"""The agents' blocks of context, fitted to one budget."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from storystate.contracts.calls import ContextBlock
from storystate.storage.state import debug_log
from storystate_workers.engine.agent import Agent
from storystate_workers.engine.budget import SEPARATOR, Block, Fitted, fit, join
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.scene import Scene


class Preloading(NamedTuple):
    fixed: str
    state: str
    blocks: list[ContextBlock]

    @property
    def context(self) -> str:
        return SEPARATOR.join(filter(None, (self.fixed, self.state)))


async def preload(
    scene: Scene, budget: int | None, only: Sequence[Agent] | None = None, given: Mapping[Agent, Block] | None = None
) -> Preloading:
    """The blocks that are `given` share the budget with those that the agents load."""
    agents = scene.character.agents if only is None else only
    budget = scene.conversation.caller.limits.preload_budget if budget is None else budget
    fixed = _fit({agent: Block.of_text(agent.fixed_context) for agent in agents if agent.fixed_context}, budget)
    if fixed_text := join(list(fixed.values())):
        budget = max(0, budget - len(fixed_text) - len(SEPARATOR))

    loaded, errors = {}, {}
    for agent in agents:
        try:
            if block := (given and given.get(agent)) or await scene.load(agent, budget):
                loaded[agent] = block
        except AgentError as error:
            errors[agent] = error.message
    state = _fit(loaded, budget)
    crowded = [agent for agent in loaded if agent.reorders and state[agent].omitted]
    if crowded and any(agent.recalls for agent in scene.character.agents):
        for agent in crowded:
            with suppress(AgentError):
                loaded[agent] = await scene.hook(agent, "load", "reorder", partial(agent.reorder, block=loaded[agent]))
        state = _fit(loaded, budget)

    blocks = []
    for agent in agents:
        parts = [part[agent] for part in (fixed, state) if agent in part]
        if parts or agent in errors:
            blocks.append(ContextBlock(agent.id, join(parts), sum(part.omitted for part in parts), errors.get(agent)))
        if agent.debug:
            await debug_log.note_injection(scene.conversation.records, agent.id, join(parts))
    return Preloading(fixed_text, join(list(state.values())), blocks)


def _fit(blocks: dict[Agent, Block], budget: int) -> dict[Agent, Fitted]:
    return dict(zip(blocks, fit(list(blocks.values()), budget), strict=True))
