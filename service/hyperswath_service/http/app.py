"""The HTTP application: its routes, its errors and the page."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from hyperswath_core import RELEASE
from hyperswath_core.errors import HyperswathError
from hyperswath_runtime.stream.protocol.transport import StreamError
from hyperswath_service.http.guard import OPEN_PATH, AccessGuard, refuse
from hyperswath_service.http.metrics import RequestTimer, make_registry
from hyperswath_service.http.routes import controls, detections, pixels, scoring, state
from hyperswath_service.refusal import Refusal
from hyperswath_service.service import Service

PAGE = Path(__file__).parents[1] / "page"
PAGE_POLICY = {"Content-Security-Policy": "default-src 'self'; img-src 'self' data:"}


def make_app(service: Service, token: str | None) -> FastAPI:
    app = FastAPIOffline(
        title="Hyperswath",
        summary="Context Mode and STIM on uploaded tiles and on a runtime's latest lines.",
        description="Arrays are (lines, samples, bands). Scores are float32, higher for a target "
        "and NaN where a pixel is not valid. Times are Unix seconds.",
        version=RELEASE,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.service, app.state.registry = service, make_registry(service)
    for routes in (scoring, pixels, detections, controls, state):
        app.include_router(routes.router)
    app.mount("/page", StaticFiles(directory=PAGE))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(PAGE / "index.html", headers=PAGE_POLICY)

    for kind in (HyperswathError, ValidationError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _answer_error)
    app.add_middleware(AccessGuard, token=token)
    app.add_middleware(RequestTimer, registry=app.state.registry)
    if token:
        description = app.openapi()
        description["components"]["securitySchemes"] = {
            "token": {"type": "http", "scheme": "bearer"}
        }
        description["security"] = [{"token": []}]
        description["paths"][OPEN_PATH]["get"]["security"] = []
    return app


async def _answer_error(request: Request, error: Exception) -> Response:
    """Turn an error from any route into the service's JSON error response."""
    if isinstance(error, Refusal):
        return refuse(error)
    if isinstance(error, HTTPException):
        if error.status_code != 405:
            return refuse(Refusal("not_found", "There is no such route; /docs lists them."))
        allowed = _allowed_methods(request) or "GET"
        answer = refuse(Refusal("wrong_method", f"This route takes {allowed}; see /docs."))
        answer.headers["Allow"] = allowed
        return answer
    if isinstance(error, ValidationError | RequestValidationError):
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "The body"
        return refuse(Refusal("bad_input", f"{field:.100}: {first['msg']}."))
    return refuse(
        Refusal("no_answer" if isinstance(error, StreamError) else "bad_input", str(error))
    )


def _allowed_methods(request: Request) -> str:
    """Return the methods that the request's path accepts, for the Allow header.

    Starlette would name only the methods of the first route with this path.
    """
    path = getattr(request.scope.get("route"), "path", request.url.path)
    return ", ".join(map(str.upper, request.app.openapi()["paths"].get(path, ())))
