"""IMPORT FROM bigquery beside the manual procedure: export to a bucket, then INSERT ... FROM s3."""

import datetime as dt
import os
import time
from functools import partial
from pathlib import Path
from typing import Any

from bench.report import report, seconds, side_by_side
from harness.bigquery import PROJECT, Emulator
from harness.bigquery_front import Call, Front, Reply
from harness.clickhouse import ClickHouse
from harness.gateway import OPTIMIZED, Gateway
from harness.minio import ACCESS_KEY, BUCKET, KEYS, SECRET_KEY, Minio
from harness.sql import Sql, quote

ROWS, FILES = 10_000_000, 40
TABLES, EXPORT_SECONDS = 20, 2
SCHEMA = "timestamp TIMESTAMP NOT NULL, id INT64 NOT NULL, some_text STRING, amount NUMERIC"
TABLE = (
    "(timestamp DateTime64(6), id Int64, some_text String, amount Nullable(Decimal(38, 9)))"
    " ENGINE = MergeTree ORDER BY timestamp"
)
COLUMNS = "timestamp, id, ifNull(some_text, '') AS some_text, amount"
VALUES = (
    "SELECT toDateTime64(1700000000 + cityHash64(number) % 10000000, 6, 'UTC') AS timestamp,"
    " toInt64(number) AS id, if(number % 10 = 0, NULL, concat('https://example.com/item/',"
    " toString(cityHash64(number, 1) % 100000))) AS some_text,"
    " toNullable(toDecimal128(cityHash64(number, 2) % 100000, 9) / 100) AS amount"
    f" FROM numbers({ROWS})"
)

PARTITIONS, PARTITION_ROWS = 1000, 10_000
FIRST_DAY = dt.date(2020, 1, 1)


class Bench:
    def __init__(
        self, server: Sql, gateway: Sql, emulator: Emulator, front: Front, minio: Minio
    ) -> None:
        self.server, self.gateway, self.emulator = server, gateway, emulator
        self.front, self.minio = front, minio
        self.options = (
            f"credentials = {quote(front.identity.service_account())}, {KEYS},"
            f" staging = 'gs://{BUCKET}/staging', storage_endpoint = '{minio.endpoint}'"
        )
        self.export_began = self.export_seconds = 0.0

    def s3(self, key: str) -> str:
        return f"s3('{self.minio.url(key)}', '{ACCESS_KEY}', '{SECRET_KEY}', 'Parquet')"

    def copy_files(self, pattern: str, _: Path) -> int:
        """The emulator's table is empty. These files stand for its export."""
        for index in range(FILES):
            self.minio.client.copy_object(
                Bucket=BUCKET,
                Key=pattern.replace("*", f"{index:012}"),
                CopySource=f"{BUCKET}/rows/{index}.parquet",
            )
        return FILES

    def start_export_clock(self, call: Call) -> None:
        if call.method == "jobs.insert":
            self.export_began = time.perf_counter()

    def finish_reply(self, call: Call, reply: Any) -> None:
        if call.method == "tables.get":
            reply["numRows"] = str(ROWS)
        else:
            self.export_seconds = time.perf_counter() - self.export_began

    def timed_load(self, sql: Sql, statement: str) -> float:
        sql.text(f"CREATE TABLE t {TABLE}")
        if sql is self.server:  # Both read files that were just written.
            self.copy_files("by-hand/*.parquet", Path())
        self.export_seconds = 0
        elapsed = seconds(lambda: sql.text(statement))
        assert sql.value("SELECT count() FROM t") == ROWS
        sql.text("DROP TABLE t SYNC")
        return elapsed - self.export_seconds

    def large_table(self) -> None:
        self.emulator.run(f"CREATE TABLE local.big ({SCHEMA})")
        self.server.text(
            f"INSERT INTO FUNCTION {self.s3('rows/{_partition_id}.parquet')}"
            f" PARTITION BY intDiv(id, {ROWS // FILES}) {VALUES}"
            " SETTINGS output_format_parquet_compression_method = 'snappy'"
        )
        self.front.write = self.copy_files
        self.front.before, self.front.after = self.start_export_clock, self.finish_reply
        start = f"IMPORT FROM bigquery '{PROJECT}.local.big' INTO t"
        by_hand = f"INSERT INTO t SELECT {COLUMNS} FROM {self.s3('by-hand/*.parquet')}"
        same_table = f"{start} COLUMNS ({COLUMNS}) WITH ({self.options})"
        contenders = {
            "chgate": partial(self.timed_load, self.gateway, same_table),
            "hand-written": partial(self.timed_load, self.server, by_hand),
        }
        work = f"{ROWS:,} BigQuery rows in {FILES} files, export excluded"
        report(work, "s", side_by_side(contenders), "no slower")

    def changed_partition(self) -> None:
        mirrors = {"chgate": Mirror(self, PARTITIONS), "that partition alone": Mirror(self, 1)}
        figures = side_by_side({name: mirror.timed_round for name, mirror in mirrors.items()})
        work = f"One changed BigQuery partition among {PARTITIONS:,}, export excluded"
        report(work, "s", figures, "about the same")

    def dataset(self) -> None:
        self.emulator.run("CREATE SCHEMA many")
        for index in range(TABLES):
            self.emulator.run(
                f"CREATE TABLE many.t{index} AS SELECT id, CAST(id AS STRING) AS text"
                " FROM UNNEST(GENERATE_ARRAY(1, 100000)) AS id"
            )
        self.front.job_seconds = EXPORT_SECONDS
        start, end = f"IMPORT FROM bigquery '{PROJECT}.many", f"WITH ({self.options})"
        one_by_one = [f"{start}.t{index}' INTO serial.t{index} {end}" for index in range(TABLES)]
        figures = {
            "chgate": seconds(lambda: self.gateway.text(f"{start}' INTO DATABASE whole {end}")),
            "one after another": seconds(lambda: list(map(self.gateway.text, one_by_one))),
        }
        assert self.server.value("SELECT count() FROM merge('whole', '^t')") == TABLES * 100_000
        work = f"A dataset of {TABLES} tables, {EXPORT_SECONDS} s for each export"
        report(work, "s", figures, "at most 0.5")


