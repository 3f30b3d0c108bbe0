from storystate_workers.agents.agent_db.filters import parse_filter
from tests.harness.pages import code_blocks, run_shell_examples

PAGE = "docs/authors/lookup.md"


def test_the_examples_work_as_written(author):
    run_shell_examples(PAGE, URL=author.url, KEY=author.key)


def test_the_sample_filter_is_nested_as_it_looks():
    (query,) = code_blocks(PAGE, "text")
    guns, either = parse_filter(query).parts
    assert (guns.field, either.logic, either.parts[1].logic) == ("guns", "or", "and")
