"""The files that an author begins with."""

from functools import cache

from storystate.contracts.authoring import LanguageView, SourceFile, Starters
from storystate_workers.custom.loading import AGENTS_FOLDER
from storystate_workers.sandboxes.languages import Language

STARTER_ID = "mychar.starter"


@cache
def describe(language: Language) -> LanguageView:
    plain, composable = (
        (language.folder / "starters" / f"{kind}{language.suffix}").read_text() for kind in ("plain", "composable")
    )
    types = language.declarations
    declarations = SourceFile(f"{AGENTS_FOLDER}/{types.name}", types.read_text()) if types else None
    return LanguageView(language.name, language.suffix, Starters(STARTER_ID, plain, composable), declarations)
