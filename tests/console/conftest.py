import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from storystate.console.install_charts import UPLOT
from storystate.console.install_monaco import STAMP
from tests.console.driver import LAUNCH_OPTIONS, Console
from tests.harness.processes import PATIENCE
from tests.harness.requirements import require

expect.set_options(timeout=PATIENCE * 1000)


# Not for the session: Playwright keeps an event loop running in this thread, which would break asyncio.run elsewhere.
@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    executable = require(found, "The console's tests need Chromium on PATH, such as Debian's package chromium.")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable, **LAUNCH_OPTIONS) as app,
    ):
        yield app


@pytest.fixture
def console(browser, deployment, author):
    """Any uncaught error or breach of the content security policy fails the test."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        opened = Console(context.new_page(), deployment.url, author.key)
        yield opened
    assert opened.faults == []


@pytest.fixture
def page(console):
    return console.page


@pytest.fixture
def monaco():
    require(STAMP.exists(), "Monaco is not installed. Run `make monaco`.")


@pytest.fixture
def charts():
    require(UPLOT.stamp.exists(), "uPlot is not installed. Run `make charts`.")
