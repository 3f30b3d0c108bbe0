"""Configuration. Each field is read from the variable STORYSTATE_ + its name in capitals."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta

PREFIX = "STORYSTATE_"


class StartupError(Exception):
    """The operator has to fix something before the service can run."""


class FromEnvironment(msgspec.Struct, frozen=True, kw_only=True, rename=lambda name: PREFIX + name.upper()):
    """A feature with settings of its own declares them in a subclass, next to its code."""

    @classmethod
    def load(cls) -> Self:
        given = {name: value for name, value in os.environ.items() if value}
        try:
            return msgspec.convert(given, cls, strict=False, dec_hook=lambda kind, text: kind(text))
        except msgspec.ValidationError as error:
            raise StartupError(f"A setting is wrong: {error}") from None


class Settings(FromEnvironment, frozen=True, kw_only=True):
    redis_url: str | None = None
    # How many replicas must have a write before it is acknowledged.
    redis_replicas: Annotated[int, Meta(ge=0, le=100)] = 0
    data_dir: Path = Path(".storystate")
    admin_key: str | None = None
    # Separated by commas.
    cors_origins: str = ""
    job_timeout: Annotated[float, Meta(gt=0)] = 90
    # How long a turn's child waits for its tracking pass.
    tracking_seconds: Annotated[float, Meta(ge=0, le=3600)] = 30
    worker_jobs: Annotated[int, Meta(ge=1)] = 256
    queue_size: Annotated[int, Meta(ge=1)] = 20_000
    # For one API process.
    connections: Annotated[int, Meta(ge=2)] = 20_000
    bytes_in_flight: Annotated[int, Meta(ge=1)] = 64 * 1024 * 1024
    client_seconds: Annotated[int, Meta(ge=1)] = 30
    drain_seconds: Annotated[int, Meta(ge=1)] = 20
    allow_unconfined: bool = False
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    def require_redis_url(self) -> str:
        if self.redis_url is None:
            raise StartupError(f"Set {PREFIX}REDIS_URL, or use `storystate serve`, which starts a Redis.")
        return self.redis_url


def check_all_settings() -> None:
    """Each feature reads its settings at first use, which is too late to learn of a wrong one."""
    for declared in FromEnvironment.__subclasses__():
        declared.load()


def cache_dir() -> Path:
    """For what is built or installed once on a machine."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "storystate"
