import json

from tests.harness.clients import Operator, ok
from tests.harness.processes import frozen, wait_until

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


def past_its_first_job(deployment, author, threads, request):
    """Gives the request's future, once a worker has either done it or told it to wait for a pass."""

    def jobs():
        return Operator(deployment.url).usage_of(author)["queued_jobs"]

    with frozen(deployment):
        future = threads.submit(request)
        wait_until(jobs, "the request's job")
    wait_until(lambda: not jobs(), "that job to end")
    return future
