"""A store's large members stay outside the guest until its code reads them.

Turning JSON into a language's values and back is most of what a call with a large store costs. So the guest gets a
stand-in for each large member. It fetches the member on first use, and writes the stand-ins that are left as they are.
"""

import os
from contextlib import suppress

import msgspec
from msgspec import Raw

from storystate_workers.sandboxes import wire

LARGE_BYTES = 16 * 1024

_MEMBERS = msgspec.json.Decoder(dict[str, Raw])


class SetAside:
    def __init__(self) -> None:
        # By the member's key.
        self.stand_ins: dict[str, str] = {}
        self._members: dict[str, memoryview] = {}

    def take_from(self, store: bytes) -> bytes:
        """The store with stand-ins, which are strings that it cannot already hold."""
        members: dict[str, Raw] = {}
        with suppress(msgspec.DecodeError, RecursionError):
            members = _MEMBERS.decode(store)
        for key, member in members.items():
            # Only its container can remember how a number was spelled.
            if len(member) >= LARGE_BYTES and memoryview(member)[0] in b'[{"':
                self.stand_ins[key] = stand_in = os.urandom(16).hex()
                self._members[stand_in] = memoryview(member)
        return bytes(wire.encoded(wire.JSON, members | self.stand_ins)) if self.stand_ins else store

    def member(self, stand_in: str) -> memoryview:
        return self._members[stand_in]

    def put_back(self, store: bytes) -> bytes:
        """Each member where its stand-in is. There may be hundreds, so the store is not copied for each."""
        places = ((store.find(f'"{stand_in}"'.encode()), stand_in) for stand_in in self._members)
        pieces, done = list[memoryview](), 0
        for place, stand_in in sorted(found for found in places if found[0] >= 0):
            pieces += memoryview(store)[done:place], self._members[stand_in]
            done = place + len(f'"{stand_in}"')
        return b"".join([*pieces, memoryview(store)[done:]]) if pieces else store
