from tests.harness.pages import code_blocks, run_shell_examples
from tests.harness.runs import Run

PAGE = "docs/authors/runs.md"


def test_the_examples_on_the_page_work_as_written(author):
    run_shell_examples(PAGE, URL=author.url, KEY=author.key)
    (sample,) = code_blocks(PAGE, "lua")
    assert Run(author.chat(), sample).result == {"party": [{"name": "Ines", "hp": 12}]}
