"""Someone who follows the site's and the authors' pages, set up as docs/site/README.md says."""

from pathlib import Path

from storystate.projects import read_project
from tests.harness.clients import ok
from tests.harness.pages import code_blocks, run_shell_examples


def pages_with_results(folder):
    return [page for page in sorted(Path(folder).glob("*.md")) if "\n# → " in page.read_text()]


def add_innkeeper(author):
    ok(author.put("/characters/innkeeper", {"files": read_project(Path("examples/innkeeper"))}))


def shell_of(author, folder):
    """The variables with which bash has `URL`, `KEY` and the function `api`."""
    (definition,) = code_blocks("docs/site/README.md", "sh")
    (folder / "api.sh").write_text(definition)
    return {"URL": author.url, "KEY": author.key, "BASH_ENV": folder / "api.sh"}


def follow(page, author, folder, **variables):
    add_innkeeper(author)
    run_shell_examples(page, cwd=folder, **shell_of(author, folder), **variables)
