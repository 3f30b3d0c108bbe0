"""Parsing a text into its macros, in one pass however they nest."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

# For one request.
MOST_MACROS = 10_000
DEEPEST_NESTING = 16
STRETCH, LONGEST_TOKEN = 64 * 1024, 128
COMMENTS = frozenset({"//", "comment", "hidden_key"})

# Of three braces the first is text, as in `{{{char}}}`.
_TOKEN = re.compile(
    r"\{\{(?!\{)(?:\s{0,20}(?P<name>//|[a-z_][\w-]{0,50})(?:\s{0,20}::?)?)?|(?P<close>\}\})|<(?P<tag>user|bot|char)>",
    re.IGNORECASE,
)
_TAG = re.compile(r"<(?:user|bot|char)>", re.IGNORECASE)
_BLANK_LINE = re.compile(r"\n\r?\n")


@dataclass(slots=True)
class Macro:
    # In lower case.
    name: str
    # As written, up to the argument.
    opening: str
    offset: int
    argument: list["Node"] = field(default_factory=list)
    closing: str = "}}"

    @property
    def literal(self) -> str | None:
        """The argument, unless there are macros in it."""
        texts = [node for node in self.argument if isinstance(node, str)]
        return "".join(texts).strip() if len(texts) == len(self.argument) else None


Node = str | Macro


def has_macros(text: str) -> bool:
    return "{{" in text or _TAG.search(text) is not None


def parse(text: str, most: int) -> tuple[list[Node], int]:
    """The nodes, and how many macros they took. The text is cut off after `most`, since a comment may follow."""
    root = Macro("", "", 0)
    stack, at, used, too_deep = [root], 0, 0, 0
    for token in _TOKEN.finditer(text) if len(text) <= STRETCH else _tokens(text):
        nodes = stack[-1].argument
        if token.start() > at and not too_deep:
            nodes.append(text[at : token.start()])
        at = token.end()
        used += not token["close"] or len(stack) == 1
        if used > most:
            break
        if token["tag"]:
            name = "user" if token["tag"].lower() == "user" else "char"
            nodes += [] if too_deep else [Macro(name, token[0], token.start(), closing="")]
        elif not token["close"]:
            if len(stack) > DEEPEST_NESTING:
                too_deep += 1
            else:
                stack.append(Macro((token["name"] or "").lower(), token[0], token.start()))
        elif too_deep:
            too_deep -= 1
        elif len(stack) > 1:
            closed = stack.pop()
            _add(stack[-1].argument, closed)
        else:
            nodes.append(token[0])
    else:
        stack[-1].argument += [text[at:]] if at < len(text) and not too_deep else []
    while len(stack) > 1:
        unclosed = stack.pop()
        is_comment = unclosed.name in COMMENTS
        stack[-1].argument += (
            _after_paragraph(unclosed.argument) if is_comment else [unclosed.opening, *unclosed.argument]
        )
    return root.argument, min(used, most)


def without_comments(text: str, values: Mapping[str, str] | None = None) -> str:
    """The other macros stay as they are written, but for those that have one of the `values`."""
    return written(parse(text, MOST_MACROS)[0], values or {}) if has_macros(text) else text


def written(nodes: Sequence[Node], values: Mapping[str, str]) -> str:
    pieces = []
    for node in nodes:
        if isinstance(node, str):
            pieces.append(node)
        elif node.name in values and node.literal == "":
            pieces.append(values[node.name])
        elif node.name not in COMMENTS:
            pieces += node.opening, written(node.argument, values), node.closing
    return "".join(pieces)


def _tokens(text: str) -> Iterator[re.Match[str]]:
    """A stretch at a time, since a search keeps the interpreter from other threads until it ends."""
    at = 0
    for end in range(STRETCH, len(text) + STRETCH, STRETCH):
        while (token := _TOKEN.search(text, at, end + LONGEST_TOKEN)) and token.start() < end:
            yield token
            at = token.end()
        at = max(at, end)


def _add(nodes: list[Node], macro: Macro) -> None:
    """`{{///}}` ends a comment that `{{//}}` began."""
    if macro.name == "//" and macro.literal == "/":
        for place in reversed(range(len(nodes))):
            if isinstance(node := nodes[place], Macro) and node.name == "//" and node.literal in ("", "/"):
                del nodes[place if node.literal == "" else len(nodes) :]
                break
    nodes.append(macro)


def _after_paragraph(nodes: Sequence[Node]) -> list[Node]:
    for place, node in enumerate(nodes):
        if isinstance(node, str) and (blank := _BLANK_LINE.search(node)):
            return [node[blank.start() :], *nodes[place + 1 :]]
    return []
