"""The placeholders in instructions, notes, greetings and lore."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from random import Random

_NAME = re.compile(r"\{\{(char|user)\}\}", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Macros:
    """Expands the texts of one request."""

    character: str
    user: str
    persona: str
    # The same for a whole conversation, and for its forks.
    seed: str
    chance: Random
    # The value of a macro that reads the state, by its name and argument. None if no agent offers it.
    from_state: Callable[[str, str], Awaitable[str | None]]

    async def expand(self, text: str) -> str:
        return _NAME.sub(lambda found: self.character if found[1].lower() == "char" else self.user, text)
