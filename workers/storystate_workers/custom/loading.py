from storystate.contracts.characters import CONFIG_FILE, Diagnostic
from storystate.storage.characters import CharacterFiles
from storystate_workers.engine.agent import Agent
from storystate_workers.engine.config import AgentEntry


async def custom_agents(files: CharacterFiles, entries: list[AgentEntry]) -> tuple[dict[str, Agent], list[Diagnostic]]:
    """The agents for these entries by id, and why any entry has none."""
    message = "{!r} is inactive, because this release runs only built-in agents."
    return {}, [Diagnostic(CONFIG_FILE, None, "error", message.format(entry.id)) for entry in entries]
