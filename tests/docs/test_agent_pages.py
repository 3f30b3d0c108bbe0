import json

from tests.harness.pages import code_blocks, run_shell_examples

STORES_IN_ORDER = [
    *("memory-store", "character-stats", "event-tracker", "quest-log"),
    *("todo-list", "npc-tracker", "location", "random"),
]


def test_the_agents_page_works_as_written(author):
    run_shell_examples("docs/authors/agents.md", URL=author.url, KEY=author.key)


def test_the_stores_on_the_agents_page_are_real(author):
    chat = author.chat(*(f"studio.{name}" for name in STORES_IN_ORDER))
    for name, shown in zip(STORES_IN_ORDER, code_blocks("docs/authors/agents.md", "json"), strict=True):
        answer = chat.put(f"/stores/studio.{name}", {"store": json.loads(shown)})
        assert answer.json()["store"] == json.loads(shown)


def test_the_importing_page_works_as_written(author, tmp_path):
    run_shell_examples("docs/authors/importing.md", cwd=tmp_path, URL=author.url, KEY=author.key)
