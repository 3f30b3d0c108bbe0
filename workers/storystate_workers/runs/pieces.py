"""Long texts leave a run's sandbox in pieces, because sending one whole takes several times its size there."""

from collections import defaultdict

import msgspec
from msgspec import Raw

from storystate_workers.runs.calls import RunFailed, parse


class Pieces:
    """The beginnings of the next call's text arguments, by position from 1. The call itself has their ends."""

    def __init__(self) -> None:
        self._beginnings: defaultdict[int, list[str]] = defaultdict(list)

    def __bool__(self) -> bool:
        return bool(self._beginnings)

    def add(self, position: int, text: str) -> None:
        self._beginnings[position].append(text)

    def complete(self, arguments: bytes) -> bytes:
        if not self:
            return arguments
        values: list[Raw | str] = list(parse(arguments, list[Raw]))
        for position, beginning in self._beginnings.items():
            if not (1 <= position <= len(values) and isinstance(end := values[position - 1], Raw)):
                raise RunFailed("The run sent a piece of an argument that its call does not have.")
            values[position - 1] = "".join([*beginning, parse(bytes(end), str)])
        self._beginnings.clear()
        return msgspec.json.encode(values)
