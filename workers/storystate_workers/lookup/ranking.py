"""Ranking short texts, such as memories, for a query, without an index."""

import math
import time
from collections import Counter
from collections.abc import Sequence

from storystate_workers.lookup.folding import fold
from storystate_workers.lookup.terms import has_phrase, runs, stems, terms

MOST_STEMS = 64
MOST_FRAGMENTS = 16
BETWEEN_PAUSES = 200


def ranked(query: str, texts: Sequence[str], language: str) -> list[int]:
    """The indexes of the texts that match: the best first, and equals in their own order. It blocks.

    The whole phrase counts most, then the query's terms by their rarity, and last what is found inside words.
    """
    phrase = fold(query).strip().strip('"').strip() or fold(query).strip()
    wanted = set(list(dict.fromkeys(stems(terms(phrase, language), language)))[:MOST_STEMS])
    fragments = list(dict.fromkeys(runs(phrase)))[:MOST_FRAGMENTS]
    found: dict[int, tuple[bool, set[str], int]] = {}
    for index, text in enumerate(texts):
        folded = fold(text)
        shared = wanted.intersection(stems(terms(folded, language), language))
        is_whole = has_phrase(folded, phrase)
        inside = (phrase in folded) + sum(fragment in folded for fragment in fragments)
        if is_whole or shared or inside:
            found[index] = is_whole, shared, inside
        if index % BETWEEN_PAUSES == 0:
            # Hands the GIL to the event loop.
            time.sleep(0)
    holders = Counter(term for _, shared, _ in found.values() for term in shared)

    def score(index: int) -> tuple[bool, float, int]:
        is_whole, shared, inside = found[index]
        return is_whole, math.fsum(math.log(1 + len(texts) / holders[term]) for term in shared), inside

    return sorted(found, key=score, reverse=True)
