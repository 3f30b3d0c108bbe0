"""Learning how much fits in a model's window, from its refusals and from the tokens that it counts."""

from msgspec.structs import replace

from storystate.contracts.prompts import MOST_BYTES_PER_TOKEN, USUAL_ANSWER_TOKENS, Window

# After a refusal that does not say by how much a prompt was too long, the next keeps this share of what can go.
RETRY_SHARE = 0.5
NOTICEABLY_LESS = 0.9
MARGIN = 0.95
# In a prompt that fills less of the window, what the provider adds to every prompt weighs too much.
TELLING_SHARE = 1 / 3
# Beyond this, the provider has cut the prompt silently, or does not count what it had cached.
CREDIBLE_BYTES_PER_TOKEN = 6
LEAST_BYTES_PER_TOKEN = 0.5


def narrowed(window: Window, told: int | None, size: int, least: int) -> Window:
    """A prompt of `size` bytes was too long for the model, which has `told` its window or not.

    Only the provider can tell whether the `least` bytes that are never cut fit, so a guess leaves them their room.
    """
    wanted = least + int((size - least) * RETRY_SHARE)
    if not told:
        prompt = window.tokens_in(wanted) + 1
        answer = window.answer_tokens or min(USUAL_ANSWER_TOKENS, prompt // 3 + 1)
        # A window gives an answer that would take most of it only half.
        return replace(window, tokens=prompt + (answer if answer < prompt * 2 else prompt))
    window = replace(window, tokens=min(told, window.tokens or told))
    if (room := window.room or 1) > max(wanted, size * NOTICEABLY_LESS):
        # It should about have fitted, so the model makes more tokens of this text than was thought.
        return replace(window, bytes_per_token=window.bytes_per_token * wanted / room)
    return window


def corrected(window: Window, known: float, size: int, counted: int) -> float | None:
    """The bytes in a token, if they differ from those `known` by enough to be worth moving the cut in every story."""
    if window.room is None or size < window.room * TELLING_SHARE or size > counted * CREDIBLE_BYTES_PER_TOKEN:
        return None
    ratio = max(LEAST_BYTES_PER_TOKEN, min(MOST_BYTES_PER_TOKEN, size / counted) * MARGIN)
    return None if MARGIN < ratio / known < 1 / NOTICEABLY_LESS else round(ratio, 2)
