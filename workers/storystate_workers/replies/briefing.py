"""What a character adds to a reply: its hooks' notes, its card, its state, and what the model no longer sees."""

from collections.abc import Sequence
from functools import partial

import msgspec
from msgspec.structs import replace

from storystate.contracts.chat import Briefing, Handover, HistoryEnd, News, Place, ReplyOptions
from storystate.contracts.prompts import Insert, Priority, PromptPart
from storystate.layout import giving_way, size_of_parts
from storystate_workers.engine import inner_calls
from storystate_workers.engine.agent import Agent
from storystate_workers.engine.budget import Block
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.preload import preload
from storystate_workers.engine.scene import Scene
from storystate_workers.replies import hooks, speakers
from storystate_workers.replies.window import ChatInView

# In the state: the handovers of the reply that waits for the client's tools.
HANDOVERS = ("/chat", "handovers")
SENT_BY_CLIENT = "The client sends the card itself."


async def brief(
    scene: Scene, place: Place, history: HistoryEnd, news: News, options: ReplyOptions, *, is_reply: bool
) -> Briefing:
    """Only for a request that `is_reply` do the hooks run."""
    conversation, character = scene.conversation, scene.character
    stored = await conversation.state.get(*HANDOVERS)
    handovers = msgspec.json.decode(stored, type=list[Handover]) if stored else []
    chat = await ChatInView.of(scene, history, news, options, is_reply=is_reply, handovers=len(handovers))
    briefing = Briefing(place, conversation.turn_id, [], character.encoded_tools, handovers, news)
    briefing.tracking, briefing.window, briefing.is_stored = character.config.chat.tracking, chat.window, chat.is_stored
    briefing.payer = conversation.record.payer
    speaker = await speakers.choose(scene, briefing, history, options.speaker)
    briefing.name = speaker.name
    if is_reply:
        briefing.hears_reply = any(agent.hears_replies for agent in character.agents)
        briefing.rewrites = any(agent.rewrites for agent in character.agents)
        if any(agent.entry.is_custom for agent in character.agents):
            briefing.unrecorded = scene.unrecorded
        if handovers and not (history.brings_results or history.is_open):
            # The reply that waited was given up, and the next pass will not read it.
            await inner_calls.take(conversation)
        if not history.brings_results:
            briefing.notes, briefing.reply = await _hear_message(scene)
    if briefing.reply is not None:
        return briefing

    is_resumed, notes = history.brings_results and bool(handovers), briefing.notes
    card, lore = await _card(speaker.scene, chat, with_lore=not is_resumed, explain=options.explain)
    if is_resumed:
        notes = handovers[-1].notes
    briefing.notes = [*lore, *notes] if options.tools_size else []
    room = chat.room_beside(card)
    parts = [*card, *await _persona(speaker.scene), *await _state(scene, room), *notes]
    if is_reply and (chat.sends_card or chat.is_stored):
        parts += speaker.notes()
    if room is not None:
        parts = giving_way(parts, chat.room, await chat.size_within(chat.room))
    parts += await _look_back(scene, chat, size_of_parts(parts), explain=options.explain)
    briefing.parts = [part for part in parts if part.text and (part.place or options.explain)]
    briefing.earlier, briefing.omitted, briefing.begun = chat.earlier, chat.omitted, chat.begun
    briefing.earlier = speaker.sees(briefing, history)
    return briefing


async def parts_for_preload(scene: Scene) -> tuple[dict[Agent, Block], list[Insert]]:
    """For a frontend that lays the prompt out itself: what goes in the context, and what among the messages."""
    blocks, deep = {}, list[PromptPart]()
    for agent in scene.character.agents:
        parts = await _parts_of(scene, agent) if agent.gives_parts else ()
        deep += (part for part in parts if part.place == "depth")
        if shown := [part for part in parts if part.place not in (None, "depth")]:
            blocks[agent] = Block("", [part.text for part in shown], priorities=[part.priority for part in shown])
    return blocks, [Insert(part.text, part.depth, part.role) for part in (*deep, *await _notes(scene)) if part.text]


