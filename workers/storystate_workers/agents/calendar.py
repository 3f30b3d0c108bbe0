from storystate.contracts.characters import CONFIG_FILE, Diagnostic
from storystate.contracts.jobs import Caller
from storystate_workers.engine.builtin import BuiltIn
from storystate_workers.engine.services import Services


class Calendar(BuiltIn):
    """Deprecated, and does nothing. studio.event-tracker keeps the story's date."""

    name = "studio.calendar"

    async def check(self, services: Services, caller: Caller) -> list[Diagnostic]:
        message = f"{self.name} is deprecated and does nothing. Replace it with studio.event-tracker."
        return [Diagnostic(CONFIG_FILE, None, "warning", message)]
