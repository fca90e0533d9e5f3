"""What running jobs do to the queries that pass through."""

import statistics
import threading
from pathlib import Path

from bench.files import ROWS, TABLE
from bench.forwarding import SMALL
from bench.report import report, seconds
from harness.clickhouse import ClickHouse
from harness.gateway import OPTIMIZED, Gateway
from harness.wire import connect, read_response

REQUESTS = 3000


def percentiles(ports: dict[str, int]) -> dict[str, list[float]]:
    """In milliseconds. The two take turns, so that both meet the same load."""
    times: dict[str, list[float]] = {name: [] for name in ports}
    with connect(ports["chgate"]) as through, connect(ports["direct"]) as direct:
        for _ in range(REQUESTS):
            for name, (client, stream) in (("chgate", through), ("direct", direct)):
                sent = seconds(lambda: client.sendall(SMALL))  # noqa: B023
                times[name].append(1e3 * (sent + seconds(lambda: read_response(stream))))  # noqa: B023
    return {name: statistics.quantiles(values, n=100) for name, values in times.items()}


def run(folder: Path) -> None:
    with (
        ClickHouse(folder / "clickhouse") as server,
        Gateway(folder / "chgate", server.url, OPTIMIZED) as gateway,
    ):
        rows = ROWS.format(scale=6, rows=2_000_000)
        server.sql.text(f"INSERT INTO FUNCTION file('{folder}/a.parquet') {rows}")
        server.sql.text(f"CREATE TABLE t {TABLE}")
        load = f"IMPORT FROM file '{folder}/a.parquet' INTO t WITH (mode = 'replace')"
        over = threading.Event()

        def keep_importing() -> None:
            while not over.is_set():
                gateway.sql.text(load)

        importer = threading.Thread(target=keep_importing)
        importer.start()
        figures = percentiles({"chgate": gateway.port, "direct": server.port})
        over.set()
        importer.join()
        for rank, target in ((50, ""), (99, "within 2 ms of direct")):
            each = {name: cuts[rank - 1] for name, cuts in figures.items()}
            report(f"p{rank} of SELECT 1 while imports run", "ms", each, target)

        timings = {
            "chgate": seconds(lambda: gateway.sql.text("VERIFY TABLE t")),
            "importing": seconds(lambda: gateway.sql.text(load)),
        }
        report("VERIFY of 2,000,000 rows from Parquet", "s", timings, "at most 1.5 x importing")
