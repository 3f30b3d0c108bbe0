import pytest

from tests.summaries.telling import listing


@pytest.fixture
def provider(provider):
    provider.fallback = listing
    return provider
