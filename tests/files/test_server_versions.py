"""What the supported servers do differently, on the oldest and the newest, or on SERVER."""

import io
import os
from datetime import UTC, date, datetime, time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather, orc

from harness.clickhouse import LTS, TOO_OLD, ClickHouse, password_of
from harness.fault_proxy import FaultProxy
from harness.gateway import Gateway
from harness.minio import KEYS
from harness.service import free_port

NEWEST = "26.12"


def constraints(**rules):
    limits = "".join(f"<{name}>{rule}</{name}>" for name, rule in rules.items())
    return f"<constraints>{limits}</constraints>"


PROFILES = {
    "odd": "<extremes>1</extremes><use_query_cache>1</use_query_cache>"
    "<output_format_tsv_crlf_end_of_line>1</output_format_tsv_crlf_end_of_line>"
    "<enable_positional_arguments>0</enable_positional_arguments>"
    "<compatibility>24.8</compatibility>",
    "constrained": "<max_threads>2</max_threads>"
    + constraints(
        max_threads="<min>2</min><max>4</max>",
        max_insert_threads="<const/>",
        s3_retry_attempts="<const/>",
        max_ast_elements="<max>100000</max>",
        max_partitions_per_insert_block="<min>1</min>",
        max_table_size_to_drop="<const/>",
        http_headers_progress_interval_ms="<const/>",
    ),
    "always_async": "<async_insert>1</async_insert>" + constraints(async_insert="<const/>"),
}


@pytest.fixture(
    scope="module", params=[os.environ["SERVER"]] if os.environ.get("SERVER") else [LTS, NEWEST]
)
def clickhouse(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clickhouse")
    with ClickHouse(folder, version=request.param, profiles=PROFILES) as server:
        yield server


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, clickhouse):
    with Gateway(tmp_path_factory.mktemp("chgate"), clickhouse.url) as one:
        yield one


def written(write, columns, **options):
    file = io.BytesIO()
    write(pa.table(columns), file, **options)
    return file.getvalue()


@pytest.mark.slow
def test_one_gateway_follows_upgrades_of_its_server(tmp_path, folder):
    port = free_port()
    folder.parquet("a.parquet", {"at": [datetime(9999, 12, 31, tzinfo=UTC)]})
    with Gateway(tmp_path / "chgate", f"http://127.0.0.1:{port}") as gateway:
        sql = gateway.sql
        with ClickHouse(tmp_path / "oldest", version=TOO_OLD, port=port):
            assert sql.value("SELECT 1 + 1") == 2
            for statement in (folder.into(), "SHOW JOBS"):
                message = sql.error(statement).message
                assert "need ClickHouse 25.8 or later, and this server is 25.5." in message
        with ClickHouse(tmp_path / "lts", version=LTS, port=port):
            assert "1900 to 2299" in sql.error(folder.into()).message
        with ClickHouse(tmp_path / "newest", version=NEWEST, port=port):
            sql.text(folder.into())
            assert sql.value("SELECT toYear(at) FROM t") == 9999


def test_the_server_is_examined_once(clickhouse, new_gateway, folder):
    folder.write("a.csv", "id\n1\n")
    with FaultProxy(clickhouse.port) as relay:
        sql = new_gateway(relay.url).sql
        sql.text(folder.into("first"))
        sql.text(folder.into("second"))
    assert sum("FROM system.settings)" in query for query in relay.queries) == 1
    assert sum("9999-12-31" in query for query in relay.queries) == 1


def test_text_files_lose_their_headers_and_no_row(sql, folder):
    folder.write("a.csv", 'Report of May\n\nid,"long\nname"\n1,a\n2,b\n')
    folder.write("b.tsv", "id\tname\n3\tc\n")
    folder.write("c.csv", "id,name\n")
    sql.text("CREATE TABLE t (id Int64) ENGINE = MergeTree ORDER BY id AS SELECT 99")
    sql.text(folder.into("t COLUMNS (id) WITH (mode = 'replace')"))
    assert sql.tuples("SELECT id FROM t ORDER BY id") == [(1,), (2,), (3,)]


@pytest.mark.parametrize(("extension", "row"), [("csv", 70_002), ("parquet", 70_001)])
def test_a_bad_value_is_found_in_its_row(sql, folder, extension, row):
    for name, bad in (("a", 7), ("b", 300)):
        values = [1] * 70_000 + [bad] + [1] * 30_000
        if extension == "csv":
            folder.write(f"{name}.csv", "n\n" + "".join(f"{value}\n" for value in values))
        else:
            folder.parquet(f"{name}.parquet", {"n": values}, row_group_size=20_000)
    sql.text("CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY ()")
    message = sql.error(folder.into("t SETTINGS max_threads = 4")).message
    assert f"b.{extension}, row {row}, column n: the value '300'" in message


