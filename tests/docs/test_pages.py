import re
from pathlib import Path

import pytest

from tests.harness.pages import run_shell_examples
from tests.harness.processes import ADMIN_KEY

PAGES = [Path("README.md"), *sorted(Path("docs").glob("*.md"))]


def test_the_integration_guide_works_as_written(deployment):
    run_shell_examples("docs/integrating.md", URL=deployment.url, ADMIN_KEY=ADMIN_KEY)


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
