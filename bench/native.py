"""What native queries cost, beside HAProxy in TCP mode, in front of a real ClickHouse."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from clickhouse_driver import Client

from bench import peers
from bench.forwarding import GIGABYTE, cpu_of
from bench.report import report, side_by_side
from harness.clickhouse import ClickHouse
from harness.gateway import OPTIMIZED, Gateway
from harness.sql import Sql

QUERIES = 1000
ROW_BYTES = 1024


def small_queries(port: int) -> float:
    with Client("127.0.0.1", port=port) as client:
        for _ in range(QUERIES):
            client.execute("SELECT 1")
    return QUERIES / 1e6


def transfer(server: Sql, statement: str, port: int) -> float:
    """The server is its own client, through remote()."""
    server.text(statement.format(port=port), network_compression_method="none")
    return 1


def run(folder: Path) -> None:
    with (
        ClickHouse(folder / "clickhouse") as server,
        Gateway(
            folder / "chgate",
            server.url,
            OPTIMIZED,
            threads=1,
            upstream_native=f"127.0.0.1:{server.native_port}",
        ) as gateway,
        peers.haproxy(folder / "haproxy", server.native_port, "tcp") as haproxy,
    ):
        gateway.port = gateway.native_port
        each = {"chgate": gateway, "HAProxy": haproxy}
        rows = (
            f"SELECT materialize(repeat('x', {ROW_BYTES})) "
            f"AS s FROM numbers({GIGABYTE // ROW_BYTES})"
        )
        server.sql.text(f"CREATE VIEW source AS {rows}")
        server.sql.text("CREATE TABLE sink ENGINE = Null EMPTY AS SELECT * FROM source")
        down = "SELECT * FROM remote('127.0.0.1:{port}', default.source) FORMAT Null"
        up = "INSERT INTO FUNCTION remote('127.0.0.1:{port}', default.sink) SELECT * FROM source"
        loads: list[tuple[str, str, Callable[[int], float]]] = [
            ("CPU per small native query", "µs", small_queries),
            ("CPU per native GB down", "s", partial(transfer, server.sql, down)),
            ("CPU per native GB up", "s", partial(transfer, server.sql, up)),
        ]
        for work, unit, measure in loads:
            costs = {name: partial(cpu_of, proxy, measure) for name, proxy in each.items()}
            report(work, unit, side_by_side(costs, 3), "at most HAProxy's")
        report(
            "Peak memory after that",
            "MB",
            {name: one.memory_bytes() / 1e6 for name, one in each.items()},
        )
