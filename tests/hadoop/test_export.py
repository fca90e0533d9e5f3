"""EXPORT TABLE, read back by pyarrow and by Hive."""

import csv
import datetime
import decimal
import io
import json
import threading

import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from harness.clickhouse import SERVER
from harness.fault_proxy import FaultProxy
from harness.minio import BUCKET, KEYS, SECRET_KEY
from harness.service import eventually

pytestmark = pytest.mark.xdist_group("hadoop")

UUID = "61f0c404-5cb3-11e7-907b-a6006ad3dba0"
MOMENT = datetime.datetime(2020, 1, 2, 3, 4, 5, tzinfo=datetime.UTC)
# The value in ClickHouse, its type in Hive, and what Hive prints.
COLUMNS = {
    "u8": ("toUInt8(255)", "smallint", "255"),
    "u32": ("toUInt32(4294967295)", "bigint", "4294967295"),
    "u64": ("18446744073709551615", "decimal(20,0)", "18446744073709551615"),
    "i128": ("toInt128(-5)", "string", "-5"),
    "money": ("toDecimal64('1.25', 2)", "decimal(18,2)", "1.25"),
    "yes": ("true", "boolean", "true"),
    "word": ("toLowCardinality('é')", "string", "é"),
    "code": ("toFixedString('ab', 2)", "string", "ab"),
    "uuid": (f"toUUID('{UUID}')", "string", UUID),
    "ip": ("toIPv4('1.2.3.4')", "string", "1.2.3.4"),
    "choice": ("CAST('b', 'Enum8(\\'b\\' = 1)')", "string", "b"),
    "day": ("toDate('2020-01-02')", "date", "2020-01-02"),
    "seen": ("toDateTime(1577934245, 'Europe/Paris')", "timestamp", "2020-01-02 11:04:05"),
    "fine": (
        "toDateTime64('2020-01-02 03:04:05.25', 9, 'UTC')",
        "timestamp",
        "2020-01-02 11:04:05.25",
    ),
    "missing": ("CAST(NULL, 'Nullable(UInt16)')", "int", "NULL"),
    "list": ("[toUInt8(200), NULL]", "array<smallint>", "[200,null]"),
    "pairs": ("map('k', toUInt16(1))", "map<string,int>", '{"k":1}'),
    "record": ("tuple(1, 'x')", "struct<`col1`:smallint,`col2`:string>", '{"col1":1,"col2":"x"}'),
}


def declare(hive, job):
    """Runs the statements in the job's notes."""
    for statement in job["notes"][job["notes"].index("CREATE EXTERNAL") :].split("; "):
        hive.run(statement)


def create(sql, select, table="t"):
    sql.text(f"CREATE OR REPLACE TABLE {table} ENGINE = MergeTree ORDER BY () AS SELECT {select}")


def export_is_refused(sql, hdfs):
    """True on the build that cuts files on HDFS, once the refusal has been checked."""
    if SERVER != "26.3":
        return False
    create(sql, "1 AS id", "refused")
    hdfs.parquet("kept/a", id=[1])
    before = set(hdfs.files())
    error = sql.error(f"EXPORT TABLE refused TO {hdfs.source('/kept')} WITH (mode = 'replace')")
    assert "drops the end of each file" in error.message
    assert set(hdfs.files()) == before
    return True


def read(hdfs, folder, **options):
    return pyarrow.dataset.dataset(hdfs.download(folder), **options).to_table()


def ids(hdfs, folder):
    return sorted(read(hdfs, folder)["id"].to_pylist())


def test_accounts_out_to_hive_and_back_through_a_link(sql, hive, hdfs, warehouse):
    if export_is_refused(sql, hdfs):
        return
    sql.text(
        "CREATE TABLE account_info_src (account_id UInt64, user_id String, open_id String, "
        "device_id String, client_id String, car_number String, tel String, "
        "process_date UInt32 DEFAULT toYYYYMMDD(today()), create_time DateTime DEFAULT 1577934245, "
        "update_time DateTime DEFAULT now()) ENGINE = MergeTree ORDER BY account_id "
        "PARTITION BY process_date"
    )
    sql.text(
        "INSERT INTO account_info_src (account_id, user_id, tel) SELECT number, "
        "transform(number % 8, [0, 1], ['', 'unknown'], concat('userid_', toString(number))), "
        "concat('tel_', toString(number)) FROM numbers(100)"
    )
    account = hdfs.source("/bdp/account")
    job = sql.row(f"EXPORT TABLE account_info_src TO {account}")
    assert (job["rows"], job["files"]) == (100, 1)
    declare(hive, job)
    assert "`create_time` timestamp" in job["notes"]
    assert hive.run("SELECT user_id, create_time FROM account_info_src WHERE account_id = 2") == [
        ["userid_2", "2020-01-02 11:04:05"]
    ]

    sql.text(f"LINK TABLE account_info_hdfs FROM {account}")
    columns = "toUInt64(account_id), user_id, tel, process_date, toUInt32(update_time)"
    rows = sql.tuples(f"SELECT {columns} FROM account_info_src ORDER BY 1")
    assert sql.tuples(f"SELECT {columns} FROM account_info_hdfs ORDER BY 1") == rows
    (written,) = (name for name in hdfs.files() if name.endswith(".parquet"))
    hdfs.put("bdp/account/a.Parquet", hdfs.get(written))
    assert sql.value("SELECT count() FROM account_info_hdfs") == 200


