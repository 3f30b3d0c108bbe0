"""Plays a book through the rules alone, without Redis or a sandbox."""

import asyncio
from random import Random

import msgspec

from storystate.contracts.limits import Limits
from storystate.contracts.prompts import Spoken
from storystate_workers.agents.lorebook.activation import Activation
from storystate_workers.agents.lorebook.book import parse_book
from storystate_workers.agents.lorebook.entries import Options
from storystate_workers.agents.lorebook.placing import placed
from storystate_workers.agents.lorebook.rules import Situation
from storystate_workers.agents.lorebook.scanning import Scanner
from storystate_workers.agents.lorebook.timers import advanced, started
from storystate_workers.engine.macros import Macros
from storystate_workers.sandboxes.patterns.engine import PatternEngine
from storystate_workers.sandboxes.patterns.messages import Try


def entry(content, *keys, **fields):
    return {"content": content, "key": list(keys), **fields}


def world(*entries):
    return {"entries": {str(uid): each | {"uid": uid} for uid, each in enumerate(entries)}}


def compiled(document):
    return parse_book(".lore.json", msgspec.json.encode(document), Limits())


class Story:
    """The user and the character speak in turn, and the user last."""

    def __init__(self, *entries, document=None, user="Tam", greeting=0, **options):
        self.book = compiled(document or world(*entries))
        self.options = msgspec.convert(self.book.options | options, Options)
        self.user, self.greeting = user, greeting
        self.timers, self.messages, self.chance = {}, [], Random(1)
        self.sandbox_calls = 0

    def parts(self, *messages):
        """For a chat of just these messages."""
        self.messages = list(messages)
        return asyncio.run(self._parts())

    def texts(self, *messages):
        return [part.text for part in self.parts(*messages)]

    def turns(self, *said):
        """The texts for each of these messages, between which the character answers."""
        return [self.texts(*self.messages, *["Hm."] * bool(self.messages), text) for text in said]

    def why_not(self, number):
        return self._activation.why_not(self.book.entries[number])

    async def _parts(self):
        now = len(self.messages)
        spoken = [Spoken("user" if (now - n) % 2 else "assistant", None, text) for n, text in enumerate(self.messages)]
        macros = Macros(character="Wren", user=self.user, persona="", seed="", chance=self.chance, from_state=None)
        situation = Situation(self.options, now, now // 2, self.greeting, advanced(self.timers, self.book.timed, now))
        scanner = Scanner(self.book, self.options, macros, self._match)
        await scanner.scan_messages(spoken)
        self._activation = Activation(self.book, situation, scanner, macros, self.chance)
        active = await self._activation.run()
        self.timers = started(situation.timers, (each.entry for each in active), now)
        return placed("lore", active, situation)

    async def _match(self, trials, lines):
        self.sandbox_calls += 1
        return PatternEngine().handle(msgspec.msgpack.encode(Try(trials, lines)), None).items
