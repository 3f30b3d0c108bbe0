import pytest

from tests.harness.provider import ScriptedProvider


@pytest.fixture
def provider(operator, author):
    with ScriptedProvider() as running:
        yield running.attach(operator, author)
