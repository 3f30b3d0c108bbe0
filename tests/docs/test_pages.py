import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness.pages import code_blocks

PAGES = [Path("README.md"), Path("examples/chat-site/README.md"), *sorted(Path("docs").rglob("*.md"))]


def test_the_example_built_in_declares_its_tool():
    """In another process, where it cannot join the real built-ins."""
    (example,) = code_blocks("docs/contributors/architecture.md", "python")
    shown = "print([(tool.name, tool.parameters['required']) for tool in Inventory.tools])"
    run = subprocess.run([sys.executable, "-c", example + shown], capture_output=True, text=True, check=True)
    assert run.stdout == "[('take', ['item'])]\n"


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
