"""HTTP on a bare socket, for tests that need to say exactly what is sent."""

import contextlib
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import BinaryIO
from urllib.parse import urlencode


@dataclass
class Response:
    status: int
    headers: list[tuple[str, str]] = field(default_factory=list)
    body: bytes = b""
    is_whole: bool = True
    interim: list[int] = field(default_factory=list)

    def header(self, name: str) -> str | None:
        return next((value for key, value in self.headers if key.lower() == name.lower()), None)


def request(
    body: bytes | list[bytes] | None = b"",
    method: str = "POST",
    path: str = "/",
    headers: Mapping[str, str] | None = None,
    version: str = "1.1",
    **parameters: object,
) -> bytes:
    """A list is sent as chunks. None sends no length."""
    lines = [f"{method} {path}{'?' * bool(parameters)}{urlencode(parameters)} HTTP/{version}"]
    lines += [f"{name}: {value}" for name, value in {"Host": "test", **(headers or {})}.items()]
    if isinstance(body, list):
        lines.append("Transfer-Encoding: chunked")
        body = b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in [*body, b""])
    elif body is not None:
        lines.append(f"Content-Length: {len(body)}")
    return "\r\n".join([*lines, "", ""]).encode() + (body or b"")


def read_head(stream: BinaryIO) -> tuple[str, list[tuple[str, str]]]:
    first = stream.readline().decode().strip()
    lines = iter(lambda: stream.readline().decode().strip(), "")
    return first, [
        (name, value.strip()) for name, _, value in (line.partition(":") for line in lines)
    ]


def read_response(stream: BinaryIO, has_body: bool = True) -> Response:
    response = Response(100)
    while response.status < 200:
        status_line, response.headers = read_head(stream)
        response.status = int(status_line.split()[1])
        response.interim += [response.status] * (response.status < 200)
    length = response.header("Content-Length")
    if not has_body or response.status == 204:
        return response
    if not response.header("Transfer-Encoding"):
        response.body = stream.read(int(length or -1))
        response.is_whole = length is None or len(response.body) == int(length)
        return response
    chunks = []
    while (size_line := stream.readline()) and (size := int(size_line, 16)):
        chunks.append(stream.read(size + 2)[:size])
    response.body, response.is_whole = b"".join(chunks), bool(size_line and stream.readline())
    return response


@contextlib.contextmanager
def connect(port: int) -> Iterator[tuple[socket.socket, BinaryIO]]:
    with socket.create_connection(("127.0.0.1", port), 120) as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with client.makefile("rb") as stream:
            yield client, stream


def exchange(port: int, raw: bytes) -> Response:
    with connect(port) as (client, stream):
        client.sendall(raw)
        return read_response(stream, not raw.startswith(b"HEAD"))


@contextlib.contextmanager
def scripted_server(serve: Callable[[socket.socket, BinaryIO], object]) -> Iterator[int]:
    """Yields the port of a server that calls serve for each connection, to inject faults."""

    def serve_one(connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as stream, contextlib.suppress(OSError):
            serve(connection, stream)

    def accept_all() -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=serve_one, args=listener.accept()[:1], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept_all, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)
