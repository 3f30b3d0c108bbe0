"""The ASGI application."""

from litestar import Litestar
from litestar.config.cors import CORSConfig

from storystate.api import routes
from storystate.api.access import guard
from storystate.api.problems import problem_response
from storystate.api.request import ApiRequest
from storystate.api.services import Services
from storystate.discovery import modules_in

EXPOSED_HEADERS = [
    "ETag",
    "Retry-After",
    "X-Trace-Id",
    "StoryState-Conversation",
    "StoryState-Turn",
    "StoryState-Parent",
    "StoryState-Parent-Source",
]


def create_app(services: Services) -> Litestar:
    origins = services.settings.cors_origins.replace(",", " ").split()
    app = Litestar(
        route_handlers=[handler for module in modules_in(routes) for handler in module.ROUTES],
        # As one of `guards` it would be given a copy of the route's handler for every request.
        before_request=guard,
        request_class=ApiRequest,
        # ApiRequest enforces each tenant's own limits.
        request_max_body_size=None,
        exception_handlers={Exception: problem_response},
        lifespan=[services.running()],
        cors_config=CORSConfig(allow_origins=origins, expose_headers=EXPOSED_HEADERS) if origins else None,
        openapi_config=None,
        logging_config=None,
    )
    app.state.services = services
    return app
