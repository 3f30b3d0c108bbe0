"""Puts a backlog in an order in which tenants take turns."""

from collections import OrderedDict, deque
from typing import Generic, TypeVar

T = TypeVar("T")

# A backlog is read only so far, which takes some 50 MB. What lies behind waits until it is nearer the front.
MOST_ITEMS = 200_000


class RoundRobin(Generic[T]):
    """Each tenant's items keep their order."""

    def __init__(self) -> None:
        self._lines = OrderedDict[str | None, deque[T]]()
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, tenant: str | None, item: T) -> None:
        self._lines.setdefault(tenant, deque()).append(item)
        self._count += 1

    def take(self, most: int) -> list[T]:
        taken: list[T] = []
        while self._lines and len(taken) < most:
            tenant, line = self._lines.popitem(last=False)
            taken.append(line.popleft())
            if line:
                self._lines[tenant] = line
        self._count -= len(taken)
        return taken
