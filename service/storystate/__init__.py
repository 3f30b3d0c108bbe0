"""The API tier, and what it shares with the workers."""

from storystate import released

released.install(__name__)