@pytest.mark.parametrize("kind", ["file", "s3"])
def test_two_stars_also_match_no_folder(sql, folder, minio, name, kind):
    files = ["1.csv", "x/2.csv", "x/y/4.csv", "x/y{z}/8.csv", "16.tsv", "x/32.csv.old"]
    for path in files:
        content = f"n\n{path.split('/')[-1].split('.')[0]}\n".encode()
        folder.write(path, content)
        minio.put(f"{name}/{path}", content)
    if kind == "file":
        sql.text(folder.into("t", "**/*.csv"))
    else:
        sql.text(f"IMPORT FROM s3 '{minio.url(name)}/**/*.csv' INTO t WITH ({KEYS})")
    assert sql.value("SELECT sum(n) FROM t") == 15


def test_a_key_with_many_braces_is_found(sql, minio, name):
    for number, path in enumerate(["a.csv", "{a}/" * 9 + "a.csv", "{/" * 400 + "a.csv"]):
        minio.put(f"{name}/{path}", f"n\n{number}\n".encode())
    sql.text(f"IMPORT FROM s3 '{minio.url(name)}/' INTO t WITH ({KEYS})")
    assert sql.tuples("SELECT n FROM t ORDER BY n") == [(0,), (1,), (2,)]


def test_a_file_that_goes_away_is_not_taken_for_loaded(clickhouse, new_gateway, folder):
    folder.parquet("a.parquet", {"n": [1]})
    folder.parquet("b.parquet", {"n": [2]})
    with FaultProxy(clickhouse.port) as relay:
        relay.before = lambda query: (
            query.startswith("INSERT")
            and "b.parquet" in query
            and "file(" in query
            and (folder.path / "b.parquet").unlink(missing_ok=True)
        )
        sql = new_gateway(relay.url).sql
        sql.error(folder.into())
        folder.parquet("b.parquet", {"n": [2]})
        relay.before = lambda _: False
        sql.text(folder.into())
        assert sql.value("SELECT sum(n) FROM t") == 3


def test_a_time_of_day_keeps_its_fraction(sql, folder):
    folder.parquet("a.parquet", {"at": [time(1, 2, 3, 456789)]})
    sql.text(folder.into())
    assert sql.value("SELECT toString(at) FROM t") == "01:02:03.456789"


def test_nulls_stay_null(sql, folder):
    required = pa.struct([pa.field("n", pa.int64(), nullable=False)])
    folder.write("a.orc", written(orc.write_table, {"v": [1, None]}))
    words = pa.array(["a", None]).dictionary_encode()
    folder.write("a.arrow", written(feather.write_feather, {"v": words}))
    folder.parquet("a.parquet", {"v": pa.array([{"n": 1}, None], required)})
    for table, value in (("orc", "v"), ("arrow", "v"), ("parquet", "v.n")):
        sql.text(folder.into(table, f"a.{table}"))
        assert sql.tuples(f"SELECT count(), count({value}) FROM {table}") == [(2, 1)]


def test_a_null_struct_in_arrow(sql, folder, clickhouse):
    folder.write("a.arrow", written(feather.write_feather, {"v": [{"n": 1}, None]}))
    if clickhouse.is_at_least("26.7"):
        sql.text(folder.into())
        assert sql.tuples("SELECT count(), count(v.n) FROM t") == [(2, 1)]
    else:
        message = sql.error(folder.into()).message
        assert "a.arrow has a struct in the column v" in message
        assert "ClickHouse 26.7" in message


FAR = datetime(9999, 12, 31, tzinfo=UTC)
FAR_FILES = {
    "time.parquet": written(pq.write_table, {"at": [FAR]}),
    "day.parquet": written(pq.write_table, {"at": [date(9999, 12, 31)]}),
    "text.csv": b"at\n9999-12-31 00:00:00\n",
}


@pytest.mark.parametrize("file", FAR_FILES)
def test_the_year_9999_is_kept_or_refused(sql, folder, clickhouse, file):
    folder.write(file, FAR_FILES[file])
    sql.text("CREATE TABLE t (at Nullable(DateTime64(3, 'Asia/Tokyo'))) ENGINE = Memory")
    if clickhouse.is_at_least("26.7"):
        sql.text(folder.into())
        assert sql.value("SELECT toString(at) FROM t").startswith("9999-12-31 ")
        return
    message = sql.error(folder.into()).message
    assert "column at: the value '9999-12-31" in message
    assert "1900 to 2299" in message
    assert "ClickHouse 26.7" in message
    sql.text(folder.into("t WITH (out_of_range = 'null')"))
    assert sql.tuples("SELECT at FROM t") == [(None,)]
    answer = sql.row(folder.into("t WITH (out_of_range = 'clamp', mode = 'replace')"))
    assert "clamped in at" in str(answer["notes"])
    assert sql.value("SELECT toString(at) FROM t").startswith("2299-12-31 ")
    assert sql.value("SELECT toDateTime64(toString(at), 3, 'Asia/Tokyo') = at FROM t")


