"""The one place where exceptions become HTTP answers."""

import logging
from typing import Any

from litestar import Request, Response
from litestar.exceptions import (
    HTTPException,
    MethodNotAllowedException,
    NotFoundException,
    ValidationException,
)

from storystate.errors import Invalid, NotFound, Problem, ProblemDocument, ServerProblem, Unavailable
from storystate.storage.transaction import Stale

MEDIA_TYPE = "application/problem+json"
READ_METHODS = ("GET", "HEAD")

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}

logger = logging.getLogger(__name__)


def problem_response(request: Request[Any, Any, Any], error: Exception) -> Response[ProblemDocument]:
    problem = as_problem(request, error)
    document = problem.document()
    if request.method in READ_METHODS:
        document.outcome = None
    headers = headers_for(problem) | (getattr(error, "headers", None) or {})
    return Response(document, status_code=problem.status, media_type=MEDIA_TYPE, headers=headers)


def headers_for(problem: Problem) -> dict[str, str]:
    return _HEADERS.get(problem.status, {})


def as_problem(request: Request[Any, Any, Any], error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case Stale():
            return Unavailable("The data changed while it was being read. Retry.")
        case ValidationException():
            return Invalid(_validation_detail(error))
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


def _validation_detail(error: ValidationException) -> str:
    if not isinstance(error.extra, list):
        return f"{error.detail}."
    return " ".join(map(_described, error.extra))


def _described(fault: dict[str, str]) -> str:
    key, message = fault.get("key", "data"), fault["message"]
    if "matching regex" in message and "x00" in message:
        message = "Expected an id, which has no slash or control character and is not `.` or `..`"
    if message == "'data'":
        return "The request needs a JSON body."
    return f"{'The body' if key == 'data' else f'`{key}`'} is wrong: {message}."