async def _notes(scene: Scene) -> list[PromptPart]:
    return [
        PromptPart(
            f"note {number}",
            await scene.macros.expand(note.text),
            note.role,
            "depth",
            Priority.NOTE,
            note.depth,
            f"The config has it at depth {note.depth}.",
        )
        for number, note in enumerate(scene.character.config.notes, 1)
    ]


async def _parts_of(scene: Scene, agent: Agent, *, explain: bool = False) -> Sequence[PromptPart]:
    """One agent's failure does not fail the reply."""
    try:
        return await scene.hook(agent, "load", "parts", partial(agent.parts, explain=explain))
    except AgentError as error:
        return [PromptPart(agent.id, error.detail, "system", None, why="The agent failed.")]


async def _hear_message(scene: Scene) -> tuple[list[PromptPart], str | None]:
    """The hooks' notes, and the reply if one has given it. A request to go on with a reply has no message to hear."""
    last = await scene.messages.recent(1) if any(agent.hears_messages for agent in scene.character.agents) else []
    results = await hooks.on_message(scene, last[0].content) if last and last[0].role == "user" else []
    if (reply := hooks.reply_in(results)) is not None:
        return [], reply
    why, notes = "Its onMessage hook returned it.", (each for each in results if each.kind == "note")
    return [PromptPart(each.agent, each.text, "system", "late", Priority.NOTE, why=why) for each in notes], None


async def _card(
    scene: Scene, chat: ChatInView, *, with_lore: bool, explain: bool
) -> tuple[list[PromptPart], list[PromptPart]]:
    """All its parts, and those of them that are lore."""
    if not (chat.sends_card or explain):
        return [], []
    text = await scene.macros.expand(await scene.character.instructions())
    instructions = PromptPart(
        "instructions", text, "system", "opening", Priority.INSTRUCTIONS, why="It is always sent."
    )
    books = (agent for agent in scene.character.agents if with_lore and agent.gives_parts and not agent.looks_back)
    lore = [part for book in books for part in await _parts_of(scene, book, explain=explain)]
    parts = [instructions, *lore, *await _notes(scene)]
    return parts if chat.sends_card else [replace(part, place=None, why=SENT_BY_CLIENT) for part in parts], lore


async def _look_back(scene: Scene, chat: ChatInView, taken: int, *, explain: bool) -> list[PromptPart]:
    """Chooses what is in sight, and tells of the rest. Recall gives way first, and gets what the summary leaves."""
    agents = sorted((agent for agent in scene.character.agents if agent.looks_back), key=lambda agent: agent.recalls)
    shares, parts, given = await chat.choose(taken, [agent.looks_back for agent in agents]), list[PromptPart](), 0
    for agent, share in zip(agents, shares, strict=True):
        given += share or 0
        scene.sight = scene.sight._replace(room=None if share is None else max(0, given - size_of_parts(parts)))
        parts += await _parts_of(scene, agent, explain=explain)
    return parts


async def _persona(scene: Scene) -> list[PromptPart]:
    """Unless the author has given the description a place."""
    persona = scene.conversation.record.persona
    if not (persona and persona.description) or "{{persona}}" in (await scene.character.instructions()).lower():
        return []
    text = f"## The user plays {persona.name}\n{persona.description}"
    return [PromptPart("persona", text, "system", "after", Priority.NOTE, why="The conversation has a persona.")]


async def _state(scene: Scene, room: int | None) -> list[PromptPart]:
    """In a small window the agents shorten their blocks, which is better than losing them all."""
    budget = scene.conversation.caller.limits.preload_budget
    loaded = await preload(scene, budget if room is None else max(0, min(budget, room // 2)))
    if room is not None and (size := len(loaded.context.encode())) > room // 2 > 0:
        # A budget is in characters, and these take several bytes each.
        loaded = await preload(scene, room // 2 * len(loaded.context) // size)
    return [
        PromptPart("fixed context", loaded.fixed, "system", "opening", Priority.FIXED, why="Agents always give it."),
        PromptPart(
            "state", loaded.state, "system", "late", Priority.STATE, why="It is the agents' state at this turn."
        ),
    ]
