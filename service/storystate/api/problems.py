"""The one place where exceptions become HTTP answers."""

import logging
import re
from typing import Any

import msgspec.inspect
from litestar import Request, Response
from litestar.exceptions import (
    HTTPException,
    MethodNotAllowedException,
    NotFoundException,
    ValidationException,
)
from litestar.params import ParameterKwarg
from litestar.typing import FieldDefinition

from storystate.contracts.names import explained
from storystate.errors import Invalid, NotFound, Problem, ProblemDocument, ServerProblem, Unavailable
from storystate.models.failures import ModelProblem, Refusal, unquoted
from storystate.storage.redis.transaction import Stale
from storystate.telemetry import refusals

MEDIA_TYPE = "application/problem+json"
READ_METHODS = ("GET", "HEAD")

# For a route's `opt`: it writes in several steps, so one that was not applied says nothing of those before it.
STEPWISE = {"stepwise": True}

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}

logger = logging.getLogger(__name__)


def problem_response(request: Request[Any, Any, Any], error: Exception) -> Response[ProblemDocument]:
    problem = as_problem(request, error)
    document = problem.document()
    if request.method in READ_METHODS:
        document.outcome = None
    elif document.outcome and _is_stepwise(request):
        document.outcome = "unknown"
    headers = headers_for(problem) | (getattr(error, "headers", None) or {})
    return Response(document, status_code=problem.status, media_type=MEDIA_TYPE, headers=headers)


def _is_stepwise(request: Request[Any, Any, Any]) -> bool:
    handler = request.scope.get("route_handler")
    return handler is not None and "stepwise" in handler.opt


def headers_for(problem: Problem) -> dict[str, str]:
    return _HEADERS.get(problem.status, {})


def as_problem(request: Request[Any, Any, Any], error: Exception) -> Problem:
    """Also notes, for the count of requests, which limit refused this one."""
    problem = _problem_of(request, error)
    scope: Any = request.scope
    if not isinstance(error, Refusal):
        scope["refused_for"] = refusals.limit_behind(problem)
    elif problem.status == 429:
        scope["refused_for"] = refusals.PROVIDER
    return problem


def _problem_of(request: Request[Any, Any, Any], error: Exception) -> Problem:
    match error:
        case ModelProblem() if getattr(request.scope.get("auth"), "is_token", False):
            return unquoted(error)
        case Problem():
            return error
        case Stale():
            return Unavailable("The data changed while it was being read. Retry.")
        case ValidationException():
            return Invalid(_validation_detail(request, error))
        case NotFoundException():
            return NotFound("There is no such route. /openapi.json lists them all.")
        case MethodNotAllowedException():
            return _with_status(
                405, f"This route does not take {request.method}. The Allow header lists what it takes."
            )
        case HTTPException() if error.status_code < 500:
            return _with_status(error.status_code, error.detail)
    logger.error("%s %s failed", request.method, request.scope.get("path_template"), exc_info=error)
    return ServerProblem("The service failed. The operator's log has the cause.", "unknown")


def _with_status(status: int, detail: str) -> Problem:
    problem = Problem(detail)
    problem.status = status
    return problem


def _validation_detail(request: Request[Any, Any, Any], error: ValidationException) -> str:
    if not isinstance(error.extra, list):
        return f"{error.detail}."
    return " ".join(_described(request, fault) for fault in error.extra)


def _described(request: Request[Any, Any, Any], fault: dict[str, str]) -> str:
    key, message = fault.get("key", "data"), explained(fault["message"])
    if message == "'data'":
        return "The request needs a JSON body."
    parameter = None if fault.get("source") == "body" else _parameter(request, key)
    if message.startswith("Invalid enum value") and (field := parameter or request.route_handler.parsed_data_field):
        path = [] if parameter else re.findall(r"[^.\[\]]+", key)
        choices = _choices(msgspec.inspect.type_info(field.annotation), path)
        message += f". Use one of: {', '.join(choices)}" if choices else ""
    if parameter and isinstance(parameter.kwarg_definition, ParameterKwarg):
        key = parameter.kwarg_definition.name or key
    return f"{'The body' if key == 'data' else f'`{key}`'} is wrong: {message}."


def _parameter(request: Request[Any, Any, Any], name: str) -> FieldDefinition | None:
    """Litestar tells a header or a query parameter by its name in the code, which the caller does not know."""
    handler: Any = request.route_handler
    signatures = (each.parsed_fn_signature for each in (handler, *handler.resolve_dependencies().values()))
    return next((each.parameters[name] for each in signatures if name in each.parameters), None)


def _choices(kind: msgspec.inspect.Type, path: list[str]) -> list[str]:
    """The values that the field at this path may have."""
    match kind:
        case msgspec.inspect.Metadata():
            return _choices(kind.type, path)
        case msgspec.inspect.UnionType():
            return [choice for each in kind.types for choice in _choices(each, path)]
        case msgspec.inspect.ListType():
            return _choices(kind.item_type, path[1:])
        case msgspec.inspect.StructType() if path:
            return next((_choices(each.type, path[1:]) for each in kind.fields if each.encode_name == path[0]), [])
        case msgspec.inspect.LiteralType():
            return list(map(str, kind.values))
        case msgspec.inspect.EnumType():
            return [str(member.value) for member in kind.cls]
    return []
