"""Keeps the released import paths and names working, wherever their code lives today.

| Row | Meaning |
|---|---|
| `"old.module": "new.module"` | The old path gives the same module object. A package's modules each have a row. |
| `"old.module:name": "new.module:name"` | One name. The old module may be gone, have moved or still exist. |
| `"module:Class.old": "new"` | A renamed member. With `"module:name"` on the right, that object becomes the member. |
| `"old.module:Class.method(old)": "new"` | A renamed parameter, of a function, method or constructor alike |

A row takes effect when the module on its left is imported. So a member's row names today's module, to reach objects
however a program came by them. A parameter's row names the old path, because it wraps the function, and the product
never imports an old path.

`tests/released/test_python_names.py` says which rows are missing.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import reduce, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from importlib.abc import Loader
else:
    # Every sandbox's parent imports this module, and importlib.abc would bring in dozens more for it to fork.
    Loader = object

ALIASES: dict[str, str] = {}


def resolve(target: str) -> Any:
    """The object that `module` or `module:name` stands for."""
    module, _, name = target.partition(":")
    return reduce(getattr, name.split(".") if name else (), import_module(module))


class AliasFinder:
    """An import hook. It leaves every module that the table does not name to Python's own finders."""

    def __init__(self, aliases: Mapping[str, str]) -> None:
        self._moves: dict[str, str] = {}
        self._rows: dict[str, dict[str, str]] = defaultdict(dict)
        for old, new in aliases.items():
            module, _, name = old.partition(":")
            if name:
                self._rows[module][name] = new
            else:
                self._moves[old] = new
                # A module is also an attribute of its package.
                package, _, name = old.rpartition(".")
                self._rows[package][name] = old

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name in self._moves:
            return ModuleSpec(name, _Loader(lambda _: self._stand_in(name)))
        if name not in self._rows:
            return None
        spec = PathFinder.find_spec(name, path)
        # A folder that only its __pycache__ kept from being deleted is found too, but has no loader.
        if spec is None or spec.loader is None:
            return ModuleSpec(name, _Loader(lambda empty: self.apply(name, empty)), is_package=True)
        own = spec.loader

        def execute(module: ModuleType) -> None:
            module.__loader__ = spec.loader = own
            own.exec_module(module)
            self.apply(name, module)

        spec.loader = _Loader(execute, own)
        return spec

    def apply(self, path: str, module: ModuleType) -> None:
        """Carry out the rows of `path` on the module that serves it."""
        # Parameters come last, since their rows may go through old names.
        for old, new in sorted(self._rows.get(path, {}).items(), key=lambda row: "(" in row[0]):
            name, _, parameter = old.removesuffix(")").partition("(")
            *owners, name = name.split(".")
            owner = reduce(getattr, owners, module)
            if parameter:
                _accept_keyword(owner, name, parameter, new)
            elif owners:
                setattr(owner, name, OldMember(new))
            else:
                vars(module).setdefault("__getattr__", _OldNames(module)).targets[name] = new

    def _stand_in(self, old: str) -> None:
        # An import gives whatever is in sys.modules once its loader has run.
        sys.modules[old] = module = import_module(self._moves[old])
        self.apply(old, module)


class _Loader(Loader):
    def __init__(self, execute: Callable[[ModuleType], None], own: object = None) -> None:
        self._execute = execute
        self._own = own

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        self._execute(module)

    def __getattr__(self, name: str) -> Any:
        """`python -m` asks the file's own loader for its code."""
        return getattr(self._own, name)


class _OldNames:
    """A module's `__getattr__`. A target is imported only when it is asked for, so it may be in either package."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module
        self.targets: dict[str, str] = {}

    def __call__(self, name: str) -> Any:
        if name in self.targets:
            return resolve(self.targets[name])
        if name == "__all__":
            names = [old for old, new in self.targets.items() if ":" in new]
            return [*(own for own in vars(self._module) if not own.startswith("_")), *names]
        raise AttributeError(f"module {self._module.__name__!r} has no attribute {name!r}")


class OldMember:
    """Stands in a class for a member of another name, or for an adapter from another module."""

    def __init__(self, new: str) -> None:
        self.new = new

    def __get__(self, instance: object, owner: type) -> Any:
        if ":" not in self.new:
            return getattr(owner if instance is None else instance, self.new)
        adapter = resolve(self.new)
        return adapter.__get__(instance, owner) if hasattr(adapter, "__get__") else adapter

    def __set__(self, instance: object, value: object) -> None:
        if ":" in self.new:
            resolve(self.new).__set__(instance, value)
        else:
            setattr(instance, self.new, value)


def _accept_keyword(owner: Any, name: str, old: str, new: str) -> None:
    if isinstance(member := vars(owner).get(name), OldMember):
        name = member.new
    if isinstance(found := getattr(owner, name), type):
        owner, name = found, "__new__" if issubclass(found, tuple) else "__init__"
    found = vars(owner).get(name) or getattr(owner, name)
    function = getattr(found, "__func__", found)
    if not isinstance(function, FunctionType):
        raise TypeError(f"{owner.__name__}.{name} is not written in Python, so its old name needs an adapter.")

    @wraps(function)
    def accepting(*arguments: Any, **keywords: Any) -> Any:
        if old in keywords:
            keywords[new] = keywords.pop(old)
        return function(*arguments, **keywords)

    setattr(owner, name, accepting if found is function else type(found)(accepting))


_finder = AliasFinder(ALIASES)


def install(package: str) -> None:
    """Called by each top-level package, which is already being imported and so never reaches the hook."""
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    _finder.apply(package, sys.modules[package])