class Mirror:
    """A sync whose first partition changes. The emulator's table is empty, and this plays it."""

    def __init__(self, bench: Bench, partitions: int) -> None:
        self.bench, self.partitions, self.changes = bench, partitions, 0
        self.table = f"days{partitions}"
        bench.emulator.run(f"CREATE TABLE local.{self.table} (id INT64, day DATE) PARTITION BY day")
        self.attach()
        bench.gateway.text(
            f"SYNC TABLE {self.table} FROM bigquery '{PROJECT}.local.{self.table}'"
            f" WITH ({bench.options})"
        )
        bench.gateway.text(f"WAIT JOB {self.table}")

    def attach(self) -> None:
        front = self.bench.front
        front.before, front.after, front.write = self.list_partitions, self.describe, self.write

    def list_partitions(self, call: Call) -> Reply | None:
        self.bench.start_export_clock(call)
        if call.method != "jobs.query":
            return None
        cell = " ".join(
            f"{FIRST_DAY + dt.timedelta(day):%Y%m%d} {PARTITION_ROWS} {0 if day else self.changes}"
            for day in range(self.partitions)
        )
        return 200, {"jobComplete": True, "rows": [{"f": [{"v": cell}]}]}

    def describe(self, call: Call, reply: Any) -> None:
        if call.method == "tables.get":
            rows = self.partitions * PARTITION_ROWS
            reply.update(numRows=str(rows), lastModifiedTime=str(self.changes))
        elif call.method == "jobs.insert":
            self.bench.export_seconds = time.perf_counter() - self.bench.export_began

    def write(self, pattern: str, _: Path) -> int:
        rows = PARTITION_ROWS * (1 if self.changes else self.partitions)
        self.bench.server.text(
            f"INSERT INTO FUNCTION {self.bench.s3(pattern.replace('*', '0' * 12))}"
            f" SELECT toInt64(number + {self.changes}) AS id,"
            f" toDate32('{FIRST_DAY}') + intDiv(number, {PARTITION_ROWS}) AS day"
            f" FROM numbers({rows})"
        )
        return 1

    def timed_round(self) -> float:
        self.attach()
        self.changes += 1
        elapsed = seconds(lambda: self.bench.gateway.text(f"WAIT JOB {self.table}"))
        found = self.bench.server.tuples(f"SELECT count(), min(id) FROM {self.table}")
        assert found == [(self.partitions * PARTITION_ROWS, self.changes)]
        return elapsed - self.bench.export_seconds


def run(folder: Path) -> None:
    with (
        ClickHouse(folder / "clickhouse") as server,
        Minio(folder / "minio") as minio,
        Emulator(folder / "bigquery") as emulator,
        Front(emulator, minio) as front,
        Gateway(folder / "chgate", server.url, OPTIMIZED, **front.gateway_settings()) as gateway,
    ):
        bench = Bench(server.sql, gateway.sql, emulator, front, minio)
        for name in os.environ.get(
            "BIGQUERY_WORKLOADS", "large_table changed_partition dataset"
        ).split():
            front.reset()
            getattr(bench, name)()
