"""The ASGI application."""

from litestar import Litestar

from storystate.api import routes
from storystate.api.guard import guard
from storystate.api.problems import problem_response
from storystate.api.request import Call
from storystate.api.services import Services
from storystate.discovery import modules_in


def create_app(services: Services | None = None) -> Litestar:
    """Without services the application can describe itself, and no more."""
    app = Litestar(
        route_handlers=[handler for module in modules_in(routes) for handler in module.ROUTES],
        guards=[guard],
        request_class=Call,
        # Call enforces each tenant's own limits.
        request_max_body_size=None,
        exception_handlers={Exception: problem_response},
        lifespan=[] if services is None else [services.running()],
        openapi_config=None,
        logging_config=None,
    )
    app.state.services = services
    return app
