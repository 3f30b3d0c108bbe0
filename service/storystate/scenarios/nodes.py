"""YAML, read by what each place should hold.

A loader guesses from the spelling instead, so that the reply `No` becomes false and `12:30` becomes 750.
"""

import json
import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import yaml
from yaml.reader import ReaderError

MAX_DEPTH = 64
# Counting each use of an alias, since aliases of aliases multiply.
MOST_VALUES = 100_000
_NULLS = ("", "~", "null", "Null", "NULL")
_TRUTHS = {"true": True, "false": False}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
# As indentation, or after a key or a dash. Within text it is harmless.
_ODD_SPACE = re.compile("^[ -]*(?:\\w+:)?\N{NO-BREAK SPACE}", re.MULTILINE)
_RETYPE_IT = "has a no-break space, as text from a web page often does. Type a plain space in its place."
_QUOTE_IT = "Put text in quotes if it has `: ` or begins with a sign such as `{`, `[`, `*`, `@` or a quote."
_BAD_ESCAPE = "The file has a `\\U` escape or a number that is out of range. A backslash is plain in single quotes."


class Malformed(Exception):
    def __init__(self, line: int | None, cause: str) -> None:
        super().__init__(cause)
        self.line = line


@dataclass(frozen=True)
class Node:
    _node: yaml.Node
    # For messages, such as "step 2, expect.prompt".
    place: str

    @classmethod
    def root(cls, content: bytes) -> "Node":
        try:
            node = yaml.compose(content, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            raise _syntax_error(error, content.decode(errors="replace")) from None
        except ReaderError as error:
            line = content.count(b"\n", 0, error.position) + 1
            raise Malformed(line, f"The file is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
        except RecursionError:
            raise Malformed(None, "The file is nested too deeply.") from None
        except (ValueError, OverflowError):
            raise Malformed(None, _BAD_ESCAPE) from None
        if node is None:
            raise Malformed(None, "The file is empty. A scenario needs `steps`.")
        _check_values(node)
        return cls(node, "")

    @property
    def line(self) -> int:
        return int(self._node.start_mark.line) + 1

    @property
    def is_mapping(self) -> bool:
        return isinstance(self._node, yaml.MappingNode)

    @property
    def is_empty(self) -> bool:
        return self._is_plain and self._node.value == ""

    def wrong(self, cause: str) -> Malformed:
        return Malformed(self.line, f"{self.place or 'The file'} {cause}")

    def named(self, place: str) -> "Node":
        return Node(self._node, place)

    def fields(self, known: Collection[str] | None = None) -> dict[str, "Node"]:
        if not self.is_mapping:
            keys = f", such as `{next(iter(known))}: ...`" if known else ""
            raise self.wrong(f"must be a mapping{keys}, but is {self._kind}.")
        fields: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for written, value in self._node.value:
            key = self._within(written)
            name = key.text()
            if name == "<<":
                for other in reversed(self._within(value).items()):
                    merged |= other.fields(known)
            elif name in fields:
                hint = " Begin each step with `- `." if known and "user" in known else ""
                raise key.wrong(f"has `{name}` twice.{hint}")
            elif known is not None and _ODD_SPACE.match(name):
                raise key.wrong(_RETYPE_IT)
            elif known is not None and name not in known:
                hint = "".join(f" Did you mean `{close}`?" for close in get_close_matches(name, known, 1))
                raise key.wrong(f"has the unknown key `{name}`.{hint} Its keys are: {', '.join(known)}.")
            else:
                fields[name] = Node(value, f"{self.place}: `{name}`" if self.place else f"`{name}`")
        return merged | fields

    def items(self) -> list["Node"]:
        """A single value stands for a list of one."""
        return [self._within(each) for each in self._node.value] if self._is_list else [self]

    def text(self) -> str:
        if not isinstance(self._node, yaml.ScalarNode) or self.is_empty:
            raise self.wrong(f"must be text, but is {self._kind}. {_QUOTE_IT}")
        # JSON spells an emoji as two halves, which YAML leaves apart.
        return str(self._node.value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def whole_number(self) -> int:
        if isinstance(self._node, yaml.ScalarNode) and re.fullmatch(r"-?[0-9]{1,40}", self._node.value):
            return int(self._node.value)
        raise self.wrong(f"must be a whole number, but is {self._kind}.")

    def json(self) -> Any:
        """What is not spelled as one of JSON's numbers, truths or null is text."""
        if self.is_mapping:
            return {name: value.json() for name, value in self.fields().items()}
        if self._is_list:
            return [item.json() for item in self.items()]
        if not self._is_plain:
            return self.text()
        written = self._node.value
        if written in _NULLS:
            return None
        if _NUMBER.fullmatch(number := written.removeprefix("+")) and math.isfinite(float(number)):
            return json.loads(number)
        return _TRUTHS.get(written.lower(), written)

    @property
    def _is_list(self) -> bool:
        return isinstance(self._node, yaml.SequenceNode)

    @property
    def _is_plain(self) -> bool:
        return isinstance(self._node, yaml.ScalarNode) and self._node.style is None

    @property
    def _kind(self) -> str:
        if self.is_mapping or self._is_list:
            return "a mapping" if self.is_mapping else "a list"
        return "empty" if self.is_empty else repr(self._node.value[:80])

    def _within(self, node: yaml.Node) -> "Node":
        return Node(node, self.place)


def _check_values(root: yaml.Node) -> None:
    waiting = [(root, 0)]
    for node, depth in waiting:
        line = node.start_mark.line + 1
        if depth > MAX_DEPTH:
            raise Malformed(line, f"A value is nested more than {MAX_DEPTH} deep, or contains itself.")
        if node.tag.startswith("!"):
            raise Malformed(line, f"YAML takes `{node.tag[:80]}` for a tag, and drops it. Put the text in quotes.")
        if isinstance(node, yaml.MappingNode):
            waiting += ((each, depth + 1) for pair in node.value for each in pair)
        elif isinstance(node, yaml.SequenceNode):
            waiting += ((each, depth + 1) for each in node.value)
        if len(waiting) > MOST_VALUES:
            raise Malformed(line, f"The file has more than {MOST_VALUES:,} values, counting those behind aliases.")


def _syntax_error(error: yaml.MarkedYAMLError, source: str) -> Malformed:
    mark, begun = error.problem_mark, error.context_mark
    assert mark is not None
    context = f" ({error.context}, from line {begun.line + 1})" if begun and begun.line != mark.line else ""
    hint = _QUOTE_IT
    if "'\\t'" in (error.problem or ""):
        hint = "Use spaces, not tabs."
    elif odd := _ODD_SPACE.search(source):
        hint = f"Line {source.count(chr(10), 0, odd.end()) + 1} {_RETYPE_IT}"
    elif "'`'" in (error.problem or "") and "```" in source:
        hint = "Remove the ``` lines around the scenario."
    elif "another document" in (error.problem or ""):
        hint = "Give each scenario a file of its own."
    elif "block" in (error.context or "") or "mapping values" in (error.problem or ""):
        hint = f"Check the indentation. {_QUOTE_IT}"
    return Malformed(mark.line + 1, f"Not valid YAML at column {mark.column + 1}: {error.problem}{context}. {hint}")