@pytest.mark.parametrize("file_format", ["Parquet", "ORC", "JSONEachRow"])
def test_hive_reads_every_type(sql, hive, hdfs, file_format):
    if export_is_refused(sql, hdfs):
        return
    create(sql, ", ".join(f"{column[0]} AS {name}" for name, column in COLUMNS.items()))
    options = f"format = '{file_format}', timezone = 'Asia/Shanghai'"
    job = sql.row(f"EXPORT TABLE t TO {hdfs.source('/out')} WITH ({options})")
    assert ", ".join(f"`{name}` {column[1]}" for name, column in COLUMNS.items()) in job["notes"]
    declare(hive, job)
    assert hive.run("SELECT * FROM t") == [[column[2] for column in COLUMNS.values()]]


def test_parquet_has_only_types_that_spark_takes(sql, hdfs, tmp_path):
    if export_is_refused(sql, hdfs):
        return
    create(sql, ", ".join(f"{column[0]} AS {name}" for name, column in COLUMNS.items()))
    sql.text(f"EXPORT TABLE t TO {hdfs.source()}")
    table = read(hdfs, tmp_path)
    assert not [kind for kind in map(str, table.schema.types) if "uint" in kind or "[ns" in kind]
    (row,) = table.to_pylist()
    assert (row["seen"], row["u64"], row["uuid"]) == (MOMENT, decimal.Decimal(2**64 - 1), UUID)


def test_csv(sql, hive, hdfs):
    if export_is_refused(sql, hdfs):
        return
    create(sql, r"""'a,"b"\\' AS s, CAST(NULL, 'Nullable(Int8)') AS n, ['x'] AS list""")
    declare(hive, sql.row(f"EXPORT TABLE t TO {hdfs.source('/out')} WITH (format = 'CSV')"))
    (name,) = set(hdfs.files()) - {"out/_SUCCESS"}
    row = ['a,"b"\\', "", '["x"]']
    assert list(csv.reader(io.StringIO(hdfs.get(name).decode()))) == [["s", "n", "list"], row]
    assert hive.run("SELECT * FROM t") == [row]


def test_columns_where_and_partitions_in_hives_layout(sql, hive, hdfs, tmp_path):
    if export_is_refused(sql, hdfs):
        return
    create(
        sql,
        "toInt32(number) AS id, ['a/b: %é', NULL, '{c}'][number % 3 + 1] AS Region, "
        "toDate('2024-01-31') + intDiv(number, 3) AS day, 'x' AS secret FROM numbers(9)",
    )
    job = sql.row(
        f"EXPORT TABLE t TO {hdfs.source('/out')} COLUMNS (id * 10 AS id, Region) WHERE id < 4 "
        "PARTITION BY (toYYYYMM(day) AS month, Region)"
    )
    assert (job["rows"], job["files"]) == (4, 4)
    assert {name.rpartition("/")[0] for name in hdfs.files()} == {
        "out",
        "out/month=202401/region=a%2Fb%3A %25é",
        "out/month=202401/region=__HIVE_DEFAULT_PARTITION__",
        "out/month=202401/region=%7Bc}",
        "out/month=202402/region=a%2Fb%3A %25é",
    }
    rows = [
        (0, 202401, "a/b: %é"),
        (10, 202401, None),
        (20, 202401, "{c}"),
        (30, 202402, "a/b: %é"),
    ]
    table = read(hdfs, tmp_path, partitioning="hive").sort_by("id")
    assert [tuple(row.values()) for row in table.to_pylist()] == rows
    declare(hive, job)
    assert hive.run("SELECT id FROM t WHERE month = 202402 AND region = 'a/b: %é'") == [["30"]]
    sql.text(hive.into("back"))
    assert sql.tuples("SELECT * FROM back ORDER BY id") == rows
    assert sql.tables() == ["back", "t"]


