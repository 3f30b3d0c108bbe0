"""Who writes a reply in a group chat, and how the chat looks from there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import msgspec

from storystate.cards import display_name
from storystate.contracts.chat import Briefing, HistoryEnd
from storystate.contracts.prompts import Priority, PromptPart, Spoken
from storystate.errors import Conflict, Invalid
from storystate.storage.state.messages import Messages
from storystate.storage.state.turns import is_reply
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.agents.lorebook import Lorebook
from storystate_workers.engine.character import Character
from storystate_workers.engine.scene import Scene
from storystate_workers.engine.store import Store
from storystate_workers.work import load_character

# In the state: the last turn whose reply had a speaker, and that speaker's id.
SPEAKER = ("/chat", "speaker")
# In the state: begins the collections of the members' lorebooks, which are no store of the conversation's character.
CAST = "/cast/"


class MemberScene(Scene):
    """A member's card in the conversation's scene. Its macros read that scene's state."""

    def __init__(self, host: Scene, member: Character) -> None:
        super().__init__(host.services, host.conversation, member, None, host.memory)
        self.unrecorded, self._log = host.unrecorded, host._log
        self.macros = replace(host.macros, character=display_name(member.config.document, member.files.id))

    async def store_of(self, agent_id: str) -> Store:
        conversation, name = self.conversation, f"{CAST}{self.character.files.id}/{agent_id}"
        return self.character.store_type(agent_id)(conversation.state, name, conversation.caller.limits)


@dataclass
class Speaker:
    # The conversation's scene, and the one that has the speaker's card.
    host: Scene
    scene: Scene
    # For the reply. A reply without one is the conversation's own character's.
    name: str | None

    def notes(self) -> list[PromptPart]:
        if not self.host.conversation.record.cast:
            return []
        name, user = self.scene.macros.character, self.scene.macros.user
        text = (
            f"This is a group chat with {user} and several characters. What follows a name and a colon is that one's. "
            f"Write the next reply only as {name}, without the name in front."
        )
        return [PromptPart("speaker", text, "system", "late", Priority.NOTE, why="The conversation has a cast.")]

    def sees(self, briefing: Briefing, history: HistoryEnd) -> list[Spoken]:
        """The recorded messages. Only the speaker's own are the assistant's, or the model would write for everyone."""
        seen = self._labelled(briefing.earlier) if self.host.conversation.record.cast else briefing.earlier
        is_asked = not all(map(is_reply, history.marks)) or (seen and seen[-1].role == "user")
        if self.name is None or is_asked or briefing.news.dropped or not briefing.is_stored:
            return seen
        # A prompt that ends with the assistant's words asks for more of them, and not for a new reply.
        return [*seen, Spoken("user", None, f"[{self.name} speaks next.]")]

    def _labelled(self, messages: Sequence[Spoken]) -> list[Spoken]:
        """Neighbours with one role are joined, since many chat templates need the roles to alternate."""
        runs = groupby(map(self._label, messages), lambda each: each.role)
        return [Spoken(role, None, "\n\n".join(each.content for each in run)) for role, run in runs]

    def _label(self, message: Spoken) -> Spoken:
        name = message.name or (self.host.macros.user if message.role == "user" else self.host.macros.character)
        if message.role == "user" or (message.role == "assistant" and name != self.scene.macros.character):
            return Spoken("user", None, f"{name}: {message.content}")
        return message


async def choose(host: Scene, briefing: Briefing, history: HistoryEnd, named: str | None) -> Speaker:
    """Whoever is `named`. Without that, a reply that goes on stays its speaker's."""
    conversation, record = host.conversation, host.conversation.record
    if named is None and record.cast and (history.brings_results or (briefing.is_stored and briefing.news.dropped)):
        named = await _last_speaker(host)
    if named is None:
        return Speaker(host, host, None)
    conversation.caller.check_character(named)
    scene = host if named == record.character else MemberScene(host, await _member(host, named))
    await conversation.state.put(*SPEAKER, msgspec.json.encode([briefing.place.turn, named]))
    return Speaker(host, scene, scene.macros.character)


async def _last_speaker(host: Scene) -> str | None:
    stored, (last, _) = await host.conversation.state.get(*SPEAKER), await Messages(host.conversation).last(1)
    if not (stored and last):
        return None
    turn, speaker = msgspec.json.decode(stored, type=tuple[str, str])
    return speaker if last[0].turn == turn else None


async def _member(host: Scene, member: str) -> Character:
    """With no agents but its lorebooks."""
    record, caller = host.conversation.record, host.conversation.caller
    if member not in record.cast:
        right = ", ".join(map(repr, filter(caller.may_use, (record.character, *record.cast))))
        raise Invalid(f"The speaker is {member!r}, but must be one of: {right}. PATCH the `cast` to add it.")
    saved, pin = (await CharacterFiles.open_or_begin(host.services.database, caller, member)).saved, record.cast[member]
    if saved is None or (pin and pin.manifest not in saved.published.blobs):
        raise Conflict(f"The cast's {member!r} was deleted. Choose another speaker, or PATCH the `cast`.")
    pin = pin or (saved.latest if caller.by_token else None)
    character = await load_character(host.services, caller, member, pin.version if pin else saved.version)
    # Read before the copy is made, so that the cached character keeps them.
    await character.instructions()
    return replace(character, agents=[agent for agent in character.agents if isinstance(agent, Lorebook)])
