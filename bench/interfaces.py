"""Each statement through HTTP and the native protocol, at three sizes."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
from clickhouse_driver import Client
from deltalake import write_deltalake

from bench.postgres_data import Columns, Rig
from bench.report import report, seconds
from harness import azurite, lakes
from harness.clickhouse import ClickHouse
from harness.gateway import OPTIMIZED, Gateway
from harness.minio import BUCKET, KEYS, Minio
from harness.postgres import Postgres

SIZES = (100, 100_000, 1_000_000)
# Unlike the other benchmarks' rows, which the loads were tuned on.
READINGS: Columns = {
    "device text NOT NULL": "md5((n % 5000)::text)::uuid::text",
    "day date NOT NULL": "date '2025-01-01' + (n % 700)::int",
    "level float8": "nullif(n % 11, 0) * sin(n)",
    "price numeric(18, 4)": "n * 7919 % 100000007 / 10000.0",
    "remark text": """CASE WHEN n % 4 = 0 THEN 'Größe "' || n % 60 || '", geprüft' END""",
}
Send = Callable[[str], object]


def timed_statements(send: Send, source: str, database: str) -> Iterator[tuple[str, float]]:
    """`source` has {} where INTO goes."""
    once, synced = f"{database}.once", f"{database}.synced"
    imports = f"IMPORT FROM {source.format(f'INTO {once}')}"
    send(f"CREATE DATABASE {database}")
    yield "PREVIEW", seconds(partial(send, f"PREVIEW {imports}"))
    yield "IMPORT", seconds(partial(send, imports))
    yield "VERIFY", seconds(partial(send, f"VERIFY TABLE {once}"))
    steps = [f"SYNC TABLE {synced} FROM {source.format('')}", f"WAIT JOB {synced}"]
    yield "SYNC", seconds(lambda: list(map(send, steps)))
    send(f"CANCEL JOB {synced}")


def make_sources(rig: Rig, minio: Minio, azure: azurite.Azurite, rows: int) -> dict[str, str]:
    sql, name = rig.gateway.sql, f"rows{rows}"
    rig.create(name, READINGS, rows)
    sql.text(f"IMPORT FROM {rig.source(name)} INTO {name}")
    parquet = sql.raw(f"SELECT * FROM {name} FORMAT Parquet")
    minio.put(f"{name}.csv", sql.raw(f"SELECT * FROM {name} FORMAT CSVWithNames"))
    azure.put(f"{name}.parquet", parquet)
    table = pq.read_table(io.BytesIO(parquet))
    write_deltalake(f"s3://{BUCKET}/{name}", table, storage_options=lakes.delta_options(minio))
    return {
        "postgres": f"{rig.source(name)} {{}}",
        "s3": f"s3 '{minio.url(name)}.csv' {{}} WITH ({KEYS})",
        "azure": f"azure '{azure.url(name)}.parquet' {{}} WITH ({azurite.KEYS})",
        "delta": f"delta '{minio.url(name)}' {{}} WITH ({KEYS})",
    }


def run(folder: Path) -> None:
    with (
        Postgres(folder / "postgres", primary=None, ssl="off") as postgres,
        postgres.connect() as pg,
        Minio(folder / "minio") as minio,
        azurite.Azurite(folder / "azure") as azure,
        ClickHouse(folder / "clickhouse") as server,
        Gateway(
            folder / "chgate",
            server.url,
            OPTIMIZED,
            upstream_native=f"127.0.0.1:{server.native_port}",
        ) as gateway,
        Client("127.0.0.1", port=gateway.native_port) as native,
    ):
        interfaces: dict[str, Send] = {"HTTP": gateway.sql.text, "native": native.execute}
        rig = Rig(postgres, pg, server, gateway)
        for rows in SIZES:
            for kind, source in make_sources(rig, minio, azure, rows).items():
                figures = {}
                for interface, send in interfaces.items():
                    database = f"{kind}_{rows}_{interface}"
                    for statement, elapsed in timed_statements(send, source, database):
                        figures[f"{statement}, {interface}"] = elapsed
                    assert server.sql.value(f"SELECT count() FROM {database}.synced") == rows
                report(f"{rows:,} rows from {kind}", "s", dict(sorted(figures.items())))
