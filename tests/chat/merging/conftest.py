from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest

from tests.chat.frontend import ask, assistant, result_of
from tests.chat.merging.writes import LOOK
from tests.harness.clients import tool_call
from tests.harness.processes import wait_until
from tests.harness.provider import After, Refuse, calling


@pytest.fixture
def in_flight(provider):
    @contextmanager
    def reply(chat, *calls, history=("Fight.",), end="Ouch.", **options):
        """Inside, the reply has made its calls and is not complete. Gives its future."""
        go_on, asked = Event(), len(provider.requests)
        provider.script(calling(*calls), After(go_on, end))
        with ThreadPoolExecutor() as threads:
            answer = threads.submit(ask, chat, *history, **options)
            try:
                wait_until(lambda: len(provider.requests) == asked + 2 or answer.done())
                yield answer
            finally:
                go_on.set()
        assert isinstance(end, Refuse) or answer.result().text == end

    return reply


@pytest.fixture
def play(provider):
    def reply(chat, *calls, history=("Fight.",), end="First.", **options):
        provider.script(*([calling(*calls)] if calls else []), end)
        return ask(chat, *history, **options)

    return reply


@pytest.fixture
def hand_over(provider):
    def reply(chat, *calls, history=("Fight.",), **options):
        """Gives the history with which the client goes on."""
        look = tool_call("look")
        provider.script(calling(*calls, look))
        ask(chat, *history, **LOOK, **options)
        result = result_of(look, "A troll.")
        return [*history, assistant(None) | {"tool_calls": [look]}, result]

    return reply
