import inspect
import math
import os
import random
import socket
from pathlib import Path

calls = 0


class Actions:
    def __init__(self, args, store, studio, context):
        self.args, self.store, self.studio, self.given = args, store, studio, context

    def nothing(self):
        pass

    def echo(self):
        return self.args["value"]

    def put(self):
        self.store[self.args["key"]] = self.args["value"]

    def shift(self):
        del self.store["list"][0]

    def context(self):
        return self.given

    def random(self):
        return random.random()

    def leave(self):
        global calls
        calls += 1
        found = [calls, globals().get("left", "nothing"), getattr(math, "left", "nothing")]
        globals()["left"] = math.left = self.args["value"]
        return found

    def speak(self):
        print("printed", 1)
        self.studio.log("logged")
        self.studio.toast("toasted")

    async def read(self):
        try:
            return await self.studio.context.readFile(self.args["path"])
        except Exception as error:
            return f"caught {error}"

    def forget(self):
        self.studio.context.readFile(".missing")  # forgets

    def ask(self):
        return self.studio.callModel(self.args["prompt"], self.args["messages"], self.args.get("tokens"))

    def throw(self):
        raise ValueError("the well is dry")  # throws

    def unsaveable(self):
        self.store["bag"] = {"items": [{"use": print}]}

    def cycle(self):
        self.store["bag"] = {"owner": self.store}

    def nan(self):
        self.store["bag"] = {"weight": math.nan}

    def spin(self):
        while True:
            pass

    def grow(self):
        kept = []
        while True:
            kept.append(bytearray(1_000_000))

    def recurse(self):
        return 1 + self.recurse()

    def huge(self):
        return "x" * self.args["size"]

    def hoard(self):
        self.store["hoard"] = self.huge()

    def flood(self):
        while True:
            self.studio.log("again")

    def pester(self):
        while True:
            self.studio.toast("again")

    def reach(self):
        results = []
        for attempt in (
            Path(self.args["path"]).read_text,
            lambda: os.environ[self.args["variable"]],
            lambda: socket.socket().connect(("127.0.0.1", self.args["port"])) or "connected",
        ):
            try:
                results.append(attempt())
            except Exception:
                results.append("nothing")
        return results


async def on_tool_call(tool, args, store, studio, context):
    if args.get("dirty"):
        store["dirty"] = True
    result = getattr(Actions(args, store, studio, context), args["action"])()
    return await result if inspect.isawaitable(result) else result


def note(text, store, studio, context):
    store["note"] = text
    studio.toast(f"noted {text}")
    return None if text else "Usage: note TEXT"