@pytest.mark.parametrize(
    ("select", "clause"),
    [
        ("randomPrintableASCII(50) AS s FROM numbers(20000)", ""),
        ("randomPrintableASCII(if(number < 19000, 1, 1000)) AS s FROM numbers(20000)", ""),
        ("randomPrintableASCII(50) AS s FROM numbers(20000)", "PARTITION BY id % 2"),
    ],
)
def test_files_are_of_bounded_size(sql, hdfs, tmp_path, select, clause):
    if export_is_refused(sql, hdfs):
        return
    create(sql, f"toInt32(number) AS id, {select}")
    job = sql.row(f"EXPORT TABLE t TO {hdfs.source('/a')} {clause} WITH (max_file_size = 300000)")
    files = hdfs.files()
    success = files.pop("a/_SUCCESS")
    assert 3 < len(files) == job["files"] < 9
    assert max(file["length"] for file in files.values()) < 320_000
    assert max(file["modificationTime"] for file in files.values()) <= success["modificationTime"]
    assert ids(hdfs, tmp_path) == list(range(20000))


def test_modes(sql, hdfs, tmp_path):
    if export_is_refused(sql, hdfs):
        return
    create(sql, "toInt32(number) AS id, number % 2 AS k FROM numbers(4)")

    def export(where, mode=None):
        options = f"WITH (mode = '{mode}')" if mode else ""
        sql.text(f"EXPORT TABLE t TO {hdfs.source('/a')} WHERE {where} PARTITION BY k {options}")
        assert "a/_SUCCESS" in hdfs.files()
        return ids(hdfs, tmp_path / where)

    assert export("id < 2") == [0, 1]
    assert "not empty" in sql.error(f"EXPORT TABLE t TO {hdfs.source('/a')}").message
    assert export("id = 2", "append") == [0, 1, 2]
    assert export("id = 3", "replace_partitions") == [0, 2, 3]
    assert export("id = 1", "replace") == [1]
    hdfs.put("a/odd*name", "x")
    error = sql.error(f"EXPORT TABLE t TO {hdfs.source('/a')} WITH (mode = 'replace')")
    assert "cannot delete" in error.message


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        ("WHERE id < 0", "no rows"),
        ("COLUMNS (id, toDateTime64('2020-01-01 00:00:00.000000001', 9) AS ns)", "column ns"),
        ("PARTITION BY substring('a', 1, id) AS k", "empty string"),
        ("COLUMNS (id, id AS ID)", "ignore case"),
        ("COLUMNS (nope)", "nope"),
        ("COLUMNS (* EXCEPT (Id), 1 AS one)", "Did you mean id"),
        (
            "PARTITION BY if(id > 0, '__HIVE_DEFAULT_PARTITION__', 'a') AS k",
            "cannot tell from NULL",
        ),
    ],
)
def test_failed_replace_leaves_the_destination_as_it_was(sql, hdfs, rest, reason):
    if export_is_refused(sql, hdfs):
        return
    create(sql, "toInt32(number) AS id FROM numbers(2)")
    sql.text(f"EXPORT TABLE t TO {hdfs.source()}")
    before = set(hdfs.files())
    message = sql.error(f"EXPORT TABLE t TO {hdfs.source()} {rest} WITH (mode = 'replace')").message
    assert reason in message
    eventually(lambda: all(job["phase"] != "cleaning up" for job in sql.rows("SHOW JOBS")))
    assert set(hdfs.files()) == before
    assert sql.tables() == ["t"]


def test_what_would_not_read_back_is_refused(sql, hdfs):
    if export_is_refused(sql, hdfs):
        return
    create(sql, "number AS id, number % 2 AS k, if(id > 0, 'a', NULL) AS s FROM numbers(2)")
    export = f"EXPORT TABLE t TO {hdfs.source()}"
    for columns in ["s", "s, '' AS e"]:
        error = sql.error(f"{export} COLUMNS ({columns}) WITH (format = 'CSV')")
        assert "only empty cells" in error.message
    assert sql.row(f"{export} COLUMNS (s, id) PARTITION BY k WITH (format = 'CSV')")["rows"] == 2
    error = sql.error(f"{export} PARTITION BY (k, id) WITH (mode = 'replace_partitions')")
    assert "partitioned otherwise" in error.message


def test_folders_are_made_as_the_locations_user(sql, hdfs, warehouse):
    if export_is_refused(sql, hdfs):
        return
    create(sql, "1 AS id")
    sql.text(f"EXPORT TABLE t TO {hdfs.source('/a/b', user='bob')}")
    assert {file["owner"] for file in hdfs.files().values()} == {"bob"}
    for rest in ["", "COLUMNS (id, 2 AS b) PARTITION BY id"]:
        message = sql.error(f"EXPORT TABLE t TO {hdfs.source('/a/c', user='eve')} {rest}").message
        assert "Permission denied: user=eve" in message
        assert f"{hdfs.path}/a" in message


