import json

from tests.harness.clients import ok
from tests.harness.processes import wait_until

AFTER = {"tracking": "after"}


def call(tool, /, **arguments):
    return {"name": tool, "arguments": arguments}


def damage(amount):
    return call("delta_stat", name="HP", delta=-amount)


def findings(*calls):
    return json.dumps({"summary": "Something happened.", "calls": calls})


def status(chat, turn):
    return next(each["tracking"] for each in chat.all("/turns", "turns") if each["id"] == turn)


def ended(chat, turn):
    wait_until(lambda: status(chat, turn) != "pending")
    return status(chat, turn)


def offered(request):
    calls = request["response_format"]["json_schema"]["schema"]["properties"]["calls"]["items"]["anyOf"]
    return {each["properties"]["name"]["const"]: each["properties"]["arguments"] for each in calls}


def faults(chat):
    return " ".join(entry["result"] for entry in ok(chat.get("/log"))["entries"] if not entry["ok"])
