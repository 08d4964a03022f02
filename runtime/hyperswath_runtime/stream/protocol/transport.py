"""ZeroMQ sockets with bounded queues, which allow only local connections unless given keys."""

import ipaddress
import logging
import re
import socket as plain
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import zmq
from zmq.auth.thread import ThreadAuthenticator

from hyperswath_core.errors import HyperswathError, InputError
from hyperswath_runtime.stream.protocol import keys
from hyperswath_runtime.stream.protocol.wire import MAX_DATA_BYTES

Socket = zmq.Socket[bytes]
# These are plain ints, since each operation on pyzmq's enum flags takes a microsecond.
NOBLOCK, POLLIN, SNDMORE = int(zmq.NOBLOCK), int(zmq.POLLIN), int(zmq.SNDMORE)
LINGER_MS = 1000
LONGEST_WAIT_S = 86_400
# ZeroMQ silently drops the connection at this frame size. Frames between the protocol's limit
# and this one get a reply that says what is wrong.
MAX_FRAME_BYTES = 2 * MAX_DATA_BYTES
MAX_TOPIC_BYTES = 4096  # a subscriber sends only topics and its handshake


class StreamError(HyperswathError):
    """The other end refused, or did not answer."""


def no_answer(endpoint: str, timeout_s: float) -> StreamError:
    return StreamError(
        f"No runtime answered at {endpoint} in {timeout_s:g} s. Is `hyperswath run` listening "
        "there, and does it allow these keys?"
    )


def has_message(socket: Socket) -> bool:
    return bool(int(socket.get(zmq.EVENTS)) & POLLIN)


def send_frames(socket: Socket, frames: Sequence[Any], flags: int = 0, copy: bool = True) -> None:
    """Send a multipart message. `send_multipart`'s checks take longer than sending a short line."""
    for frame in frames[:-1]:
        socket.send(frame, flags | SNDMORE, copy)
    socket.send(frames[-1], flags, copy)


def milliseconds(timeout_s: float) -> int:
    """Convert a timeout to milliseconds, or raise InputError if it is out of range."""
    if not 0 <= timeout_s <= LONGEST_WAIT_S:
        raise InputError(f"A timeout is from 0 to {LONGEST_WAIT_S:,} s, not {timeout_s:g}.")
    return round(1000 * timeout_s)


class Transport:
    """Owns a ZeroMQ context and its sockets.

    `keys_folder` holds the keys of this end of the connection, whether runtime or client.
    """

    def __init__(self, keys_folder: Path | None = None) -> None:
        self.keys_folder = keys_folder
        self._context: zmq.Context[Socket] = zmq.Context()
        self._sockets: list[Socket] = []
        self._authenticator: ThreadAuthenticator | None = None

    def __enter__(self) -> "Transport":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def bind(self, kind: int, endpoint: str, receive_queue: int, send_queue: int) -> Socket:
        socket = self._socket(kind, endpoint, receive_queue, send_queue)
        if self.keys_folder:
            self._admit_only(self.keys_folder / keys.ALLOWED)
            socket.curve_server = True
        if endpoint.startswith("ipc://"):
            _require_free(Path(endpoint.removeprefix("ipc://")))
        try:
            socket.bind(endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:"))
        except zmq.ZMQError as error:
            raise InputError(
                f"Cannot listen on {endpoint}: {zmq.strerror(error.errno or 0)}."
            ) from error
        return socket

    def connect(self, kind: int, endpoint: str, receive_queue: int, send_queue: int) -> Socket:
        socket = self._socket(kind, endpoint, receive_queue, send_queue)
        if self.keys_folder:
            socket.curve_serverkey = keys.read_key(self.keys_folder / keys.RUNTIME_PUBLIC)[0]
        try:
            socket.connect(endpoint)
        except zmq.ZMQError as error:
            raise InputError(
                f"Cannot reach {endpoint}: {zmq.strerror(error.errno or 0)}."
            ) from error
        return socket

    def close(self, linger_ms: int = LINGER_MS) -> None:
        for socket in self._sockets:
            socket.close(linger_ms)
        if self._authenticator:
            self._authenticator.stop()
        self._context.term()

    def _socket(self, kind: int, endpoint: str, receive_queue: int, send_queue: int) -> Socket:
        if not is_local(endpoint) and not self.keys_folder:
            raise InputError(
                f"{endpoint} is not confined to this machine, so it needs keys. Make them with "
                "`hyperswath keys` and give --keys, or use ipc:// or tcp://127.0.0.1."
            )
        socket = self._context.socket(kind)
        self._sockets.append(socket)
        socket.rcvhwm, socket.sndhwm = receive_queue, send_queue
        socket.maxmsgsize = MAX_TOPIC_BYTES if kind == zmq.XPUB else MAX_FRAME_BYTES
        socket.linger, socket.ipv6 = 0, "[" in endpoint
        if self.keys_folder:
            socket.curve_publickey, socket.curve_secretkey = keys.read_own(self.keys_folder)
        return socket

    def _admit_only(self, allowed: Path) -> None:
        """Accept only the clients whose public keys are in the folder `allowed`.

        CURVE alone would accept any client that knows the runtime's public key.
        """
        if self._authenticator:
            return
        if not [keys.read_key(path) for path in allowed.glob("*.key")]:
            raise InputError(f"{allowed} lists no client. Give --keys the runtime's folder.")
        self._authenticator = ThreadAuthenticator(self._context, log=logging.getLogger("zmq.auth"))
        self._authenticator.start()
        self._authenticator.configure_curve("*", allowed)


def is_local(endpoint: str) -> bool:
    """Return True for an IPC or loopback endpoint. Raise InputError for a malformed one."""
    if re.fullmatch(r"ipc://.+", endpoint):
        return True
    address = re.fullmatch(r"tcp://\[?([\w.:*%-]+?)\]?:(\d{1,5})", endpoint)
    if not address or not 0 < int(address[2]) < 65536:
        raise InputError(f"{endpoint!r} is not an endpoint such as ipc://PATH or tcp://HOST:PORT.")
    return is_loopback(address[1])


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _require_free(path: Path) -> None:
    """Raise InputError if an IPC path is in use.

    ZeroMQ would delete whatever is there, be it a file or another runtime's socket.
    """
    if not path.exists():
        return
    if not path.is_socket():
        raise InputError(f"Cannot listen on ipc://{path}: a file of that name exists.")
    with plain.socket(plain.AF_UNIX) as probe:
        if probe.connect_ex(str(path)) == 0:
            raise InputError(f"Cannot listen on ipc://{path}: another program is listening there.")
