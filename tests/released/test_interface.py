"""Today's routes, settings and flags have all that the release's had. If a test here fails, mend the code."""

import json
from functools import reduce
from operator import getitem

import pytest

from storystate.api.openapi import openapi_document
from storystate.contracts.limits import Limits
from tests.released import interface
from tests.released.release import recorded

CALLS = "POST /v1/conversations/{conversation_id}/tool-calls"
SCHEMAS = "#/components/schemas/"
GONE = object()


def route_faults(old, new):
    return interface.Comparison(old, new).routes()


def test_the_api_has_every_released_route_field_and_status():
    today = interface.api_digest(json.loads(openapi_document()))
    assert list(route_faults(recorded("api.json"), today)) == []


def test_every_released_setting_and_limit_has_its_default_and_takes_the_same_values():
    assert list(interface.setting_faults(recorded("settings.json"), interface.settings())) == []


def test_every_released_command_has_its_flags():
    assert list(interface.command_faults(recorded("commands.json"), interface.commands())) == []


@pytest.mark.parametrize(
    ("file", "path", "value", "fault"),
    [
        ("api.json", [CALLS], GONE, "is gone"),
        ("api.json", [CALLS, "responses", "200"], GONE, "response.200 is gone"),
        ("api.json", [CALLS, "parameters"], [], "request.header.Idempotency-Key is gone"),
        ("api.json", [CALLS, "x-roles"], ["author"], "is closed to player"),
        ("api.json", [SCHEMAS + "Toast", "properties", "text"], GONE, "toasts.items.text is gone"),
        ("api.json", [SCHEMAS + "Toast", "properties", "text", "type"], "integer", "text is no longer string"),
        ("api.json", [SCHEMAS + "Toast", "required"], [], "text may be absent"),
        ("api.json", [SCHEMAS + "StoreUpload", "required"], ["store", "why"], "why is now required"),
        ("settings.json", ["STORYSTATE_MODEL"], GONE, "is gone"),
        ("settings.json", ["STORYSTATE_MODEL", "default"], "large", "has another default"),
        ("settings.json", ["STORYSTATE_WORKER_JOBS", "takes", "minimum"], 2, "has a tighter minimum"),
        ("settings.json", ["STORYSTATE_LOG_LEVEL", "takes", "enum"], ["info"], "lacks 'debug'"),
        ("settings.json", ["STORYSTATE_NEW"], {"default": "(required)"}, "is required"),
        ("commands.json", ["restore"], GONE, "is gone"),
        ("commands.json", ["restore", "--check"], GONE, "--check lost its nargs"),
        ("commands.json", ["serve", "--port", "default"], 80, "--port lost its default"),
        ("commands.json", ["serve", "--new"], {"required": True}, "--new is now required"),
    ],
)
def test_a_break_is_noticed(file, path, value, fault):
    faults = {"api.json": route_faults, "settings.json": interface.setting_faults}.get(file, interface.command_faults)
    broken = recorded(file)
    holder = reduce(getitem, path[:-1], broken)
    if value is GONE:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    assert fault in "\n".join(faults(recorded(file), broken))


def test_a_new_limit_stands_apart_from_those_that_the_release_reads():
    assert set(Limits.__struct_fields__) <= recorded("settings.json").keys(), "Declare it in LaterLimits."
