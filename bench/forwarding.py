"""What ordinary HTTP queries cost, beside HAProxy and nginx."""

import contextlib
import re
import resource
import socket
import statistics
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from bench import peers
from bench.report import report, seconds, side_by_side
from harness.gateway import OPTIMIZED, Gateway
from harness.service import Service
from harness.wire import connect, read_head, read_response, request, scripted_server

BLOCK = b"x" * 2**20
GIGABYTE = 2**30
SMALL = request(b"SELECT 1", headers={"X-ClickHouse-User": "default"}, database="default")
# The headers that ClickHouse gives SELECT 1, from a server that takes no time over it.
FIXED_ANSWER = (
    'add_header X-ClickHouse-Summary \'{"read_rows":"1","read_bytes":"1","written_rows":"0",'
    '"written_bytes":"0","total_rows_to_read":"1","elapsed_ns":"400000"}\';'
    "add_header X-ClickHouse-Query-Id 0b0e6f4c-55a1-4b52-9f0e-6d2f5c0a7e11;"
    "add_header X-ClickHouse-Format TabSeparated; add_header X-ClickHouse-Timezone UTC;"
    'keepalive_timeout 30 30; return 200 "1\\n";'
)
WRK_SCRIPT = (
    'wrk.method = "POST"; wrk.body = "SELECT 1"; wrk.headers["X-ClickHouse-User"] = "default"'
)


@contextlib.contextmanager
def proxies(folder: Path, port: int) -> Iterator[dict[str, Service]]:
    with (
        Gateway(folder / "chgate", f"http://127.0.0.1:{port}", OPTIMIZED, threads=1) as gateway,
        peers.haproxy(folder / "haproxy", port) as haproxy,
        peers.nginx_proxy(folder / "nginx", port) as nginx,
    ):
        yield {"chgate": gateway, "HAProxy": haproxy, "nginx": nginx}


def cpu_of(proxy: Service, work: Callable[[int], float]) -> float:
    """The proxy's CPU seconds for each unit of work; work returns how many it did."""
    before = proxy.cpu_seconds()
    units = work(proxy.port)
    return (proxy.cpu_seconds() - before) / units


def flood(script: Path, port: int) -> float:
    """Millions of requests, so that CPU seconds for each come out as microseconds."""
    command = [
        "wrk",
        "-t1",
        "-c32",
        "-d1s",
        "-s",
        str(script),
        f"http://127.0.0.1:{port}/?database=default",
    ]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in output, output
    return int(re.findall(r"(\d+) requests in", output)[0]) / 1e6


def latency(port: int) -> float:
    with connect(port) as (client, stream):

        def ask() -> None:
            client.sendall(SMALL)
            read_response(stream)

        return statistics.median(seconds(ask) for _ in range(2000)) * 1e6


def idle_megabytes(proxy: Service) -> float:
    with contextlib.ExitStack() as stack:
        for _ in range(10_000):
            client, stream = stack.enter_context(connect(proxy.port))
            client.sendall(SMALL)
            read_response(stream)
        return proxy.memory_bytes("VmRSS") / 1e6


def small_requests(folder: Path) -> None:
    script = folder / "post.lua"
    script.write_text(WRK_SCRIPT)
    with (
        peers.nginx(folder / "backend", FIXED_ANSWER) as backend,
        proxies(folder, backend.port) as each,
    ):
        costs = {
            name: partial(cpu_of, proxy, partial(flood, script)) for name, proxy in each.items()
        }
        report("CPU per small request", "µs", side_by_side(costs), "at most 0.9 x HAProxy")
        times = side_by_side(
            {name: partial(latency, one.port) for name, one in {**each, "direct": backend}.items()}
        )
        added = {name: times[name] - times["direct"] for name in each}
        report(f"Latency added to a direct {times['direct']:.0f} µs", "µs", added)
        report(
            "Memory at 10,000 idle connections",
            "MB",
            {name: idle_megabytes(proxy) for name, proxy in each.items()},
        )


def pour(connection: socket.socket, size: int) -> None:
    for _ in range(size // len(BLOCK)):
        connection.sendall(b"%x\r\n%s\r\n" % (len(BLOCK), BLOCK))
    connection.sendall(b"0\r\n\r\n")


def drain(stream: BinaryIO) -> None:
    while size := int(stream.readline(), 16):
        stream.read(size + 2)
    stream.readline()


def serve_bulk(connection: socket.socket, stream: BinaryIO) -> None:
    while line := read_head(stream)[0]:
        if line.startswith("POST"):
            drain(stream)
        connection.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        pour(connection, GIGABYTE if "SELECT" in line else 0)


def transfer(down: bool, port: int) -> float:
    with connect(port) as (client, stream):
        if down:
            client.sendall(request(None, "GET", query="SELECT * FROM t"))
        else:
            chunked = {"Transfer-Encoding": "chunked"}
            client.sendall(request(None, headers=chunked, query="INSERT INTO t FORMAT CSV"))
            pour(client, GIGABYTE)
        read_head(stream)
        drain(stream)
    return 1


def bulk(folder: Path) -> None:
    with scripted_server(serve_bulk) as port, proxies(folder, port) as each:
        for way in ("up", "down"):
            costs = {
                name: partial(cpu_of, proxy, partial(transfer, way == "down"))
                for name, proxy in each.items()
            }
            report(f"CPU per GB {way}, chunked", "s", side_by_side(costs, 3), "at most HAProxy's")
        report(
            "Peak memory after that",
            "MB",
            {name: proxy.memory_bytes() / 1e6 for name, proxy in each.items()},
        )


def run(folder: Path) -> None:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    small_requests(folder)
    bulk(folder / "bulk")
