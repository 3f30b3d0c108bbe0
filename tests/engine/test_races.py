"""A job that loses the race for a user's shared store runs again, and repeats nothing that cannot be taken back."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from storystate.storage.state.shared_state import RESERVATION_MS
from tests.chat.frontend import ask
from tests.custom.sources import agent_file
from tests.harness.clients import RANDOM, STATS, Operator, ok, tool_call
from tests.harness.processes import PATIENCE, Deployment, wait_until
from tests.harness.provider import USAGE, After, Refuse, calling
from tests.harness.runs import Run

pytestmark = pytest.mark.long

PAST_A_RESERVATION = 1.5 * RESERVATION_MS / 1000
SHARED_STATS = {"id": STATS, "scope": "user"}
REFEREE = {
    "id": "char.referee",
    "implementation": "studio.sub-agent",
    "prompt": "Judge.",
    "tools": ["delta_stat", "roll_dice"],
}
TALLY = {"id": "t.tally", "scope": "user"}
TALLY_FILE = agent_file(
    "python",
    "t.tally",
    "@tool count\n@command @bump bump\n@command @consult consult\n@command @dawdle dawdle\n@api studio.model",
    """import time

def bump(text, store):
    store["count"] = store.get("count", 0) + 1

def on_tool_call(_, args, store):
    bump("", store)
    return f"The count is {store['count']}."

async def consult(text, store, studio):
    bump(text, store)
    store["said"] = [await studio.callModel(f"The count is {store['count']}.") for _ in range(2)]

def dawdle(text, store):
    bump(text, store)
    time.sleep(float(text))
""",
)
DRAW_AND_ASK = {
    "javascript": """export async function onToolCall(_, args, store, studio) {
  store.drawn = Math.floor(Math.random() * 1e9);
  return [store.drawn, Number(await studio.callModel(String(store.drawn)))];
}""",
    "python": """import random
async def on_tool_call(_, args, store, studio):
    store["drawn"] = random.randrange(10**9)
    return [store["drawn"], int(await studio.callModel(str(store["drawn"])))]""",
    "lua": """function on_tool_call(_, args, store, studio)
  store.drawn = math.random(1000000000)
  return {store.drawn, tonumber(studio.callModel(tostring(store.drawn), {}):await())}
