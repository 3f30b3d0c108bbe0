"""A store that fetches each member which the host has set aside when that is first used."""

from collections.abc import Iterator
from typing import Any

from . import bridge

_stand_ins: dict[str, str] = {}


def _fetch(store: dict[str, Any], key: Any) -> None:
    if isinstance(key, str) and key in _stand_ins and dict.get(store, key) is _stand_ins[key]:
        store[key] = bridge.fetch_member(_stand_ins[key])


def _needing_one(method: Any) -> Any:
    def fetching(store: dict[str, Any], *arguments: Any) -> Any:
        for key in arguments[:1]:
            _fetch(store, key)
        return method(store, *arguments)

    return fetching


def _needing_all(method: Any) -> Any:
    def fetching(store: dict[str, Any], *arguments: Any) -> Any:
        for key in _stand_ins:
            _fetch(store, key)
        return method(store, *arguments)

    return fetching


class _Store(dict[str, Any]):
    __slots__ = ()

    __getitem__, get, pop, setdefault = map(_needing_one, (dict.__getitem__, dict.get, dict.pop, dict.setdefault))
    items, values, copy, popitem = map(_needing_all, (dict.items, dict.values, dict.copy, dict.popitem))
    __eq__, __ne__, __repr__ = map(_needing_all, (dict.__eq__, dict.__ne__, dict.__repr__))

    def __iter__(self) -> Iterator[str]:
        """Without one of its own, `dict(store)`, `|` and `**` would copy the stand-ins."""
        return super().__iter__()

    def __reduce_ex__(self, _: Any) -> tuple[Any, ...]:
        return dict, (dict(self),)


# For error messages.
_Store.__name__ = "dict"


def fetching_on_use(store: dict[str, Any], stand_ins: dict[str, str]) -> dict[str, Any]:
    _stand_ins.update(stand_ins)
    return _Store(store | stand_ins) if stand_ins else store


def with_stand_ins(store: dict[str, Any]) -> dict[str, Any]:
    return dict(dict.items(store)) if _stand_ins else store
