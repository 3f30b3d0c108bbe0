import pytest

from tests.harness.clients import MEMORY, RANDOM, STATS


@pytest.fixture(scope="module")
def cast(operator):
    author = operator.tenant()
    return author, author.character(MEMORY, STATS, RANDOM)


@pytest.fixture
def chat(cast):
    author, character = cast
    return author.conversation(character)
