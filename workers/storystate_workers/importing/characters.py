"""From a card and what its container holds to a character's files."""

from typing import Any

from storystate import avatars
from storystate.cards import CARD_FILE, asset_path, embedded_path, text_in
from storystate.contracts.limits import Limits
from storystate_workers.importing import assets, blank_greetings, cards, carried, foreign_books, foreign_cards, unplayed
from storystate_workers.importing.assets import Blob
from storystate_workers.importing.documents import Json, listed, object_in, objects_in
from storystate_workers.importing.messages import Project


def project_of(
    document: Any, blobs: dict[str, Blob], limits: Limits, notes: list[str], picture: bytes | None = None
) -> Project:
    """`picture` is the PNG that held the card."""
    document = foreign_cards.as_card(document)
    data = cards.data_of(document)
    if "character_book" in data:
        data["character_book"] = foreign_books.as_book(data["character_book"], notes)
    blobs = blobs | assets.take_out_data_urls(data)
    own = carried.take_from(data, notes)
    if not own:
        blank_greetings.close_gaps(data, notes)
    files = carried.unpack(own, data, blobs, limits, notes) if own else {}
    from_card = cards.files_of(document)
    if own:
        edited = [group for group, found in carried.digests_of(data).items() if own.digests.get(group) != found]
        if edited:
            notes.append(f"The card was edited after its export, so it replaces the character's {listed(edited)}.")
        files = {CARD_FILE: from_card[CARD_FILE]} | carried.with_edits(files, edited, from_card, limits)
    else:
        files = from_card
    notes += [*unplayed.in_card(document, data), *unplayed.in_book(object_in(data.get("character_book")))]
    wanted = assets.chosen(data, blobs, notes)
    if picture is not None:
        wanted = _avatar(picture, data, wanted, own, limits) | wanted
    return Project(files | assets.fitting(wanted, files.values(), limits, notes))


def _avatar(
    picture: bytes, data: Json, held: dict[str, Blob], own: carried.Carried | None, limits: Limits
) -> dict[str, Blob]:
    # The chunks would keep a second copy of every file.
    if own or held or len(picture) > limits.file_bytes:
        picture = avatars.bare_png(picture)
    if own:
        is_avatar = own.stand_in != carried.digest(picture)
    else:
        icon = avatars.main_icon(objects_in(data.get("assets"))) or {}
        is_avatar = asset_path(embedded_path(text_in(icon.get("uri")))) not in held
    return {avatars.AVATAR_FILE: Blob.of(picture)} if is_avatar else {}
