"""The packages' public names as text, and what today's code lacks of such a text.

A line is a module, then its names. `.name` is a member of the class before it, a parameter that ends in `=` is
optional, and `async` follows the parameters of a coroutine function.
"""

import ast
import inspect
import logging
import pkgutil
import textwrap
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TypeVar

PACKAGES = ("storystate", "storystate_workers")
# They run inside the Python sandbox, and nowhere else.
GUESTS = ("storystate_workers.sandboxes.python.guest.", "storystate_workers.sandboxes.python.rehearsal")
Parameter = inspect.Parameter


def all_modules():
    for package in PACKAGES:
        yield package
        found = pkgutil.walk_packages(import_module(package).__path__, f"{package}.")
        yield from (module.name for module in found if not module.name.startswith(GUESTS))


def describe(path):
    module, words = import_module(path), [path]
    for name in _public(_defined_in(ast.parse(Path(module.__file__).read_text()).body)):
        found = getattr(module, name)
        if isinstance(found, TypeVar | logging.Logger):
            continue
        words.append(name + _call_of(found))
        if inspect.isclass(found) and found.__module__ == path:
            words += [f".{each}{_call_of(_member(found, each))}" for each in _public(_own_members(found))]
    return " ".join(words)


def _public(names):
    return [name for name in dict.fromkeys(names) if not name.startswith("_")]


def _defined_in(statements):
    for statement in statements:
        match statement:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                yield name
            case ast.Assign() | ast.AnnAssign():
                for target in getattr(statement, "targets", None) or [statement.target]:
                    yield from (node.id for node in ast.walk(target) if _is_stored(node, ast.Name))


def _is_stored(node, kind):
    return isinstance(node, kind) and isinstance(node.ctx, ast.Store)


@cache
def _own_members(cls):
    """From the source, since what `__init__` sets cannot be seen on the class."""
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    except (OSError, TypeError):
        return []
    stored = (node for node in ast.walk(definition) if _is_stored(node, ast.Attribute))
    return [*_defined_in(definition.body), *(node.attr for node in stored if ast.unparse(node.value) == "self")]


def _member(cls, name):
    """A method as an instance has it, which is without `self`."""
    found = getattr(cls, name, None)
    is_method = inspect.isfunction(found) and not isinstance(inspect.getattr_static(cls, name), staticmethod)
    return found.__get__(object()) if is_method else found


def _signature(found):
    if inspect.isclass(found) or inspect.isroutine(inspect.unwrap(found)):
        with suppress(ValueError, TypeError):
            return inspect.signature(found)
    return None


def _is_async(found):
    return inspect.iscoroutinefunction(inspect.unwrap(found))


def _call_of(found):
    if not (getattr(found, "__module__", None) or "").startswith(PACKAGES) or not (signature := _signature(found)):
        return ""
    bare = [
        each.replace(annotation=Parameter.empty, default=each.empty if each.default is each.empty else ...)
        for each in signature.parameters.values()
    ]
    return str(inspect.Signature(bare)).replace("Ellipsis", "").replace(" ", "") + ("async" if _is_async(found) else "")


def breaks(line, aliases):
    """Each way in which a program that was written against the line would fail today."""
    path, *words = line.split()
    try:
        module = import_module(path)
    except ImportError as error:
        yield f"{path}: {error}"
        return
    package = path.rpartition(".")[0]
    if package and import_module(package).__name__ != package and module.__name__ == path and module.__spec__.origin:
        yield f"{path} is loaded a second time, through its package's old path"
    for word in words:
        name, _, call = word.partition("(")
        if not name.startswith("."):
            owner, place = getattr(module, name, None), f"{path}:{name}"
            where, found, exists = place, owner, hasattr(module, name)
        elif owner is None:
            continue
        else:
            where, found, exists = place + name, _member(owner, name[1:]), _has_member(owner, name[1:])
        if not exists:
            yield f"{where} is gone"
        elif call and (fault := _call_fault(found, call, lambda old, where=where: aliases.get(f"{where}({old})", old))):
            yield f"{where} {fault}"


def _has_member(cls, name):
    # An alias is only as good as the member that it stands for.
    name = getattr(inspect.getattr_static(cls, name, None), "new", name) if not hasattr(cls, name) else name
    return hasattr(cls, name) or any(name in _own_members(base) for base in getattr(cls, "__mro__", ()))


def _call_fault(found, call, renamed):
    listed, _, kind = call.partition(")")
    if not callable(found) or not (signature := _signature(found)):
        return "can no longer be called"
    if _is_async(found) != (kind == "async"):
        return "was a coroutine function" if kind else "has become a coroutine function"
    parameters = [each for each in listed.split(",") if each]
    stars = [each for each in parameters if each.startswith("*") and each != "*"]
    kinds = {each.kind for each in signature.parameters.values()}
    if any((Parameter.VAR_KEYWORD if "**" in each else Parameter.VAR_POSITIONAL) not in kinds for each in stars):
        return f"no longer takes {stars}"
    for arguments, keywords in _calls(parameters):
        try:
            bound = signature.bind(*arguments, **{renamed(name): name for name in keywords})
        except TypeError as error:
            return f"cannot be called as ({listed}): {error}"
        if any(bound.arguments.get(renamed(name), name) != name for name in arguments if name):
            return f"no longer has the order ({listed})"
    return None


def _calls(parameters):
    """With the fewest arguments and with all, by position and by name. Each argument's value is its name."""
    for given in ([each for each in parameters if not each.endswith("=")], parameters):
        names = [each.removesuffix("=") for each in given]
        unnamed = names.index("/") if "/" in names else 0
        names = [name for name in names if name != "/"]
        positional = next((place for place, name in enumerate(names) if name.startswith("*")), len(names))
        for split in (unnamed, positional):
            yield [None] * unnamed + names[unnamed:split], [name for name in names[split:] if not name.startswith("*")]
