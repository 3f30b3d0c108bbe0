"""Comparing texts regardless of case, accents, character width, quote style and line wraps."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

Span = tuple[int, int]

# For a character class: Thai, kana, Han and Hangul, in which spaces do not mark off the words that one looks for.
UNSPACED = (
    "\u0e01-\u0e4e\u3005-\u3007\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af"
)
BLOCK_CHARS = 256

# Latin, Greek and Cyrillic accents, Hebrew and Arabic vowel signs, soft hyphens and variation selectors.
_IGNORED = re.compile("[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f\u00ad\ufe0e\ufe0f]+")
# Letters and quotes that Unicode does not decompose.
_PLAIN = dict(zip("øłđðıæœþ‘’“”", ["o", "l", "d", "d", "i", "ae", "oe", "th", "'", "'", '"', '"'], strict=True))
_FANCY = re.compile(f"[{''.join(_PLAIN)}]")
_SPACE = re.compile(r"\s{2,}|[^\S ]")
# Chinese and Japanese lines are wrapped anywhere, even inside a word.
_WRAP = re.compile(f" (?<=[{UNSPACED}、。] )(?=[{UNSPACED}、。])")
# Where folding both sides apart gives the same as folding them together. Half-width kana have separate voicing marks.
_SEAM = re.compile(r"(?<=\S)(?=[^\W\uff9e\uff9f\u1160-\u11ff]|[!-~])")


def fold(text: str) -> str:
    if text.isascii():
        return _SPACE.sub(" ", text.lower())
    bare = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold())
    plain = _FANCY.sub(lambda found: _PLAIN[found[0]], unicodedata.normalize("NFC", bare))
    return _WRAP.sub("", _SPACE.sub(" ", plain))


class FoldedText:
    """A text that is searched in its folded form, and tells where in the original a match lies."""

    def __init__(self, original: str) -> None:
        self.original = original
        # Folding changes lengths, so the two forms are lined up block by block.
        self._starts, self._folded_starts = [0], [0]
        blocks: list[str] = []
        while (start := self._starts[-1]) < len(original):
            seam = _SEAM.search(original, start + BLOCK_CHARS, start + 2 * BLOCK_CHARS)
            end = seam.start() if seam else min(start + 2 * BLOCK_CHARS, len(original))
            block = fold(original[start:end])
            if blocks and blocks[-1][-1:] in ("", " "):
                block = block.lstrip(" ")
            blocks.append(block)
            self._starts.append(end)
            self._folded_starts.append(self._folded_starts[-1] + len(block))
        self.folded = "".join(blocks)

    def find(self, needle: str) -> Iterator[Span]:
        """Where a folded, non-empty needle occurs in the original."""
        end = 0
        while (start := self.folded.find(needle, end)) >= 0:
            end = start + len(needle)
            yield self.in_original((start, end))

    def in_original(self, span: Span) -> Span:
        return self._end_of(span[0]) - 1, self._end_of(span[1] - 1)

    def _end_of(self, offset: int) -> int:
        """The end of the original character that the folded one at `offset` came from."""
        block = bisect_right(self._folded_starts, offset) - 1
        start, end = self._starts[block : block + 2]
        # Counted from the block's end, since a space at its beginning may have been dropped.
        length = len(fold(self.original[start:end])) - (self._folded_starts[block + 1] - offset) + 1
        return start + bisect_left(range(start, end), length, key=lambda stop: len(fold(self.original[start:stop])))
