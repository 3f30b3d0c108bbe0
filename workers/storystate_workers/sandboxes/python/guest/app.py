"""Loads an agent's module and calls one of its hooks."""

import asyncio
import gc
import inspect
import json
import random
import sys
import time
import traceback
import types
from typing import Any

from . import bridge, exact_json, library, set_aside

library.embed()
time.sleep = bridge.sleep  # type: ignore[assignment]
asyncio.new_event_loop = asyncio.events.new_event_loop = bridge.EventLoop
sys.set_int_max_str_digits(0)
# The collector would otherwise visit, and so copy, every page of the snapshot.
gc.freeze()


class Context(dict[str, Any]):
    """Read as `context["user"]` or as `context.user`, and its `config` likewise."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"context has no {name!r}") from None


# What `studio.pyi` declares, so that annotations which import it also run.
declared = sys.modules["studio"] = types.ModuleType("studio")
vars(declared).update(Context=Context, Studio=types.SimpleNamespace, StudioError=bridge.StudioError)


class WitWorld:
    def run(self, invocation: str, store: str) -> str:
        sys.stdout = sys.stderr = printed = bridge.Printed()
        request = exact_json.decode(invocation)
        random.seed(int(request["seed"], 16))
        try:
            answer = _invoke(request, store)
        except BaseException as error:
            answer = json.dumps({"fault": _fault(error, request["path"])}) + "\n"
        printed.flush()
        if len(answer) > bridge.PIECE_LENGTH:
            bridge.call("longAnswer", len(answer))
        return answer


def _invoke(request: dict[str, Any], store_json: str) -> str:
    store = set_aside.fetching_on_use(exact_json.decode(store_json), request["standIns"])
    bridge.call("codeBegins")
    module = sys.modules["agent"] = types.ModuleType("agent")
    exec(compile(request["source"], request["path"], "exec", dont_inherit=True), vars(module))
    if request["hook"] is None:
        return json.dumps({"functions": [name for name, item in vars(module).items() if callable(item)]}) + "\n"

    hook = getattr(module, request["hook"])
    context = Context(request["context"], config=Context(request["context"].get("config", {})))
    arguments = [*request["arguments"], store, bridge.studio, context]
    # As in the other languages, a hook may leave out the last parameters.
    if inspect.isfunction(hook) and not hook.__code__.co_flags & inspect.CO_VARARGS:
        del arguments[hook.__code__.co_argcount :]
    value = hook(*arguments)
    if inspect.isawaitable(value):
        value = bridge.EventLoop().run_until_complete(value)
    if bridge.unawaited:
        raise bridge.unawaited[0]
    if isinstance(value, str):
        value = _printable(value)
    result = exact_json.encode(value, "the result")
    bridge.call("codeEnds")
    return f'{{"value":{result}}}\n{exact_json.encode(set_aside.with_stand_ins(store), "store")}'


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _fault(error: BaseException, path: str) -> dict[str, object]:
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)][::-1]
    if isinstance(error, bridge.StudioError):
        places += error.caller
    line = next((line for file, line in places if file == path), None)
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, SyntaxError) and error.filename == path:
        line, message = error.lineno, f"{type(error).__name__}: {error.msg}"
    elif isinstance(error, exact_json.NotJson):
        message = str(error)
    return {"line": line, "message": _printable(message), "outOfMemory": isinstance(error, MemoryError)}
