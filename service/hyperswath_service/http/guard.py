"""Access control.

If the service has a token, requests must carry it. Otherwise their Host must be a loopback name or
address. Requests made by other sites' pages are refused in both cases.
"""

import base64
import binascii
import hmac
import re

from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hyperswath_runtime.stream.protocol.transport import is_loopback
from hyperswath_service.refusal import CAUSES, Refusal

OPEN_PATH = "/healthz"  # the only path that needs no token
SECURITY_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"x-frame-options", b"DENY")]
# Extra headers for some causes. WWW-Authenticate makes a browser ask for the token as a password,
# and then send it with each of the page's requests.
REFUSAL_HEADERS = {
    "no_token": {"WWW-Authenticate": 'Basic realm="Hyperswath"'},
    "busy": {"Retry-After": "1"},
}


def refuse(refusal: Refusal) -> JSONResponse:
    """Return the JSON error response for a refusal."""
    cause = refusal.cause
    detail = str(refusal).encode(errors="replace").decode()  # it may quote a lone surrogate
    return JSONResponse(
        {"error": cause, "detail": detail}, CAUSES[cause][0], REFUSAL_HEADERS.get(cause)
    )


class AccessGuard:
    """ASGI middleware that refuses unwanted requests, and adds security headers to responses."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *SECURITY_HEADERS]
            await send(message)

        refusal = self._refusal_for(Headers(scope=scope), scope["path"])
        await (refuse(refusal) if refusal else self.app)(scope, receive, send_with_headers)

    def _refusal_for(self, headers: Headers, path: str) -> Refusal | None:
        host = headers.get("host", "").lower()
        # A web page can point its own domain at the loopback address (DNS rebinding), so the Host
        # is checked. With a token there is no need, because the page cannot know the token.
        if not self.token and not is_loopback(re.sub(r":\d+\Z", "", host)):
            return Refusal("foreign", "With no token, the Host must be localhost or its address.")
        own_origin = headers.get("origin", f"http://{host}") in (
            f"http://{host}",
            f"https://{host}",
        )
        # Browsers send no Origin when another site embeds a picture or a script, but they do send
        # Sec-Fetch-Site.
        embedded = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if not own_origin or (embedded and headers.get("sec-fetch-dest") != "document"):
            return Refusal("foreign", "Pages from other sites may not use this service.")
        if self.token and path != OPEN_PATH:
            offered = _offered_token(headers.get("authorization", ""))
            if not hmac.compare_digest(offered, self.token.encode()):
                return Refusal("no_token", "Give the token, as a Bearer token or as the password.")
        return None


def _offered_token(authorization: str) -> bytes:
    scheme, _, value = authorization.encode("latin-1").partition(b" ")
    if scheme.lower() == b"bearer":
        return value.strip()
    try:
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == b"basic" else b""
    except binascii.Error:
        return b""
