import pytest

from storystate_workers.sandboxes.languages import languages


@pytest.fixture(params=list(languages()))
def language(request):
    return request.param
