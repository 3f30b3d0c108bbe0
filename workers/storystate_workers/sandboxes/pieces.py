"""Long texts leave a sandbox in pieces, because sending one whole takes several times its size there."""

from collections import defaultdict

import msgspec
from msgspec import Raw

from storystate_workers.sandboxes.limits import HostError

PIECE = "piece"
# Sent by a hook whose call failed between its first piece and the call itself.
DROP_PIECES = "dropPieces"


class Pieces:
    """The beginnings of the next call's text arguments, by position from 1. The call itself has their ends."""

    def __init__(self) -> None:
        self._beginnings: defaultdict[int, list[str]] = defaultdict(list)
        self.characters = 0

    def __bool__(self) -> bool:
        return bool(self._beginnings)

    def add(self, position: int, text: str) -> None:
        self._beginnings[position].append(text)
        self.characters += len(text)

    def drop(self) -> None:
        self._beginnings.clear()
        self.characters = 0

    def complete(self, arguments: bytes) -> bytes:
        if not self:
            return arguments
        try:
            ends = dict(enumerate(msgspec.json.decode(arguments, type=list[Raw]), 1))
            texts = {
                position: "".join([*beginning, msgspec.json.decode(ends[position], type=str)])
                for position, beginning in self._beginnings.items()
            }
        except (KeyError, ValueError, msgspec.DecodeError, RecursionError):
            raise HostError("a piece was sent of an argument that the call does not have") from None
        finally:
            self.drop()
        return msgspec.json.encode([texts.get(position, end) for position, end in ends.items()])
