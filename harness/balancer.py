"""Stands in for ClickHouse Cloud's front: a load balancer over real replicas."""

import contextlib
import itertools
import random
import re
import socket
import socketserver
import threading
from collections.abc import Sequence
from io import BufferedIOBase
from typing import Self

from harness.clickhouse import ClickHouse

BAD_GATEWAY = (
    b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 11\r\nConnection: close\r\n\r\nBad Gateway"
)
LAG_SECONDS = 0.2


def _read_head(stream: BufferedIOBase, limit: int = 1 << 21) -> bytes:
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        line = stream.readline()
        head += line
        if not line or len(head) > limit:
            raise ConnectionError("the head is cut or too large")
    return head


def _read_body(stream: BufferedIOBase, head: bytes) -> bytes:
    """With its framing."""
    if length := re.search(rb"(?im)^content-length: *(\d+)", head):
        return stream.read(int(length[1]))
    pieces = []
    size = int(bool(re.search(rb"(?im)^transfer-encoding: *chunked", head)))
    while size:
        line = stream.readline()
        size = int(line or b"0", 16)
        pieces += [line, stream.read(size + 2)]
    return b"".join(pieces)


class Balancer:
    """Sends each request to the next replica, with alter_sync = 0 as the default.

    Like nginx, it holds a response's head back until it is whole, answers 502 if that is larger
    than header_limit, and gives up on a server that is silent for idle_seconds. Before a share
    `lag` of the writes, it stops the other replicas' fetches for a moment."""

    def __init__(
        self,
        replicas: Sequence[ClickHouse],
        header_limit: int = 4096,
        idle_seconds: float = 120,
        lag: float = 0.3,
    ) -> None:
        self.header_limit = header_limit
        self.idle_seconds = idle_seconds
        self.lag = lag
        self.bad_gateways = 0
        self._replicas = replicas
        self._turns = itertools.cycle(replicas)
        self._random = random.Random(1)
        self._timers: list[threading.Timer] = []
        relay = self._relay

        class Handler(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                with contextlib.suppress(OSError):
                    relay(self.rfile, self.connection)

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler, False)
        self._server.daemon_threads = True
        self._server.request_queue_size = 128
        self._server.server_bind()
        self._server.server_activate()
        self.port = self._server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def _hold_fetches(self, replica: ClickHouse) -> None:
        def release() -> None:
            with contextlib.suppress(OSError):
                replica.sql.text("SYSTEM START FETCHES")

        replica.sql.text("SYSTEM STOP FETCHES")
        timer = threading.Timer(LAG_SECONDS, release)
        timer.start()
        self._timers.append(timer)

    def _relay(self, incoming: BufferedIOBase, client: socket.socket) -> None:
        head = _read_head(incoming)
        body = _read_body(incoming, head)
        head = re.sub(rb"(?im)^connection:.*\n", b"", head)[:-2] + b"Connection: close\r\n\r\n"
        head = head.replace(b" /?", b" /?alter_sync=0&", 1)
        chosen = next(self._turns)
        is_write = body.startswith((b"INSERT", b"ALTER")) or b"query=INSERT" in head
        if is_write and self._random.random() < self.lag:
            for replica in self._replicas:
                if replica is not chosen and replica.process:
                    self._hold_fetches(replica)
        with contextlib.ExitStack() as stack:
            try:
                address = ("127.0.0.1", chosen.port)
                server = stack.enter_context(socket.create_connection(address, self.idle_seconds))
                server.sendall(head + body)
                answer = stack.enter_context(server.makefile("rb"))
                response_head = _read_head(answer, self.header_limit)
            except OSError:
                self.bad_gateways += 1
                client.sendall(BAD_GATEWAY)
                return
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.sendall(response_head)
            while data := answer.read1():
                client.sendall(data)

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        for timer in self._timers:
            timer.join()
