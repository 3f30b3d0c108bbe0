"""`@@is_greeting` counts a card's blank greetings too, and a character has none."""

import re

from storystate.card_macros import as_plain_text
from storystate.cards import text_in
from storystate_workers.importing.documents import Json, object_in, objects_in

_IS_GREETING = re.compile(r"^([ \t]*@@@?is_greeting[ \t]+)([0-9]{1,9})\b", re.MULTILINE)


def close_gaps(data: Json, notes: list[str]) -> None:
    """Changes the card itself, so that its greetings and its book agree in an export too."""
    others = data.get("alternate_greetings")
    written = [data.get("first_mes"), *(others if isinstance(others, list) else ())]
    kept = [place for place, text in enumerate(written) if as_plain_text(text_in(text), "?")]
    entries = objects_in(object_in(data.get("character_book")).get("entries"))
    bound = [entry for entry in entries if _IS_GREETING.search(text_in(entry.get("content")))]
    if not bound or kept == list(range(len(kept))):
        return
    places = {old: new for new, old in enumerate(kept)}
    for entry in bound:
        # An entry for a blank greeting gets a number that no greeting has.
        entry["content"] = _IS_GREETING.sub(
            lambda found: f"{found[1]}{places.get(int(found[2]), len(written))}", entry["content"]
        )
    data["first_mes"], *data["alternate_greetings"] = (written[place] for place in kept)
    notes.append("A blank greeting was left out, and the lore's `@@is_greeting` numbers were changed to match.")
