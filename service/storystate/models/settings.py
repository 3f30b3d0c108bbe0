from typing import Annotated

from msgspec import Meta

from storystate.contracts.tenants import Provider
from storystate.settings import FromEnvironment

Seconds = Annotated[float, Meta(gt=0, le=24 * 3600)]


class ModelSettings(FromEnvironment, frozen=True, kw_only=True):
    model_url: Annotated[str, Meta(pattern=r"^https?://[^\s/]\S*\s*$")] | None = None
    model_key: Annotated[str, Meta(pattern=r"^\s*[!-~]*\s*$")] | None = None
    model: str | None = None
    # How long the provider may stay silent.
    model_timeout: Seconds = 300
    model_retries: Annotated[int, Meta(ge=0)] = 2
    chat_rounds: Annotated[int, Meta(ge=1)] = 8
    # How long one reply may take, with all of its rounds.
    chat_timeout: Seconds = 900
    # For chat templates that refuse a system message anywhere but at the beginning.
    chat_one_system_message: bool = False

    @property
    def provider(self) -> Provider | None:
        if self.model_url is None:
            return None
        # A key that was read from a file often ends in a newline.
        return Provider(self.model_url.strip(), self.model_key and self.model_key.strip(), self.model)
