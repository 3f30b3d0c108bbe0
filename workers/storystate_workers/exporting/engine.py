import codecs
from pathlib import Path

import msgspec
from PIL import AvifImagePlugin, Image

from storystate.errors import Conflict, Problem
from storystate_workers.engine.texts import Unreadable
from storystate_workers.exporting import containers
from storystate_workers.exporting.messages import WriteCard
from storystate_workers.importing.messages import Parsed
from storystate_workers.sandboxes.child import Engine, Host

_REQUEST = msgspec.msgpack.Decoder(WriteCard)


class ExportEngine(Engine):
    def handle(self, request: bytes, host: Host) -> Parsed[bytes]:
        try:
            return Parsed(containers.write(_REQUEST.decode(request)))
        except Unreadable as error:
            return Parsed(problem=Conflict(f"The character cannot be exported: {error}").document())
        except Problem as problem:
            return Parsed(problem=problem.document())


def load(cache: Path) -> ExportEngine:
    # A confined child can open no file, so what Python would import on first use is imported now.
    for encoding in ("utf-8-sig", "cp437"):
        codecs.lookup(encoding)
    Image.init()
    # Nor can it start a thread.
    AvifImagePlugin.DEFAULT_MAX_THREADS = 1
    return ExportEngine()
