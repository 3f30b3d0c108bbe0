import pytest

from storystate.models.settings import ModelSettings
from storystate.settings import StartupError


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MODEL_URL", "api.example.com/v1"),
        ("MODEL_URL", "https:///v1"),
        ("MODEL_KEY", "Bearer sk-secret"),
        ("MODEL_KEY", "sk-secret\nsk-other"),
        ("MODEL_TIMEOUT", "5m"),
        ("CHAT_TIMEOUT", "inf"),
        ("CHAT_ROUNDS", "0"),
    ],
)
def test_a_wrong_setting_is_named_and_not_quoted(monkeypatch, name, value):
    monkeypatch.setenv(f"STORYSTATE_{name}", value)
    with pytest.raises(StartupError, match=f"STORYSTATE_{name}") as raised:
        ModelSettings.load()
    assert "secret" not in str(raised.value)
