"""ClickHouse's library build aborts when a peer resets an idle native connection, which servers
do to each other after a cancelled read. A relay between them turns each reset into a close."""

import contextlib
import socket
import threading


def _pump(source: socket.socket, sink: socket.socket) -> None:
    """Reads to the end even if the sink is gone: closing on unread bytes would send a reset."""
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            with contextlib.suppress(OSError):
                sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _relay(client: socket.socket, port: int) -> None:
    with (
        contextlib.suppress(OSError),
        client,
        socket.create_connection(("127.0.0.1", port)) as server,
    ):
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        upward = threading.Thread(target=_pump, args=(client, server), daemon=True)
        upward.start()
        _pump(server, client)
        upward.join()


def shielded(port: int) -> int:
    """A port that leads to that one, for as long as the process lives."""
    listener = socket.create_server(("127.0.0.1", 0))

    def serve() -> None:
        while True:
            threading.Thread(target=_relay, args=(listener.accept()[0], port), daemon=True).start()

    threading.Thread(target=serve, daemon=True).start()
    return int(listener.getsockname()[1])
