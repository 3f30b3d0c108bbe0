"""Where in a long message its match lies."""

from collections import Counter
from collections.abc import Sequence, Set

from storystate_workers.engine.history.index import MOST_INDEXED_CHARS
from storystate_workers.lookup.folding import FoldedText, Span
from storystate_workers.lookup.terms import located_stems

# Matches that lie within so many characters show well in one excerpt.
CLUSTER_CHARS = 220
# Beyond this, only a part of a recalled message is read for its best stretch.
LOCATED_CHARS = 6000


def best_stretch(content: str, stems: Sequence[str], language: str) -> Span:
    """Where a recalled message has the most of these stems, which are the rarest first."""
    start = 0
    if len(content) > LOCATED_CHARS:
        # A stem is mostly the beginning of its word, but for its last letter.
        lowered = content[:MOST_INDEXED_CHARS].lower()
        found = (lowered.find(part) for stem in stems for part in (stem, stem[: max(3, len(stem) - 1)]))
        start = max(0, next((at for at in found if at >= 0), 0) - LOCATED_CHARS // 2)
    first, last = cluster(FoldedText(content[start : start + LOCATED_CHARS]), set(stems), language) or (0, 0)
    return start + first, start + last


def cluster(text: FoldedText, stems: Set[str], language: str) -> Span | None:
    matches = [(span, stem) for span, stem in located_stems(text.folded, language) if stem in stems]
    if not matches:
        return None
    best, most, first = matches[0][0], 0, 0
    within: Counter[str] = Counter()
    for last, ((_, end), stem) in enumerate(matches):
        within[stem] += 1
        while first < last and end - matches[first][0][0] > CLUSTER_CHARS:
            within[matches[first][1]] -= 1
            first += 1
        if len(+within) > most:
            best, most = (matches[first][0][0], end), len(+within)
    return text.in_original(best)
