"""IMPORT beside the hand-written INSERT ... SELECT that it replaces, from MinIO."""

import os
from functools import partial
from pathlib import Path

from bench.report import report, seconds, side_by_side
from harness.clickhouse import ClickHouse
from harness.gateway import OPTIMIZED, Gateway
from harness.minio import ACCESS_KEY, KEYS, SECRET_KEY, Minio
from harness.sql import Sql

TABLE = (
    "(id UInt64, at DateTime('UTC'), user_id UInt32, kind LowCardinality(String), url String,"
    " amount Float64, quantity UInt8) ENGINE = MergeTree ORDER BY (kind, at)"
)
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
# name: rows, files, format, extension, rounds, target
WORKLOADS = {
    "parquet": (10_000_000, 40, "Parquet", "parquet", 5, "no slower"),
    "csv": (10_000_000, 40, "CSVWithNames", "csv", 3, ""),
    "json": (5_000_000, 20, "JSONEachRow", "jsonl", 3, ""),
    "small": (500_000, 5000, "Parquet", "parquet", 1, ""),
    "tiny-parquet": (100, 1, "Parquet", "parquet", 9, "under 0.15 s"),
    "tiny-csv": (100, 1, "CSVWithNames", "csv", 9, "under 0.15 s"),
    "tiny-json": (100, 1, "JSONEachRow", "jsonl", 9, "under 0.15 s"),
}


def timed_load(sql: Sql, statement: str, rows: int) -> float:
    sql.text(f"CREATE TABLE t {TABLE}")
    elapsed = seconds(lambda: sql.text(statement))
    assert sql.value("SELECT count() FROM t") == rows
    sql.text("DROP TABLE t SYNC")
    return elapsed


def compare(server: Sql, gateway: Sql, minio: Minio, name: str) -> None:
    rows, files, form, extension, rounds, target = WORKLOADS[name]
    keys = f"'{ACCESS_KEY}', '{SECRET_KEY}', '{form}'"
    for first in range(0, files, 500):
        count = min(500, files - first) * rows // files
        select = ROWS.format(
            scale=6 * (form == "Parquet"), rows=f"{first * rows // files}, {count}"
        )
        server.text(
            f"INSERT INTO FUNCTION s3('{minio.url(name)}/{{_partition_id}}.{extension}', {keys})"
            f" PARTITION BY intDiv(id, {rows // files}) {select}"
        )
    url = f"{minio.url(name)}/*.{extension}"
    contenders = {
        "chgate": partial(
            timed_load, gateway, f"IMPORT FROM s3 '{url}' INTO t WITH ({KEYS})", rows
        ),
        "hand-written": partial(
            timed_load, server, f"INSERT INTO t SELECT * FROM s3('{url}', {keys})", rows
        ),
    }
    report(
        f"{rows:,} rows in {files:,} {form} files", "s", side_by_side(contenders, rounds), target
    )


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
        Gateway(folder / "chgate", server.url, OPTIMIZED) as gateway,
    ):
        for name in wanted:
            if name == "many":
                very_many_files(folder, gateway)
            elif name == "wide":
                wide_files(folder, gateway)
            else:
                compare(server.sql, gateway.sql, minio, name)
