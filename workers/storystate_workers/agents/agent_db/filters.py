"""Reading a filter.

It only looks like YAML. A YAML parser would drop repeated keys, and take `!red` for a tag, `>300` for a block of
text, `*` for an alias and `no` for false. So PyYAML reads only what is in quotes.
"""

import re
import textwrap
from collections import deque
from dataclasses import dataclass
from typing import Literal, NamedTuple

from storystate_workers.agents.agent_db.operators import QUOTED, OneOf, Test, parse_test, unquoted
from storystate_workers.engine.failures import AgentError

MAX_DEPTH = 16

_LOGIC: dict[str, Literal["and", "or", "not"]] = {"and": "and", "or": "or", "not": "not"}
# A colon that a space follows is tried first, since a field's name may hold one.
_PAIRS = [re.compile(rf"({QUOTED}|.+?) ?:(?:\s+(.*))?"), re.compile(r"([^:]+):(.*)")]
# What a model writes when it escapes its line breaks twice.
_ESCAPED_BREAK = re.compile(r"\\n(?=[ \t]*(?:- )?[\w.]+:)")
_COMMENT = re.compile(r"""(?<=[^\s:])\s+# [^"']*$""")


@dataclass(frozen=True)
class Condition:
    field: str
    test: Test


@dataclass(frozen=True)
class Group:
    """`not` keeps what `and` would drop."""

    logic: Literal["and", "or", "not"]
    parts: "list[Condition | Group]"


class _Line(NamedTuple):
    number: int
    indent: int
    # A list's dash is a line of its own, and what followed it is indented beneath it.
    text: str


def parse_filter(query: str) -> Group:
    if unquoted(query.strip()) == "*":
        return Group("and", [])
    return Group("and", _block(_lines(query), -1, "", 0))


def _lines(query: str) -> deque[_Line]:
    lines: deque[_Line] = deque()
    written = textwrap.dedent(re.sub(r"\r\n?", "\n", _ESCAPED_BREAK.sub("\n", query)))
    for number, line in enumerate(written.split("\n"), 1):
        text = line.strip()
        indent = len(line[: len(line) - len(line.lstrip())].expandtabs(4))
        if not text or text.startswith(("#", "```")) or text == "---":
            continue
        if text.startswith("- "):
            # YAML lets a list stand level with its key.
            lines.append(_Line(number, indent + 1, "-"))
            indent, text = indent + len(text) - len(text[1:].lstrip()), text[1:].lstrip()
        lines.append(_Line(number, indent, _COMMENT.sub("", text)))
    return lines


def _block(lines: deque[_Line], outer: int, prefix: str, depth: int) -> list[Condition | Group]:
    """Takes the lines that are indented further than `outer`. `prefix` is the path of the field that they are in."""
    if depth > MAX_DEPTH:
        raise AgentError(f"The filter is nested more than {MAX_DEPTH} levels deep. Flatten it.")
    parts: list[Condition | Group] = []
    level = lines[0].indent if lines else 0
    while lines and lines[0].indent > outer:
        line = lines.popleft()
        if line.indent != level:
            raise _fault(line, "is not lined up with the lines before it. Indent only under `or:`, `and:` or `not:`")
        parts.append(_part(line, lines, prefix, depth))
    return parts


def _part(line: _Line, lines: deque[_Line], prefix: str, depth: int) -> Condition | Group:
    if line.text == "-":
        return Group("and", _block(lines, line.indent, prefix, depth + 1))
    pair = next(filter(None, (pattern.fullmatch(line.text) for pattern in _PAIRS)), None)
    if pair is None or line.text.startswith("{"):
        raise _fault(line, "is not `field: value`. Write one such condition to a line, or * for all records")
    key, value = pair[1].strip(), (pair[2] or "").strip()
    field = prefix + unquoted(key)
    if value:
        return Condition(field, parse_test(value))
    if key.lower() not in _LOGIC and (values := _listed_values(lines, line.indent)):
        return Condition(field, OneOf([parse_test(value) for value in values]))
    if not lines or lines[0].indent <= line.indent:
        raise _fault(line, "needs a value, or indented conditions beneath it")
    if logic := _LOGIC.get(key.lower()):
        return Group(logic, _block(lines, line.indent, prefix, depth + 1))
    return Group("and", _block(lines, line.indent, f"{field}.", depth + 1))


def _listed_values(lines: deque[_Line], outer: int) -> list[str]:
    values = []
    while len(lines) > 1 and lines[0].text == "-" and lines[0].indent > outer:
        if _PAIRS[0].fullmatch(lines[1].text) and unquoted(lines[1].text) == lines[1].text:
            break
        lines.popleft()
        values.append(lines.popleft().text)
    return values


def _fault(line: _Line, cause: str) -> AgentError:
    return AgentError(f"Line {line.number} of the query, `{line.text[:100]}`, {cause}.")
