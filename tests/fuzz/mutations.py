"""Seeded damage to good input. For a longer run, set FUZZ_SCALE and FUZZ_SEED."""

import os
import random

SCALE = int(os.environ.get("FUZZ_SCALE", 1))
SEED = int(os.environ.get("FUZZ_SEED", 1))

AWKWARD = [
    *"\n\r\t\0 \"'\\/*@{}[]<>|:,.-+%ſİ٣²赤\u2028\u00a0😀",
    *("0", "-1", "1e999", "9" * 40, "0.0000001", "1/0", "null", "NaN", "  " * 20, "*/", "]]", '"""'),
]


def dice():
    return random.Random(SEED)


def mutated(source, samples, count, pieces=AWKWARD):
    """Samples with stretches dropped, repeated, or replaced by awkward pieces and parts of other samples."""
    for _ in range(count * SCALE):
        text = source.choice(samples)
        for _ in range(source.randint(1, 3)):
            start = source.randint(0, len(text))
            end = start + source.choice([0, 0, 1, 2, 8])
            other = source.choice(samples)
            middle = [text[:0], text[start:end] * 3, source.choice(pieces), other[source.randint(0, len(other)) :][:20]]
            text = text[:start] + source.choice(middle) + text[end:]
        yield text


def joined(source, pieces, count):
    """Texts of up to a dozen of the pieces."""
    for _ in range(count * SCALE):
        yield "".join(source.choices(pieces, k=source.randint(1, 12)))