@pytest.mark.parametrize("file", ["a.orc", "a.parquet"])
def test_a_far_time_in_nanoseconds_never_wraps_round(sql, folder, clickhouse, file):
    column = {"at": pa.array([datetime(2020, 1, 1), datetime(9999, 12, 31)], pa.timestamp("us"))}
    if file == "a.orc":
        folder.write(file, written(orc.write_table, column))
    else:
        folder.parquet(file, column, use_deprecated_int96_timestamps=True)
    if clickhouse.is_at_least("26.7"):
        sql.text(folder.into())
        assert sql.tuples("SELECT toYear(at) FROM t ORDER BY 1") == [(2020,), (9999,)]
    else:
        message = sql.error(folder.into()).message
        assert file in message
        assert "ClickHouse 26.7" in message


def test_int96_times_keep_their_nanoseconds(sql, folder):
    ticks = [-1, 1_600_000_000_123_456_789]
    column = {"at": pa.array(ticks, pa.timestamp("ns"))}
    column["list"] = pa.array([[tick] for tick in ticks], pa.list_(pa.timestamp("ns")))
    folder.parquet("a.parquet", column, use_deprecated_int96_timestamps=True)
    sql.text(folder.into())
    assert sql.value("SELECT arraySort(groupArray(toUnixTimestamp64Nano(at))) FROM t") == ticks
    sql.text(folder.into("u WITH (timezone = 'Asia/Tokyo')"))
    assert sql.value("SELECT count() FROM u, t WHERE u.at = t.at AND u.list[1] = t.at") == 2


def test_json_keys_in_any_case(sql, folder):
    folder.write("a.json", '[{"Amount": 1.50,\n "_path": "x"}]')
    folder.write("b.json", '{"amount": 2}')
    sql.text(folder.into())
    assert sql.tuples("SELECT * FROM t ORDER BY 1") == [(1.5, "x"), (2, None)]


@pytest.mark.needs("users")
@pytest.mark.parametrize("user", ["odd", "constrained"])
def test_a_profile_changes_nothing(sql, folder, user):
    theirs = sql.login(user, password_of(user))
    folder.write("a.csv", "id,at\n1,2024-01-02T03:04:05Z\n")
    folder.write("b.json", '{"ID": 2, "at": null}')
    folder.parquet("c.parquet", {"id": [3], "clock": [time(1, 2, 3)]})
    assert "done" in theirs.text(folder.into())
    assert "done" in theirs.text(folder.into("t WITH (mode = 'replace')"))
    assert theirs.text("SHOW JOBS").count("done") >= 2
    assert sql.tuples("SELECT id, at, toString(clock) FROM t ORDER BY id") == [
        (1, "2024-01-02 03:04:05", None),
        (2, None, None),
        (3, None, "01:02:03.000000"),
    ]


@pytest.mark.needs("users")
def test_a_constraint_holds_against_the_user_and_against_a_pin(sql, folder):
    folder.write("a.csv", "id\n1\n")
    constrained = sql.login("constrained", password_of("constrained"))
    assert "max_threads" in constrained.error(folder.into("t SETTINGS max_threads = 9")).message
    always_async = sql.login("always_async", password_of("always_async"))
    assert "async_insert" in always_async.error(folder.into()).message
    assert sql.value("EXISTS TABLE t") == 0


def test_settings_of_the_statement(sql, folder):
    folder.write("a.csv", "id\n1\n")
    assert "done" in sql.text(folder.into("t SETTINGS extremes = 1"))
    assert sql.tuples("SELECT * FROM t") == [(1,)]
    assert "compatibility" in sql.error(folder.into("u SETTINGS compatibility = '24.8'")).message


def test_a_link(sql, minio, name):
    minio.put(f"{name}/a.csv", b"n\n1\n")
    minio.put(f"{name}/x/b.csv", b"n\n2\n")
    minio.put(f"{name}/c.parquet", written(pq.write_table, {"at": [datetime(2020, 1, 2)]}))
    for table, pattern in (("texts", "**/*.csv"), ("typed", "*.parquet")):
        sql.text(f"LINK TABLE {table} FROM s3 '{minio.url(name)}/{pattern}' WITH ({KEYS})")
    assert sql.value("SELECT sum(n) FROM texts") == 3
    assert sql.value("SELECT toYear(at) FROM typed") == 2020
    minio.put(f"{name}/d.csv", b"m\n4\n")
    assert "another header" in sql.error("SELECT sum(n) FROM texts").message
