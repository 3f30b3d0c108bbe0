"""The HTTP API, the settings and the command line as plain data, and what today's lack of such a record."""

import json
from importlib import import_module

import click
import msgspec

from tests.released.python_names import all_modules

PROSE = {"description", "title", "summary", "tags", "deprecated", "allowEmptyValue", "allowReserved", "security"}
LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")


def api_digest(document):
    """By `METHOD /path` and by `$ref`, without the prose."""
    routes = {f"{verb.upper()} {path}": each for path, item in document["paths"].items() for verb, each in item.items()}
    schemas = {f"#/components/schemas/{name}": each for name, each in document["components"]["schemas"].items()}
    return {name: without_prose(each) for name, each in (routes | schemas).items()}


def tools_digest(character):
    """The arguments of a saved character's tools, and its commands with `@`."""
    tools = {each["function"]["name"]: without_prose(each["function"]["parameters"]) for each in character["tools"]}
    return json.loads(json.dumps(tools | {f"@{each['word']}": {} for each in character["commands"]}, default=float))


def without_prose(value):
    if isinstance(value, list):
        return [without_prose(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        # A field may itself be named `description`.
        key: {name: without_prose(each) for name, each in part.items()} if key == "properties" else without_prose(part)
        for key, part in value.items()
        if key not in PROSE
    }


class Comparison:
    """Yields what would break a client of the old digest. Schemas are matched by their place, not their name."""

    def __init__(self, old, new):
        self._old, self._new = old, new

    def routes(self):
        for name, route in self._old.items():
            if name.startswith("#"):
                continue
            if name in self._new:
                yield from (f"{name}: {fault}" for fault in self._route(route, self._new[name]))
            else:
                yield f"{name} is gone"

    def _route(self, old, new):
        if old["operationId"] != new["operationId"]:
            yield "has another operationId"
        yield from (f"is closed to {role}" for role in set(old.get("x-roles", ())) - set(new.get("x-roles", ())))
        yield from self.schema(_request(old), _request(new), "request", is_request=True)
        yield from self.schema(_responses(old), _responses(new), "response", is_request=False)

    def schema(self, old, new, place, *, is_request, within=()):
        if "$ref" in old and old["$ref"] in within:
            return
        within = (*within, old.get("$ref"))
        for option in _options(old, self._old):
            tried = [list(self._option(option, each, place, is_request, within)) for each in _options(new, self._new)]
            yield from min(tried, key=len)

    def _option(self, old, new, place, is_request, within):
        if "type" in new and new["type"] != old.get("type"):
            yield f"{place} is no longer {old.get('type', 'free')}"
        if allowed := _values(new):
            yield from (f"{place} lacks {each!r}" for each in _values(old) or ["other values"] if each not in allowed)
        yield from _stricter(old, new, place) if is_request else _less_certain(old, new, place)
        fields = new.get("properties", {})
        yield from (f"{place}.{name} is gone" for name in old.get("properties", {}).keys() - fields.keys())
        pairs = [(name, field, fields[name]) for name, field in old.get("properties", {}).items() if name in fields]
        pairs += [(key, old[key], new[key]) for key in ("items", "additionalProperties") if _both_have(old, new, key)]
        for name, before, after in pairs:
            yield from self.schema(before, after, f"{place}.{name}", is_request=is_request, within=within)


def _object(fields, required=()):
    return {"properties": fields, "required": list(required)}


def _bodies(holder):
    return {kind: each.get("schema", {}) for kind, each in holder.get("content", {}).items()}


def _request(route):
    parameters = {f"{each['in']}.{each['name']}": each for each in route.get("parameters", ())}
    required = [name for name, each in parameters.items() if each.get("required")]
    body = route.get("requestBody", {})
    fields = {name: each["schema"] for name, each in parameters.items()} | {"body": _object(_bodies(body))}
    return _object(fields, required + ["body"] * body.get("required", False))


def _responses(route):
    return _object(
        {
            status: _object(_bodies(each) | {name: {} for name in each.get("headers", ())})
            for status, each in route["responses"].items()
        }
    )


def _options(schema, digest):
    """Each plain schema that this one allows."""
    rest = {key: value for key, value in schema.items() if key not in ("$ref", "oneOf", "anyOf")}
    parts = [digest[schema["$ref"]]] if "$ref" in schema else schema.get("oneOf") or schema.get("anyOf")
    if not parts and isinstance(schema.get("type"), list):
        return [schema | {"type": kind} for kind in schema["type"]]
    return [option | rest for part in parts for option in _options(part, digest)] if parts else [schema]


def _values(schema):
    return [schema["const"]] if "const" in schema else schema.get("enum", [])


def _both_have(old, new, key):
    return isinstance(old.get(key), dict) and isinstance(new.get(key), dict)


def _stricter(old, new, place):
    yield from (
        f"{place}.{name} is now required" for name in set(new.get("required", ())) - set(old.get("required", ()))
    )
    tighter = [key for key in LOWER_BOUNDS if key in new and (key not in old or new[key] > old[key])]
    tighter += [key for key in UPPER_BOUNDS if key in new and (key not in old or new[key] < old[key])]
    tighter += ["pattern"] * ("pattern" in new and new["pattern"] != old.get("pattern"))
    tighter += ["set of fields"] * (new.get("additionalProperties") is False is not old.get("additionalProperties"))
    yield from (f"{place} has a tighter {key}" for key in tighter)
    if old.get("default") is not None and new.get("default") != old["default"]:
        yield f"{place} has another default"


def _less_certain(old, new, place):
    yield from (f"{place}.{name} may be absent" for name in set(old.get("required", ())) - set(new.get("required", ())))


def settings():
    """Each variable and each limit of a tenant, with its default and the values that it takes."""
    from storystate.contracts.limits import Limits
    from storystate.settings import FromEnvironment

    for path in all_modules():
        import_module(path)
    fields = [field for kind in (*FromEnvironment.__subclasses__(), Limits) for field in msgspec.structs.fields(kind)]
    found = {
        field.encode_name: {
            "default": "(required)" if field.required else field.default,
            "takes": without_prose(msgspec.json.schema(field.type, schema_hook=lambda _: {"type": "string"})),
        }
        for field in fields
    }
    return json.loads(json.dumps(found, default=str))


def setting_faults(old, new):
    for name, before in old.items():
        if name not in new:
            yield f"{name} is gone"
            continue
        if new[name]["default"] != before["default"]:
            yield f"{name} has another default"
        yield from Comparison(old, new).schema(before["takes"], new[name]["takes"], name, is_request=True)
    yield from (f"{name} is required" for name in new.keys() - old.keys() if new[name]["default"] == "(required)")


def commands():
    """By command, then by flag. An argument's name is its position."""
    from storystate import cli
    from storystate.discovery import modules_in
    from storystate_workers.authoring.__main__ import agent

    found = {command.name: command for module in modules_in(cli) for command in module.COMMANDS}
    found |= {f"agent {name}": command for name, command in agent.commands.items()}
    return {name: _parameters(command) for name, command in found.items()}


def command_faults(old, new):
    for name, flags in old.items():
        if name not in new:
            yield f"{name} is gone"
            continue
        for flag, facts in flags.items():
            now = new[name].get(flag, {})
            yield from (
                f"{name} {flag} lost its {key}" for key in facts.keys() - {"required"} if now.get(key) != facts[key]
            )
        for flag, now in new[name].items():
            if now.get("required") and not flags.get(flag, {}).get("required"):
                yield f"{name} {flag} is now required"


def _parameters(command):
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    found = {}
    for parameter in command.params:
        info = parameter.to_info_dict()
        facts = {key: info[key] for key in ("required", "default", "envvar") if info.get(key)}
        facts |= {"nargs": info["nargs"], "is_flag": info.get("is_flag", False)}
        facts |= {f"choice {each}": True for each in info["type"].get("choices", ())}
        names = [str(arguments.index(parameter))] if parameter in arguments else info["opts"] + info["secondary_opts"]
        found |= dict.fromkeys(names, facts)
    return found
