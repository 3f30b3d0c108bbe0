"""Reading a CSV file, as a spreadsheet saves it, into records."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import islice, takewhile
from typing import Any, NamedTuple

from storystate_workers.engine.texts import Unreadable

SUFFIXES = (".csv", ".tsv")
# Where two fit equally, the comma is the likelier to be part of a value.
DELIMITERS = "\t;,|"
SAMPLED_ROWS = 50
LONGEST_NAME = 200

# Excel's way to name the delimiter.
_SEPARATOR_LINE = re.compile(r'"?sep=([^\w\s"]|\t)"?[,;]*(?=[\r\n])', re.IGNORECASE)
_WHOLE = "-?(?:0|[1-9][0-9]{0,99})"
_WITH_POINT = re.compile(rf"{_WHOLE}(?:\.[0-9]{{1,100}}(?:E[+-][0-9]{{2}})?)?")
_WITH_COMMA = re.compile(
    rf"(?:{_WHOLE}|-?[1-9][0-9]{{0,2}}(?:\.[0-9]{{3}}){{1,30}})(?:,[0-9]{{1,100}}(?:E[+-][0-9]{{2}})?)?"
)
# 1.250 and 1,250 are each a fraction in some countries and over a thousand in others.
_EITHER = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
_CODE = re.compile("0[0-9]+")
# Full-width digits, a typeset minus, and the no-break spaces that group thousands.
_PLAIN = str.maketrans("０１２３４５６７８９．－−", "0123456789.--", "\u00a0\u202f")
_FENCED = re.compile(r"\s*```\w*(?=[\r\n])(.*)```\s*", re.DOTALL)
_BOOLEANS = {"true": True, "false": False}


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """Without the empty cells at its end."""
        return len(self.cells) - sum(1 for _ in takewhile(lambda cell: not cell, reversed(self.cells)))


def is_sheet(path: str, text: str) -> bool:
    """JSON is read as JSON under any name."""
    return path.lower().endswith(SUFFIXES) and not re.match(r'\s*(?:\{|\[\s*[\[\]{"0-9])', text)


def read_sheet(path: str, text: str) -> list[dict[str, Any]]:
    text = fenced[1] if (fenced := _FENCED.fullmatch(text)) else text
    named = _SEPARATOR_LINE.match(text)
    text = text[named.end() :] if named else text
    delimiter = named[1] if named else max(DELIMITERS, key=lambda each: _fit(path, text, each))
    header, *rows = _from_header(path, [row for row in _rows(path, text, delimiter) if any(row.cells)])
    names = _names(path, header, max((row.width for row in rows), default=0))
    for row in rows:
        if row.width > len(names):
            cause = f"not a table: the row has {row.width} values, and the header on line {header.line} has"
            raise Unreadable(path, row.line, f"{cause} {len(names)}. Put a value with {delimiter!r} in double quotes.")
    has_decimal_commas = delimiter != "," and _has_decimal_commas(path, rows, delimiter)
    number = _WITH_COMMA if has_decimal_commas else _WITH_POINT
    # A short row gets no nulls, with which a small file could fill a large table.
    columns: list[list[str]] = [[] for _ in names]
    for row in rows:
        for column, cell in zip(columns, row.cells, strict=False):
            column.append(cell)
    values = [iter(_typed(column, number)) for column in columns]
    return [{name: next(each) for name, each, _ in zip(names, values, row.cells, strict=False)} for row in rows]


def _rows(path: str, text: str, delimiter: str) -> Iterator[_Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield _Row(line, [cell.strip() for cell in cells])
            line = reader.line_num + 1
    except csv.Error as error:
        advice = 'A value that begins with " must end with one, and has "" for each inside it.'
        raise Unreadable(path, line, f"not valid CSV: {error}. {advice}") from None


def _fit(path: str, text: str, delimiter: str) -> tuple[int, bool]:
    """How many of the first rows the delimiter splits alike. With none, the comma stands."""
    widths: Counter[int] = Counter()
    with suppress(Unreadable):
        widths.update(len(row.cells) for row in islice(_rows(path, text, delimiter), SAMPLED_ROWS))
    alike = max((count for width, count in widths.items() if width > 1), default=0)
    # In a file of one column, a few values may have the sign.
    alike = alike if alike >= widths[1] or alike > 1 else 0
    return alike, not alike and delimiter == ","


def _from_header(path: str, rows: list[_Row]) -> list[_Row]:
    """Without any title and notes above it."""
    if not rows:
        raise Unreadable(path, None, "empty. Its first row must name the fields.")
    titles = sum(1 for _ in takewhile(lambda row: row.width == 1, rows[:SAMPLED_ROWS]))
    below = rows[titles + 1 : titles + SAMPLED_ROWS]
    if 2 * sum(len(row.cells) > 1 for row in below) > len(below):
        rows = rows[titles:]
    index, widest = max(enumerate(rows[:SAMPLED_ROWS]), key=lambda each: each[1].width)
    # Otherwise the widest row is one with a stray delimiter, which is reported.
    if 0 < index < len(rows) - 1 and not any(map(_WITH_POINT.fullmatch, widest.cells)):
        is_set_apart = widest.line > rows[index - 1].line + 1
        if rows[index + 1].width > rows[0].width and (is_set_apart or 2 * rows[0].width <= widest.width):
            return rows[index:]
    return rows


def _names(path: str, header: _Row, widest: int) -> list[str]:
    names: dict[str, None] = {}
    for number, cell in enumerate(header.cells[: max(header.width, widest)], 1):
        if len(cell) > LONGEST_NAME:
            raise Unreadable(path, header.line, f"not a table: a field's name has over {LONGEST_NAME} characters.")
        name = " ".join(cell.split()) or f"column {number}"
        while name in names:
            name = f"{name} {number}"
        names[name] = None
    return list(names)


def _has_decimal_commas(path: str, rows: list[_Row], delimiter: str) -> bool:
    """As the numbers that can be read in only one way say."""
    votes, unclear = 0, None
    for row in rows:
        for cell in map(_plain, row.cells):
            if not _EITHER.fullmatch(cell):
                votes += bool("," in cell and _WITH_COMMA.fullmatch(cell))
                votes -= bool("." in cell and _WITH_POINT.fullmatch(cell))
            elif "." in cell:
                unclear = unclear or (row.line, cell)
    # Semicolons are what spreadsheets write where a point groups thousands.
    if unclear and not votes and delimiter == ";":
        line, cell = unclear
        cause = f"ambiguous: {cell} could be a fraction or over a thousand. Write {cell}0 or {cell.replace('.', '')}."
        raise Unreadable(path, line, cause)
    return votes > 0


def _typed(cells: list[str], number: re.Pattern[str]) -> list[Any]:
    """A column has numbers if most of its values are, and none is a code such as 007. An empty cell is null."""
    filled = [cell for cell in cells if cell]
    if all(cell.lower() in _BOOLEANS for cell in filled):
        return [_BOOLEANS.get(cell.lower()) for cell in cells]
    numbers = {cell for cell in filled if number.fullmatch(_plain(cell))}
    if 2 * sum(cell in numbers for cell in filled) < len(filled) or any(_CODE.fullmatch(cell) for cell in filled):
        numbers = set()
    return [_number(_plain(cell), number) if cell in numbers else cell or None for cell in cells]


def _plain(cell: str) -> str:
    return cell if cell.isascii() else cell.translate(_PLAIN)


def _number(cell: str, form: re.Pattern[str]) -> int | Decimal:
    plain = cell.replace(".", "").replace(",", ".") if form is _WITH_COMMA else cell
    return Decimal(plain) if "." in plain else int(plain)
