import re
from pathlib import Path

import pytest

PAGES = [Path("README.md"), Path("examples/chat-site/README.md"), *sorted(Path("docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("folder", ["site", "authors", "operators", "contributors"])
def test_a_folders_readme_leads_to_each_of_its_pages(folder):
    linked = re.findall(r"\]\(([\w-]+\.md)\)", Path("docs", folder, "README.md").read_text())
    assert {page.name for page in Path("docs", folder).glob("*.md")} == {"README.md", *linked}
