import os

import pytest


def require(found, reason):
    """A missing tool skips a test on a developer's machine, and fails it in CI."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return found
