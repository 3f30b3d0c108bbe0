from contextlib import suppress

from msgspec import Raw

from storystate.contracts.jobs import Answer
from storystate.contracts.public_state import ListPublicEvents, PublicState, PublicStore, ReadPublicState
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.scene import contained
from storystate_workers.work import Work, handles


@handles(ReadPublicState)
async def read(work: Work, request: ReadPublicState) -> Answer:
    scene = await work.visit(request.turn)
    state = PublicState(scene.conversation.turn_id, {})
    for agent in scene.character.agents:
        if agent.is_public:
            # A store that cannot be read is left out. Its author finds the cause under /stores.
            with suppress(AgentError), contained(agent.entry):
                store = await scene.store_of(agent.id)
                state.stores[agent.id] = PublicStore(Raw(await store.dump()), await store.view())
    return Answer.of(state)


@handles(ListPublicEvents)
async def list_events(work: Work, _: ListPublicEvents) -> Answer:
    """An author's own toast is written for the player. A built-in's quotes its store."""
    agents = (await work.character(await work.conversation())).agents
    stores = [agent.id for agent in agents if agent.is_public]
    return Answer.of({"store": stores, "toast": stores + [agent.id for agent in agents if agent.entry.is_custom]})
