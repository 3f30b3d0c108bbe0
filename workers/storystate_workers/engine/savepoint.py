from typing import Self

from storystate.contracts.calls import Toast
from storystate.storage.cells import Cells
from storystate.storage.conversation import Conversation


class Savepoint:
    """Takes back the writes, toasts and move of the head made inside it if an exception leaves."""

    def __init__(self, conversation: Conversation, all_cells: list[Cells], toasts: list[Toast]) -> None:
        self._record, self._head = conversation.record, conversation.record.head
        self._toasts, self._toast_count = toasts, len(toasts)
        self._writes = [(cells, cells.writes) for cells in all_cells]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is not None:
            self.roll_back()

    @property
    def has_writes(self) -> bool:
        return any(cells.writes > count for cells, count in self._writes)

    def roll_back(self) -> None:
        for cells, count in self._writes:
            cells.roll_back(count)
        del self._toasts[self._toast_count :]
        self._record.head = self._head
