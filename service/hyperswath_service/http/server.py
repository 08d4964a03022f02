"""Running the HTTP server until a signal stops it."""

import logging
import signal
import socket
from types import FrameType

import uvicorn

from hyperswath_core.errors import InputError
from hyperswath_core.model.model import Model
from hyperswath_runtime.stream.protocol.transport import is_loopback
from hyperswath_service.http.app import make_app
from hyperswath_service.service import Service, ServiceSettings

log = logging.getLogger(__name__)

LEAST_TOKEN_LENGTH = 16
SHUTDOWN_S = 3


def serve(model: Model, settings: ServiceSettings, host: str, port: int, token: str | None) -> None:
    """Run the service until SIGINT or SIGTERM. A host other than loopback needs a token."""
    if token is None and not is_loopback(host.lower()):
        raise InputError(
            f"{host or 'An empty host'} is not confined to this machine, so it needs a token. Put "
            "one in HYPERSWATH_TOKEN, or give --token-file."
        )
    if token is not None and not (
        len(token) >= LEAST_TOKEN_LENGTH and token.isascii() and token.isprintable()
    ):
        raise InputError(
            f"The token must be one line of {LEAST_TOKEN_LENGTH} or more ASCII characters."
        )
    with _bind(host, port) as listener, Service(model, settings) as service:

        class Server(uvicorn.Server):
            def handle_exit(self, sig: int, frame: FrameType | None) -> None:
                # Only set a flag. If this took a lock, a second signal would deadlock on it.
                self.should_exit = True

            async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
                service.stopping.set()  # ends the live feeds, which uvicorn would wait for
                await super().shutdown(sockets)

        server = Server(
            uvicorn.Config(
                make_app(service, token),
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                timeout_graceful_shutdown=SHUTDOWN_S,
            )
        )
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        # The command line shows only this package's log, and a failed request must not go unseen.
        errors = logging.StreamHandler()
        errors.setLevel(logging.ERROR)
        logging.getLogger("uvicorn.error").addHandler(errors)
        listener.listen()
        shown = f"[{host}]" if ":" in host else host
        log.info("Serving on http://%s:%d/", shown, listener.getsockname()[1])
        server.run([listener])


def _bind(host: str, port: int) -> socket.socket:
    """Return a socket that is bound but not yet listening.

    Until the service is ready, clients are then refused instead of being kept waiting.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # asyncio turns Nagle's delay off only for sockets that name their protocol.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    return listener
