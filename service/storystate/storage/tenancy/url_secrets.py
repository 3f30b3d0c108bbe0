"""The credentials in a provider's URL, which the API takes but never gives back."""

import re

from storystate.errors import Invalid

HIDDEN = "***"

# A user with their password, or the value of a query parameter whose name suggests a secret.
_SECRET = re.compile(
    r"(?P<name>^https?://(?=[^/?#]*@)|[?&](?=[^=&?]*(?:key|token|secret|sig|pass|auth|code))[^=&?]*=)"
    r"(?P<value>(?<=//)[^/?#]*(?=@)|[^&#]+)",
    re.IGNORECASE,
)
_ORIGIN = re.compile(r"^(https?://)(?:[^/?#]*@)?([^/?#]*)")


def hide(url: str) -> str:
    return _SECRET.sub(lambda found: found["name"] + HIDDEN, url)


def restore(url: str, saved: str | None) -> str:
    """Puts back what `hide` took from the `saved` URL, unless that would send it to another host."""
    is_same_host = saved is not None and _origin(url) == _origin(saved)
    secrets = list(_SECRET.finditer(saved)) if saved and is_same_host else []

    def value_of(found: re.Match[str]) -> str:
        if found["value"] != HIDDEN:
            return found[0]
        for secret in secrets:
            if secret["name"].lstrip("?&") == found["name"].lstrip("?&"):
                secrets.remove(secret)
                return f"{found['name']}{secret['value']}"
        raise Invalid(f"Part of the URL is hidden as {HIDDEN}, and is not saved for this host. Give the URL in full.")

    return _SECRET.sub(value_of, url)


def _origin(url: str) -> list[tuple[str, str]]:
    return _ORIGIN.findall(url)
