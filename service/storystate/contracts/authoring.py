"""What an editor for custom agents needs."""

from msgspec import Struct

from storystate.contracts.characters import Diagnostic
from storystate.contracts.jobs import Operation


class SourceFile(Struct, forbid_unknown_fields=True):
    path: str
    source: str


class FileChecked(Struct):
    # The id in the file's manifest, if it has one.
    agent: str | None
    diagnostics: list[Diagnostic]


class Starters(Struct):
    # The id that both have, to be replaced by the author's.
    agent: str
    plain: str
    composable: str


class LanguageView(Struct):
    name: str
    suffix: str
    starters: Starters
    # The bridge's types.
    declarations: SourceFile | None


class LanguageList(Struct):
    languages: list[LanguageView]


class ListLanguages(Operation):
    read_only = True


class CheckAgentFile(Operation):
    read_only = True
    file: SourceFile
