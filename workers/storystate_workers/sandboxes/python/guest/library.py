"""The standard library that agents get.

The engine is a snapshot of an interpreter with no file system, so a module exists only if it was imported
while the snapshot was taken. That includes what the library itself imports lazily, and time zone data.
"""

import importlib
import io
import zoneinfo
from importlib.resources import files

MODULES = """
    __future__ abc array ast asyncio base64 binascii bisect calendar cmath codecs collections collections.abc
    colorsys concurrent.futures contextlib contextvars copy csv dataclasses datetime decimal difflib enum
    fnmatch fractions functools graphlib hashlib heapq hmac html html.entities html.parser inspect io
    ipaddress itertools json keyword locale logging math numbers operator os pathlib pickle pprint queue
    random re reprlib secrets shlex statistics string struct textwrap time tomllib traceback types typing
    unicodedata urllib.parse uuid warnings weakref xml.etree.ElementTree zlib zoneinfo
    argparse configparser email.message email.parser email.policy email.utils getopt gettext gzip mimetypes
    plistlib quopri sched timeit
    _pylong _strptime annotationlib string.templatelib xml.parsers.expat
    encodings.ascii encodings.cp437 encodings.cp1252 encodings.idna encodings.latin_1 encodings.punycode
    encodings.raw_unicode_escape encodings.rot_13 encodings.unicode_escape encodings.utf_8_sig
    encodings.utf_16 encodings.utf_16_be encodings.utf_16_le encodings.utf_32 encodings.utf_32_be
    encodings.utf_32_le
"""


def embed() -> None:
    for name in MODULES.split():
        importlib.import_module(name)
    _embed_time_zones()


def _embed_time_zones() -> None:
    data = files("tzdata")
    zones = {key: (data / "zoneinfo" / key).read_bytes() for key in (data / "zones").read_text().split()}

    def open_zone(key: str) -> io.BytesIO:
        if key not in zones:
            raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
        return io.BytesIO(zones[key])

    zoneinfo.reset_tzpath(())
    vars(importlib.import_module("zoneinfo._common"))["load_tzdata"] = open_zone
    zoneinfo.available_timezones = lambda: set(zones)
