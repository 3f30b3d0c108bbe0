"""Learning how much fits in a model's window, from its refusals and from the tokens that it counts."""

from msgspec.structs import replace

from storystate.contracts.prompts import MOST_BYTES_PER_TOKEN, Window

# After a refusal that does not say by how much a prompt was too long, the next has about this share of its size.
RETRY_SHARE = 0.6
NOTICEABLY_LESS = 0.9
MARGIN = 0.95
# A shorter prompt is mostly its template.
TELLING_BYTES = 2000
# Beyond this, the provider has cut the prompt silently, or does not count what it had cached.
CREDIBLE_BYTES_PER_TOKEN = 6
LEAST_BYTES_PER_TOKEN = 0.5


def narrowed(window: Window, told: int | None, size: int) -> Window:
    """A prompt of `size` bytes was too long for the model, which has `told` its window or not."""
    if not told:
        tokens = window.tokens_in(int(size * RETRY_SHARE)) + min(window.answer_tokens or 0, window.tokens_in(size))
        return replace(window, tokens=min(tokens, int((window.tokens or tokens * 2) * NOTICEABLY_LESS)))
    window = replace(window, tokens=min(told, window.tokens or told))
    if (room := window.room or 1) > size * NOTICEABLY_LESS:
        # It should about have fitted, so the model makes more tokens of this text than was thought.
        return replace(window, bytes_per_token=window.bytes_per_token * RETRY_SHARE * size / room)
    return window


def corrected(bytes_per_token: float, size: int, counted: int) -> float | None:
    """None unless it differs enough to be worth moving the cut in every long story."""
    if size < TELLING_BYTES or size > counted * CREDIBLE_BYTES_PER_TOKEN:
        return None
    ratio = max(LEAST_BYTES_PER_TOKEN, min(MOST_BYTES_PER_TOKEN, size / counted) * MARGIN)
    return None if MARGIN < ratio / bytes_per_token < 1 / NOTICEABLY_LESS else round(ratio, 2)