@pytest.mark.needs("progress and cancelling")
@pytest.mark.parametrize(
    ("clause", "moment"),
    [
        ("", "INSERT INTO FUNCTION"),
        ("PARTITION BY id % 3", "rowNumberInAllBlocks"),
        ("PARTITION BY id % 3", "INSERT INTO FUNCTION"),
        ("", "old.parquet"),
    ],
)
def test_crash_and_resume(new_gateway, clickhouse, hdfs, tmp_path, clause, moment):
    hdfs.parquet("a/old.parquet", id=[-1])
    with FaultProxy(clickhouse.port) as wire:
        gateway = new_gateway(wire.url)
        create(gateway.sql, "toInt64(number) AS id FROM numbers(3000)")
        reached, killed = threading.Event(), threading.Event()

        def hold_until_killed(query):
            if moment not in query or killed.is_set():
                return False
            reached.set()
            return killed.wait(60)

        wire.after = hold_until_killed
        options = "mode = 'replace', max_file_size = 10000"
        statement = f"EXPORT TABLE t TO {hdfs.source('/a')} {clause} WITH ({options}) ASYNC"
        job = gateway.sql.row(statement)["job_id"]
        eventually(reached.is_set)
        gateway.kill()
        killed.set()
        writing = f"SELECT count() FROM system.processes WHERE startsWith(query_id, '{job}')"
        eventually(lambda: not clickhouse.sql.value(writing))
        assert "a/_SUCCESS" not in hdfs.files()
        if moment == "INSERT INTO FUNCTION":
            hdfs.put(max(name for name in hdfs.files() if job in name), "PAR1 and half a file")
        gateway.start()
        assert gateway.sql.row(f"WAIT JOB '{job}'")["rows"] == 3000
        assert gateway.sql.tables() == ["t"]
    assert "a/_SUCCESS" in hdfs.files()
    assert ids(hdfs, tmp_path / "read") == list(range(3000))


@pytest.mark.needs("the query log")
@pytest.mark.parametrize(("kind", "scheme"), [("s3", "s3"), ("gcs", "gs")])
def test_buckets(sql, minio, clickhouse, name, kind, scheme):
    create(sql, "toInt32(number) AS id, ['a:b c', 'd'][number + 1] AS k FROM numbers(2)")
    start = f"EXPORT TABLE t TO {kind} '{scheme}://{BUCKET}/{name}'"
    options = f"endpoint = '{minio.endpoint}', {KEYS}"
    plan = sql.text(f"EXPLAIN {start} PARTITION BY k WITH ({options})")
    assert ("INSERT INTO FUNCTION" in plan, SECRET_KEY in plan) == (True, False)
    assert not minio.keys(f"{name}/")

    job = sql.row(f"{start} PARTITION BY k WITH ({options})")
    assert f"://{BUCKET}/{name}/'" in job["notes"]
    (key,) = minio.keys(f"{name}/k=a%3Ab c/")
    assert pq.read_table(io.BytesIO(minio.get(key))).to_pylist() == [{"id": 0}]
    sql.text(f"{start} WHERE id = 1 WITH ({options}, mode = 'replace', format = 'JSONEachRow')")
    success, key = minio.keys(f"{name}/")
    assert (success, json.loads(minio.get(key))) == (f"{name}/_SUCCESS", {"id": 1, "k": "d"})
    assert SECRET_KEY not in clickhouse.logged_queries()


@pytest.mark.parametrize(
    ("clauses", "file_format"),
    [
        ("", "CSV"),
        ("", "ORC"),
        ("COLUMNS ([(1, toNullable(toDateTime64(seen, 3)))] AS seen)", "JSONEachRow"),
        ("PARTITION BY seen", "Parquet"),
    ],
)
def test_two_moments_are_never_written_alike(sql, minio, name, clauses, file_format):
    def export(*times):
        sql.text("CREATE OR REPLACE TABLE t (id Int8, seen DateTime('UTC')) ORDER BY id")
        sql.text("INSERT INTO t VALUES " + ", ".join(f"(1, '2024-{time}')" for time in times))
        options = f"{KEYS}, format = '{file_format}', timezone = 'Europe/Paris', mode = 'replace'"
        return f"EXPORT TABLE t TO s3 '{minio.url(name)}' {clauses} WITH ({options})"

    around = ["03-31 00:59:59", "03-31 01:00:00", "10-27 00:00:00", "10-27 00:59:59"]
    assert sql.row(export(*around, "10-27 02:00:00"))["rows"] == 5
    for repeated in ["10-27 01:00:00", "10-27 01:59:59"]:
        assert "column seen has a time that clocks" in sql.error(export(repeated)).message
