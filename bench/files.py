"""IMPORT beside the hand-written INSERT ... SELECT that it replaces, from MinIO."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.delay import Delayed
from bench.report import report, seconds, side_by_side
from harness.clickhouse import ClickHouse, clickhouse_client
from harness.gateway import OPTIMIZED, Gateway
from harness.minio import ACCESS_KEY, KEYS, SECRET_KEY, Minio
from harness.sql import Sql, quote

TABLE = (
    "(id UInt64, at DateTime('UTC'), user_id UInt32, kind LowCardinality(String), url String,"
    " amount Float64, quantity UInt8) ENGINE = MergeTree ORDER BY (kind, at)"
)
# What chgate chooses for these rows.
CREATED_STORAGE = "ENGINE = MergeTree ORDER BY at SETTINGS allow_nullable_key = 1"
# Wider types than the table's, as other systems write them, so that every check is needed.
ROWS = (
    "SELECT toInt64(number) AS id, toDateTime64(1700000000 "
    "+ intDiv(number, 7), {scale}, 'UTC') AS at,"
    " toInt64(cityHash64(number) % 1000000) AS user_id, "
    "['view', 'click', 'buy'][number % 3 + 1] AS kind,"
    " concat('https://example.com/item/', toString(cityHash64(number, 1) % 100000)) AS url,"
    " cityHash64(number, 2) % 100000 / 100 AS amount, "
    "toInt32(number % 9) AS quantity FROM numbers({rows})"
)
WIDE_COLUMNS = [
    ("UInt32", "cityHash64(number, {n}) % 1000"),
    ("Float64", "cityHash64(number, {n}) % 1000 / 4"),
    ("String", "concat('w', toString(cityHash64(number, {n}) % 1000))"),
] * 333
WIDE_TABLE = "(id UInt64, {}) ENGINE = MergeTree ORDER BY id".format(
    ", ".join(f"k{n} {spelling}" for n, (spelling, _) in enumerate(WIDE_COLUMNS))
)
WIDE_ROWS = "SELECT number AS id, {} FROM numbers({{rows}})".format(
    ", ".join(f"{sql.format(n=n)} AS k{n}" for n, (_, sql) in enumerate(WIDE_COLUMNS))
)
FORMATS = {"parquet": "Parquet", "csv": "CSVWithNames", "jsonl": "JSONEachRow"}
STORE_DELAY_SECONDS = 0.02


@dataclass
class Workload:
    rows: int
    files: int
    extension: str
    rounds: int = 3
    target: str = "no slower"
    is_created: bool = False
    is_wide: bool = False
    is_distant: bool = False
    is_native: bool = False

    @property
    def format(self) -> str:
        return FORMATS[self.extension.split(".")[0]]

    @property
    def title(self) -> str:
        traits = {
            "of 1,000 columns": self.is_wide,
            "20 ms away": self.is_distant,
            "into a new table": self.is_created,
            "by clickhouse-client": self.is_native,
        }
        files = f"{self.rows:,} rows in {self.files:,} {self.extension} files"
        return ", ".join([files, *(trait for trait, holds in traits.items() if holds)])


WORKLOADS = {
    "parquet": Workload(10_000_000, 40, "parquet", 5),
    "parquet-native": Workload(10_000_000, 40, "parquet", is_native=True),
    "csv": Workload(10_000_000, 40, "csv"),
    "csv-created": Workload(10_000_000, 40, "csv", is_created=True),
    "csv-gzip": Workload(2_000_000, 8, "csv.gz"),
    "csv-wide": Workload(50_000, 4, "csv", 1, is_wide=True),
    "json": Workload(5_000_000, 20, "jsonl"),
    "json-created": Workload(5_000_000, 20, "jsonl", is_created=True),
    "json-gzip": Workload(2_000_000, 8, "jsonl.gz"),
    "json-wide": Workload(50_000, 4, "jsonl", 1, is_wide=True),
    "small": Workload(200_000, 2000, "parquet"),
    "distant": Workload(100_000, 1000, "parquet", 1, "a third", is_distant=True),
    "tiny-parquet": Workload(100, 1, "parquet", 9, "under 0.15 s"),
    "tiny-csv": Workload(100, 1, "csv", 9, "under 0.15 s"),
    "tiny-json": Workload(100, 1, "jsonl", 9, "under 0.15 s"),
    "tiny-native": Workload(100, 1, "parquet", 9, "", is_native=True),
}


def counted(sql: Sql, elapsed: float, rows: int) -> float:
    assert sql.value("SELECT count() FROM t") == rows
    sql.text("DROP TABLE t SYNC")
    return elapsed


def function(url: str, work: Workload) -> str:
    return f"s3('{url}', '{ACCESS_KEY}', '{SECRET_KEY}', '{work.format}')"


def write_files(server: Sql, minio: Minio, work: Workload) -> str:
    """Gives their pattern. Workloads of the same files share them."""
    prefix = f"{work.rows}-{work.files}-{work.extension}/"
    each = work.rows // work.files
    into = function(minio.url(f"{prefix}{{_partition_id}}.{work.extension}"), work)
    for first in range(0, 0 if minio.keys(prefix) else work.files, 500):
        select = (WIDE_ROWS if work.is_wide else ROWS).format(
            scale=6 * (work.format == "Parquet"),
            rows=f"{first * each}, {min(500, work.files - first) * each}",
        )
        server.text(f"INSERT INTO FUNCTION {into} PARTITION BY intDiv(id, {each}) {select}")
    return minio.url(f"{prefix}*.{work.extension}")


def compare(server: ClickHouse, gateway: Gateway, url: str, work: Workload) -> None:
    def timed(through: ClickHouse | Gateway, statement: str) -> float:
        if not work.is_created:
            server.sql.text(f"CREATE TABLE t {WIDE_TABLE if work.is_wide else TABLE}")
        send = through.sql.text
        wrapped = f"SELECT * FROM chgate({quote(statement)})" if through is gateway else statement
        by_client = partial(clickhouse_client, through.native_port, wrapped)
        elapsed = seconds(by_client if work.is_native else partial(send, statement))
        return counted(server.sql, elapsed, work.rows)

    into = f"CREATE TABLE t {CREATED_STORAGE} AS" if work.is_created else "INSERT INTO t"
    contenders = {
        "chgate": partial(timed, gateway, f"IMPORT FROM s3 '{url}' INTO t WITH ({KEYS})"),
        "hand-written": partial(timed, server, f"{into} SELECT * FROM {function(url, work)}"),
    }
    report(work.title, "s", side_by_side(contenders, work.rounds), work.target)


def very_many_files(folder: Path, gateway: Gateway) -> None:
    for count in (10_000, 100_000):
        (folder / str(count)).mkdir()
        for number in range(count):
            (folder / str(count) / f"{number}.csv").write_text(f"id\n{number}\n")
        gateway.sql.text(f"CREATE TABLE old{count} (id UInt32) ENGINE = MergeTree ORDER BY id")
        figures = {
            f"{age} table, s": seconds(
                partial(
                    gateway.sql.text, f"IMPORT FROM file '{folder}/{count}/*' INTO {age}{count}"
                )
            )
            for age in ("old", "new")
        }
        figures["chgate's peak MB"] = gateway.memory_bytes() / 1e6
        report(f"{count:,} one-row CSV files", "s and MB", figures, "linear time, flat memory")


def wide_files(folder: Path, gateway: Gateway) -> None:
    cells = ["17", "0.25", "word", "2024-01-02", "2024-01-02 10:00:00"]
    for width in (100, 1000):
        file = folder / f"wide{width}.csv"
        header = ",".join(f"k{number}" for number in range(width))
        file.write_text(header + ("\n" + ",".join(cells * (width // len(cells)))) * 100)
        elapsed = seconds(partial(gateway.sql.text, f"IMPORT FROM file '{file}' INTO wide{width}"))
        report(f"100 CSV rows of {width:,} columns", "s", {"chgate": elapsed}, "linear time")


def run(folder: Path) -> None:
    wanted = os.environ.get("WORKLOADS", " ".join([*WORKLOADS, "wide", "many"])).split()
    with (
        ClickHouse(folder / "clickhouse") as server,
        Minio(folder / "minio") as minio,
        Delayed(folder / "delay", minio.port, STORE_DELAY_SECONDS) as distant,
        Gateway(
            folder / "chgate",
            server.url,
            OPTIMIZED,
            upstream_native=f"127.0.0.1:{server.native_port}",
        ) as gateway,
    ):
        for name in wanted:
            if name == "many":
                very_many_files(folder, gateway)
            elif name == "wide":
                wide_files(folder, gateway)
            else:
                work = WORKLOADS[name]
                url = write_files(server.sql, minio, work)
                if work.is_distant:
                    url = url.replace(minio.endpoint, distant.endpoint)
                compare(server, gateway, url, work)
