"""JSON Schema checks. Only a sandbox may import this: a schema can hold patterns and endless references."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import referencing
import regress
from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

_LONGEST_PROBLEM = 200
_MOST_PROBLEMS = 5


def _pattern(validator: Any, pattern: str, instance: object, schema: object) -> Iterator[ValidationError]:
    if isinstance(instance, str) and _regex(pattern).find(instance) is None:
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _regex(pattern: str) -> regress.Regex:
    """A schema's patterns are JavaScript's, not Python's."""
    try:
        return regress.Regex(pattern, "u")
    except regress.RegressError:
        return regress.Regex(pattern)


_Validator = validators.extend(Draft202012Validator, {"pattern": _pattern})  # type: ignore[no-untyped-call]
_FORMATS = FormatChecker(())
_FORMATS.checks("regex", raises=regress.RegressError)(
    lambda pattern: not isinstance(pattern, str) or bool(_regex(pattern))
)
_NOTHING_EXTERNAL: referencing.Registry[Any] = referencing.Registry()


def schema_problem(schema: Any) -> str | None:
    try:
        _Validator.check_schema(schema, format_checker=_FORMATS)
        resource = DRAFT202012.create_resource(schema)
        _resolve_references(resource, _NOTHING_EXTERNAL.resolver_with_root(resource))
    except SchemaError as error:
        return _describe(error)
    except Unresolvable as error:
        return f"$ref {error.ref!r} does not point into this schema, and nothing else may be referred to"
    return None


def _resolve_references(resource: referencing.Resource[Any], resolver: Any) -> None:
    for keyword in ("$ref", "$dynamicRef"):
        if isinstance(resource.contents, dict) and keyword in resource.contents:
            resolver.lookup(resource.contents[keyword])
    for inner in resource.subresources():
        _resolve_references(inner, resolver.in_subresource(inner))


def value_problems(schema: Any, value: object) -> list[str]:
    errors = _Validator(schema, registry=_NOTHING_EXTERNAL).iter_errors(value)
    return [_describe(best_match([error])) for error in islice(errors, _MOST_PROBLEMS)]


def _describe(error: ValidationError | SchemaError) -> str:
    place = error.json_path.removeprefix("$").removeprefix(".")
    message = error.message
    if len(message) > _LONGEST_PROBLEM:
        # A message quotes the value first and says what is wrong with it last.
        message = f"{message[: _LONGEST_PROBLEM // 4]}…{message[-_LONGEST_PROBLEM * 3 // 4 :]}"
    return f"{place}: {message}" if place else message
