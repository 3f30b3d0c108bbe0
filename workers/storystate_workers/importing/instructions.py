"""A card's definition as instructions.md, and the way back."""

import re
from collections.abc import Mapping

from storystate.card_macros import as_plain_text, with_name

SECTIONS = {
    "Description": "description",
    "Personality": "personality",
    "Scenario": "scenario",
    "Example dialogue": "mes_example",
}
FIELDS = ("system_prompt", *SECTIONS.values())
# An import once wrote these sections too.
EARLIER_SECTIONS = {"Lore": "lore", "A typical opening": "first_mes", "Above all": "post_history_instructions"}
# A model takes `<START>` for the start of the story.
EXAMPLE_MARK = "[Example chat, which is not part of the story]"

_START = re.compile(r"<START>", re.IGNORECASE)
_ORIGINAL = re.compile(r"\{\{original\}\}", re.IGNORECASE)
_HEADING = re.compile(r"^## (.+?) *$", re.MULTILINE)


def compose(fields: Mapping[str, str], name: str, called: str) -> str:
    parts = [with_name(_as_written("system_prompt", fields, name), called) or _usual(name)]
    for title, field in SECTIONS.items():
        if body := with_name(_as_written(field, fields, name), called):
            parts.append(f"## {title}\n\n{body}")
    return "\n\n".join(parts) + "\n"


def take_apart(instructions: str, fields: Mapping[str, str], name: str, called: str) -> dict[str, str]:
    """The card's fields as the instructions now have them. One that was not edited is as its author wrote it."""
    if instructions.strip() == compose(fields, name, called).strip():
        return {field: fields.get(field, "") for field in FIELDS}
    found = _sections(instructions, SECTIONS | (EARLIER_SECTIONS if fields else {}))
    opening = found["system_prompt"]
    if not fields.get("system_prompt", "").strip():
        # Other frontends would replace their whole system prompt with it, but for `{{original}}`.
        opening = opening.replace(_usual(name), "").strip()
        if opening and found["description"]:
            found["system_prompt"] = _joined("{{original}}", opening)
        else:
            found |= {"system_prompt": "", "description": opening or found["description"]}
    edited = {}
    for field, text in found.items():
        written = _as_written(field, fields, name)
        if text in (with_name(written, called), as_plain_text(written, called), _plain(field, fields, called)):
            edited[field] = fields.get(field, "")
        else:
            edited[field] = text.replace(EXAMPLE_MARK, "<START>").replace(_usual(name), "{{original}}")
    return edited


def _usual(name: str) -> str:
    return f"You are {name}. Stay in character, and write only your own part of the story."


def _plain(field: str, fields: Mapping[str, str], called: str) -> str:
    return as_plain_text(fields.get(field, ""), called)


def _as_written(field: str, fields: Mapping[str, str], name: str) -> str:
    text = fields.get(field, "")
    if field == "system_prompt":
        # Only here is there an original: the line that a card without a system prompt gets.
        return _ORIGINAL.sub(lambda _: _usual(name), text)
    if field == "mes_example" and _START.search(text):
        return _joined(*(f"{EXAMPLE_MARK}\n{chat.strip()}" for chat in _START.split(text) if chat.strip()))
    return text


def _sections(instructions: str, titles: Mapping[str, str]) -> dict[str, str]:
    """A section of the author's own stays with the one before it, unless that is dialogue or lore."""
    found = dict.fromkeys(FIELDS, "")
    field, (opening, *rest) = "system_prompt", _HEADING.split(instructions)
    found[field] = opening.strip()
    for title, body in zip(rest[::2], rest[1::2], strict=True):
        if title in titles and not found.get(titles[title]):
            field = titles[title]
            found[field] = body.strip()
        else:
            field = "description" if field in ("mes_example", "first_mes", "lore") else field
            found[field] = _joined(found[field], f"## {title}{body}".strip())
    return found


def _joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