end""",
}


@pytest.fixture(scope="module")
def two_workers(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("two-workers"), workers=2) as running:
        yield running


@pytest.fixture
def operator(request):
    return Operator(request.getfixturevalue(getattr(request, "param", "deployment")).url)


with_one_worker_and_two = pytest.mark.parametrize("operator", ["deployment", "two_workers"], indirect=True)


class Rival:
    """Another conversation of the same user, which repeats a command without a pause."""

    def __init__(self, chat, command):
        self.chat, self.command, self.writes = chat, command, 0

    def __enter__(self):
        self._stop, self._threads = threading.Event(), ThreadPoolExecutor(1)
        self._writing = self._threads.submit(self._write)
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._threads.shutdown()
        self._writing.result()

    def _write(self):
        while not self._stop.is_set():
            self.chat.command(self.command)
            self.writes += 1

    def overtake(self):
        goal = self.writes + 2
        wait_until(lambda: self.writes >= goal, "the rival's writes")

    def ahead_of(self, model):
        """A model that answers only once the rival has written, so that whoever asks it loses the race."""
        return lambda sent: self.overtake() or model(sent)


@contextmanager
def racing(author, *agents, files=None, command="stats delta gold 1"):
    chat, other = conversations(author, 2, *agents, files=files)
    with Rival(other, command) as rival:
        rival.overtake()
        yield chat, rival


def conversations(author, count, *agents, files=None):
    character = author.character(SHARED_STATS, *agents, files=files)
    return [author.conversation(character, user="mara") for _ in range(count)]


def spending(sent):
    """As the character it calls the referee, and as the referee it spends 5 gold. Each takes two rounds."""
    if sent["messages"][-1]["role"] == "tool":
        return "Paid."
    is_referee = sent["messages"][0]["content"] == "Judge."
    return calling(tool_call("delta_stat", name="gold", delta=-5) if is_referee else tool_call("referee", input="Pay."))


def run_to_its_end(chat, source, tools=("referee",)):
    run = Run(chat, source, tools=tools)
    wait_until(lambda: run.refresh().status != "running", "the run")
    return run.result


WAYS = {
    "tool call": (lambda chat: chat.call("referee", input="Pay."), 2),
    "run": (lambda chat: run_to_its_end(chat, 'var.said = tools.call("referee", {input = "Pay."})')["said"], 2),
    "chat": (lambda chat: ask(chat, "A room, please.").text, 4),
}


@with_one_worker_and_two
@pytest.mark.parametrize("way", WAYS)
def test_each_round_of_a_sub_agent_is_asked_once_and_no_update_is_lost(author, provider, way):
    use, rounds = WAYS[way]
    with racing(author, REFEREE) as (chat, rival):
        provider.fallback = rival.ahead_of(spending)
        assert use(chat) == "Paid."
    assert (len(provider.requests), chat.stat("gold")) == (rounds, rival.writes - 5)


@with_one_worker_and_two
def test_a_command_gets_its_answers_again_although_its_prompts_have_changed(author, provider):
    with racing(author, TALLY, files=TALLY_FILE, command="bump") as (chat, rival):
        provider.fallback = rival.ahead_of(lambda _: f"Answer {len(provider.requests)}.")
        chat.command("consult\nconsult")
    assert len(provider.requests) == 4
    assert chat.store("t.tally") == {"count": rival.writes + 2, "said": ["Answer 3.", "Answer 4."]}


def test_tokens_are_counted_once(operator, author, provider):
    operator.limit(author, model_tokens_per_day=3 * USAGE["total_tokens"])
    with racing(author, REFEREE) as (chat, rival):
        provider.fallback = rival.ahead_of(spending)
        chat.call("referee", input="Pay.")
    provider.script("Room for one more.")
    assert chat.call("referee", input="Again.") == "Room for one more."
    assert "model_tokens_per_day" in chat.refusal("referee", input="Again.")


@pytest.mark.parametrize(
    ("failure", "seconds", "cause"),
    [(Refuse(400), None, "answered 400"), (After(threading.Event(), "Never."), 2, "call_seconds")],
)
def test_a_request_that_failed_is_not_made_again_either(operator, author, provider, failure, seconds, cause):
    operator.limit(author, call_seconds=seconds)
    with racing(author, REFEREE) as (chat, rival):
        provider.fallback = rival.ahead_of(lambda _: failure)
        answer = chat.calls(tool_call("delta_stat", name="gold", delta=-5), tool_call("referee", input="Pay."))
    assert cause in answer["messages"][1]["content"]
    assert (len(provider.requests), chat.stat("gold")) == (1, rival.writes - 5)


def test_the_models_words_still_fit_the_dice(author, provider):
    def rolling(sent):
        if results := [message["content"] for message in sent["messages"] if message["role"] == "tool"]:
            return json.dumps([json.loads(result)["total"] for result in results[:2]])
        rolls = [tool_call("roll_dice", query="d1000000000") for _ in range(2)]
        return calling(*rolls, tool_call("delta_stat", name="gold", delta=-5))

    with racing(author, RANDOM, REFEREE) as (chat, rival):
        provider.fallback = rival.ahead_of(rolling)
        told = json.loads(chat.call("referee", input="Roll twice."))
    assert [roll["total"] for roll in chat.store(RANDOM)["history"]] == told
    assert told[0] != told[1]


@pytest.mark.parametrize("language", DRAW_AND_ASK)
def test_a_hook_draws_the_same_numbers_again_and_others_in_its_next_call(author, provider, language):
    files = agent_file(language, "t.draw", "@tool draw\n@api studio.model", DRAW_AND_ASK[language])
    with racing(author, {"id": "t.draw", "scope": "user"}, files=files) as (chat, rival):
        provider.fallback = rival.ahead_of(lambda sent: sent["messages"][0]["content"])
        answers = [chat.calls(tool_call("draw"), tool_call("draw")), chat.calls(tool_call("draw"))]
    drawn, told = zip(*(json.loads(each["content"]) for answer in answers for each in answer["messages"]), strict=True)
    assert (drawn, len(set(drawn))) == (told, 3)


def test_a_run_asks_once_for_each_call_although_it_passes_on_what_the_rival_changes(author, provider):
    source = """for _ = 1, 3 do
      tools.call("referee", {input = tools.call("get_stats", {})})
    end"""
    with racing(author, REFEREE) as (chat, rival):
        provider.fallback = rival.ahead_of(spending)
        run_to_its_end(chat, source, ["get_stats", "referee"])
    assert (len(provider.requests), chat.stat("gold")) == (6, rival.writes - 15)


def test_a_run_whose_question_changes_with_each_attempt_keeps_its_reservation_while_it_asks(author, provider):
    chat, other = conversations(author, 2, TALLY, REFEREE, files=TALLY_FILE)
    provider.fallback = lambda sent: time.sleep(PAST_A_RESERVATION) or sent["messages"][-1]["content"]
    source = 'var.said = tools.call("referee", {input = tools.call("count", {})})'
    with ThreadPoolExecutor(1) as threads:
        running = threads.submit(run_to_its_end, chat, source, ["count", "referee"])
        wait_until(lambda: provider.requests, "the first question")
        with Rival(other, "bump") as rival:
            said = running.result(PATIENCE)["said"]
    assert [sent["messages"][-1]["content"] for sent in provider.requests] == ["The count is 1.", said]
    assert chat.store("t.tally")["count"] == rival.writes + 1


def test_a_hook_that_is_slower_than_a_reservation_lasts_still_wins(author):
    with racing(author, TALLY, files=TALLY_FILE, command="bump") as (chat, rival):
        chat.command(f"dawdle {PAST_A_RESERVATION}")
    assert chat.store("t.tally")["count"] == rival.writes + 1


def test_many_conversations_write_at_once_and_leave_no_reservation(two_workers):
    chats = conversations(Operator(two_workers.url).tenant(), 8)
    with ThreadPoolExecutor(len(chats)) as threads:
        list(threads.map(lambda chat: [chat.command("stats delta gold 1") for _ in range(15)], chats))
    assert (two_workers.redis.keys("*:reservation"), chats[0].stat("gold")) == ([], 120)


@pytest.mark.parametrize("operator", ["two_workers"], indirect=True)
def test_erasing_the_user_ends_a_reservation(two_workers, author, provider):
    chat, other = conversations(author, 2, TALLY, files=TALLY_FILE)
    provider.script("First.")
    provider.fallback = lambda _: other.command("bump") or "Second."
    with ThreadPoolExecutor(1) as threads:
        dawdling = threads.submit(chat.post, "/commands", {"script": "consult\ndawdle 2"})
        wait_until(lambda: two_workers.redis.keys("*:reservation"), "a reservation")
        ok(author.delete("/users/mara"))
        assert two_workers.redis.keys("*:reservation") == []
        assert dawdling.result(PATIENCE).status_code == 404
