"""Chance that is the same in every run of a scenario. Only a lone worker can give it, and players could foresee it."""

import os
from collections import Counter
from functools import cache
from hashlib import blake2b

from storystate.settings import FromEnvironment


class ChanceSettings(FromEnvironment, frozen=True, kw_only=True):
    seeded_chance: bool = False


_jobs = Counter[tuple[str, str]]()


def seed_of(conversation_id: str) -> str | None:
    """What follows the last dot of the id, if chance is seeded at all."""
    return conversation_id.rpartition(".")[2] if _is_seeded() else None


def secret_for_job(subject: str, operation: str) -> bytes:
    """Jobs are counted by their operation, so that a look at the state leaves later dice alone."""
    if (seed := seed_of(subject)) is None:
        return os.urandom(32)
    _jobs[subject, operation] += 1
    return blake2b(f"{seed} {operation} {_jobs[subject, operation]}".encode(), digest_size=32).digest()


@cache
def _is_seeded() -> bool:
    return ChanceSettings.load().seeded_chance
