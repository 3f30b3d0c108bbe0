import pytest

from tests.chat.frontend import ask, hero, hit


@pytest.fixture
def chat(author):
    return hero(author)


@pytest.fixture
def play(chat, provider):
    """Ask for a reply that deals some damage."""

    def reply(history, damage, text, **options):
        provider.script(*hit(damage, text))
        return ask(chat, *history, **options)

    return reply
