"""IMPORT of a table, a view, a query and a dataset."""

import pytest

from harness.bigquery import PROJECT
from harness.clickhouse import ClickHouse, cluster_config
from harness.service import eventually, free_port
from harness.sql import quote
from tests.bigquery.test_bigquery_types import LAST


def table_facts(sql, column):
    return sql.value(
        f"SELECT {column} FROM system.tables WHERE database = currentDatabase() AND name = 't'"
    )


def edit_table(front, **members):
    front.after = lambda call, reply: reply.update(members) if call.method == "tables.get" else None


def test_a_table_arrives_by_a_free_extract_with_its_design(sql, bq, front, minio):
    bq.run(
        'CREATE TABLE @src (id INT64 NOT NULL OPTIONS (description = "the order\'s id"), '
        "placed TIMESTAMP, shop STRING) PARTITION BY DATE(placed) CLUSTER BY shop, id "
        "OPTIONS (description = 'All orders')",
        "INSERT INTO @src SELECT n, TIMESTAMP_ADD('2024-01-01', INTERVAL n HOUR), 'x' "
        "FROM UNNEST(GENERATE_ARRAY(1, 100)) n",
    )
    minio.put(f"{bq.name}/theirs.parquet", b"not ours")
    front.shards = 20
    job = sql.row(bq.into())
    assert (job["state"], job["rows"], job["files"], job["notes"]) == ("done", 100, 20, "")
    assert sql.tuples("SELECT count(), sum(id), uniqExact(_partition_id) FROM t") == [
        (100, 5050, 5)
    ]
    assert sql.types("t") == {
        "id": "Int64",
        "placed": "Nullable(DateTime64(6, 'UTC'))",
        "shop": "Nullable(String)",
    }
    design = table_facts(sql, "[partition_key, sorting_key, comment]")
    assert design == ["toYYYYMMDD(placed)", "shop, id", "All orders"]
    assert sql.rows("DESCRIBE t")[0]["comment"] == "the order's id"
    assert [list(job.configuration) for job in front.jobs.values()] == [["extract"]]
    assert bq.leftovers() == [f"{bq.name}/theirs.parquet"]


@pytest.mark.parametrize(
    ("partitioning", "partitions"),
    [
        ({"timePartitioning": {"type": "HOUR", "field": "seen"}}, 5),
        ({"timePartitioning": {"type": "MONTH", "field": "seen"}}, 4),
        ({"timePartitioning": {"type": "YEAR", "field": "seen"}}, 3),
        ({"timePartitioning": {"type": "DAY"}}, 1),
        (
            {
                "rangePartitioning": {
                    "field": "id",
                    "range": {"start": "-10", "end": "10", "interval": "10"},
                }
            },
            3,
        ),
    ],
)
def test_each_partitioning_carries_over(sql, bq, front, partitioning, partitions):
    bq.run(
        "CREATE TABLE @src (id INT64, seen TIMESTAMP)",
        "INSERT INTO @src VALUES (-10, '2024-01-01 01:00:00'), (-1, '2024-01-01 02:00:00'), "
        f"(0, '2024-02-01 02:00:00'), (10, '{LAST} 00:00:00'), (-99, NULL)",
    )
    edit_table(front, **partitioning)
    notes = sql.row(bq.into())["notes"]
    assert sql.tuples("SELECT count(), uniqExact(_partition_id) FROM t") == [(5, partitions)]
    assert ("ingestion time" in notes) == (partitions == 1)


def test_a_view_is_queried(sql, bq, front, way):
    bq.numbers(10, "base")
    bq.run("CREATE VIEW @src AS SELECT id * 2 AS twice FROM @base")
    sql.row(bq.into(way=way, options="max_bytes_billed = 1000000000"))
    assert sql.value("SELECT sum(twice) FROM t") == 110
    (job,) = front.jobs.values()
    assert job.sql.startswith("EXPORT DATA" if way == "staged" else "SELECT")
    assert job.configuration["query"]["maximumBytesBilled"] == "1000000000"
    assert job.configuration["query"]["useLegacySql"] is False
    assert (sql.tables(), bq.leftovers()) == (["t"], [])


@pytest.mark.parametrize(
    "members",
    [
        {"streamingBuffer": {"estimatedRows": "4"}, "numRows": "6"},
        {"type": "EXTERNAL", "numRows": "0"},
        {"type": "MATERIALIZED_VIEW"},
    ],
)
def test_what_an_extract_would_miss_is_queried(sql, bq, front, members, way):
    bq.numbers(10)
    edit_table(front, **members)
    assert sql.row(bq.into(way=way))["rows"] == 10
    assert [list(job.configuration) for job in front.jobs.values()] == [["query"]]


def test_a_table_that_demands_a_partition_filter_gets_one(sql, bq):
    bq.run(
        "CREATE TABLE @src (day DATE, span INTERVAL) PARTITION BY day "
        "OPTIONS (require_partition_filter = true)",
        "INSERT INTO @src (day) VALUES ('2024-01-01'), (NULL)",
    )
    assert sql.row(bq.into())["rows"] == 2


def test_query_filters_in_bigquery_and_where_in_clickhouse(sql, bq, front, way):
    bq.numbers(100)
    query = quote("SELECT id, 'it\\'s' AS `a b` FROM src WHERE id <= 10 -- few")
    shape = "t COLUMNS (id, upper(`a b`) AS loud) WHERE modulo(id, 2) = 0"
    sql.row(bq.into(shape, f"query = {query}", way))
    assert sql.tuples("SELECT sum(id), any(loud) FROM t") == [(30, "IT'S")]
    assert "modulo" not in next(iter(front.jobs.values())).sql


def test_a_query_needs_no_aliases_and_no_table_in_the_location(sql, bq):
    bq.numbers(3)
    options = bq.with_(f"query = 'SELECT COUNT(*) FROM {bq.name}.src;'", "paged")
    sql.row(f"IMPORT FROM bigquery '{PROJECT}' INTO t {options}")
    assert sql.rows("SELECT * FROM t") == [{"f0_": 3}]


@pytest.mark.parametrize("query", ["DELETE FROM src WHERE true", "SELECT 1 AS a; SELECT 2 AS a"])
def test_query_takes_only_one_select(sql, bq, front, query):
    bq.numbers(1)
    assert "one SELECT" in sql.error(bq.into(options=f"query = {quote(query)}")).message
    assert front.jobs == {}


def test_explain_tells_the_way_and_the_bill_and_does_nothing(sql, bq, front):
    bq.numbers(3)
    bq.run("CREATE VIEW @v AS SELECT * FROM @src")

    def price(call, reply):
        if call.method == "jobs.insert":
            reply["statistics"]["totalBytesProcessed"] = "123456"

    front.after = price
    for way, table, wanted in [
        ("staged", "src", ["free extract job", "bill 0 bytes", "FROM s3("]),
        ("staged", "v", ["EXPORT DATA", "type is VIEW", "bill 123456 bytes"]),
        ("paged", "src", ["paged over REST", "bill 0 bytes"]),
        ("paged", "v", ["runs a query", "bill 123456 bytes"]),
    ]:
        plan = sql.text("EXPLAIN " + bq.into(way=way, table=table))
        assert [part for part in [*wanted, "CREATE TABLE", "INSERT INTO"] if part not in plan] == []
        assert "test-secret" not in plan
    assert (front.jobs, sql.text("SHOW TABLES")) == ({}, "")


@pytest.mark.parametrize(
    ("existing", "shape", "wanted"),
    [
        ("id Array(Int64)", "", "cannot be stored as Array(Int64)"),
        ("id Int64, other String", "", "Nothing fills column other"),
        (None, "WHERE nope = 1", "nope"),
        (None, "ORDER BY nope", "nope"),
        (None, "ENGINE = Nope", "Nope"),
    ],
)
def test_a_misfit_is_found_before_the_export(sql, bq, front, existing, shape, wanted):
    bq.numbers(3)
    if existing:
        sql.text(f"CREATE TABLE t ({existing}) ENGINE = MergeTree ORDER BY ()")
    assert wanted in sql.error(bq.into(f"t {shape}")).message
    assert front.calls_to("jobs.insert") == []


def test_wrong_bucket_keys_are_found_before_the_export(sql, bq, front):
    bq.numbers(3)
    error = sql.error(bq.into().replace("test-secret", "wrong-secret"))
    assert "cannot list the staging bucket" in error.message
    assert "wrong-secret" not in error.message
    assert front.jobs == {}


def test_a_bad_value_leaves_the_table_and_the_bucket_as_they_were(new_gateway, bq, front, way):
    sql = new_gateway(batch_files=1).sql
    bq.numbers(300)
    front.shards = 3
    sql.text("CREATE TABLE t (id UInt8) ENGINE = MergeTree ORDER BY id")
    assert "column id: the value '256'" in sql.error(bq.into(way=way)).message
    eventually(lambda: sql.tables() == ["t"] and not bq.leftovers())
    assert sql.value("SELECT count() FROM t") == 0
    assert sql.row(bq.into(way=way, options="max_bad_records = 45"))["rows"] == 255


def test_a_second_import_needs_a_mode(sql, bq, front, way):
    bq.numbers(5)
    sql.row(bq.into(way=way))
    front.reset()
    assert "mode = 'replace'" in sql.error(bq.into(way=way)).message
    assert front.calls == []
    sql.row(bq.into(way=way, options="mode = 'append'"))
    assert sql.value("SELECT count() FROM t") == 10
    sql.row(bq.into(way=way, options="mode = 'replace'"))
    assert sql.value("SELECT count() FROM t") == 5


@pytest.mark.parametrize("empty_export", ["one file", "no file", "paged"])
def test_an_empty_table_is_created_and_replaces_rows(sql, bq, front, empty_export):
    bq.run("CREATE TABLE @src (id INT64, day DATE)")
    way = "paged" if empty_export == "paged" else "staged"
    if empty_export == "no file":
        front.write = lambda *_: 0
    assert sql.row(bq.into(way=way))["rows"] == 0
    assert sql.types("t") == {"id": "Nullable(Int64)", "day": "Nullable(Date32)"}
    sql.text("INSERT INTO t VALUES (1, NULL)")
    sql.row(bq.into(way=way, options="mode = 'replace'"))
    assert (sql.value("SELECT count() FROM t"), sql.tables()) == (0, ["t"])


def test_every_page_is_followed_even_an_empty_one(sql, bq, front):
    bq.numbers(95)
    front.page_size = 10
    empty = [(200, {"totalRows": "95", "pageToken": "20"})]
    front.before = lambda call: empty and call.parameters.get("pageToken") == "20" and empty.pop()
    sql.row(bq.into(way="paged"))
    assert sql.tuples("SELECT count(), sum(id) FROM t") == [(95, 4560)]
    assert (len(front.calls_to("tabledata.list")), front.jobs) == (11, {})


@pytest.mark.parametrize("size", [{"numRows": "1000001"}, {"numBytes": "300000000"}])
def test_a_large_table_needs_staging(sql, bq, front, size):
    bq.numbers(1)
    edit_table(front, **size)
    assert "Add staging = 'gs://" in sql.error(bq.into(way="paged")).message
    assert [call.method for call in front.calls] == ["tables.get"]


@pytest.mark.parametrize(
    ("location", "options", "wanted"),
    [
        ("a.b.c.d", "", "project.dataset.table"),
        ("a..c", "", "project.dataset.table"),
        ("", "", "project.dataset.table"),
        ("a.b.events_*", "", "use query"),
        ("a.b", "", "INTO DATABASE"),
        ("a.b.c", "staging = 's3://data/x'", "gs://bucket/prefix"),
        ("a.b.c", "staging = 'gs://data/x*'", "gs://bucket/prefix"),
        ("a.b.c", "staging = 'gs://'", "gs://bucket/prefix"),
        ("a.b.c", "endpoint = 'nowhere'", "https://host"),
        (f"{PROJECT}.local.missing", "", "Not found: Table"),
    ],
)
def test_a_wrong_location_is_explained(sql, bq, location, options, wanted):
    statement = f"IMPORT FROM bigquery '{location}' INTO t {bq.with_(options, 'paged')}"
    assert wanted in sql.error(statement).message


def test_a_stored_source_takes_each_spelling_of_one_table(sql, bq, name):
    bq.numbers(2)
    sql.text(f"CREATE SOURCE {name} TYPE bigquery {bq.with_(f'project = {PROJECT!r}')}")
    assert sql.row(f"IMPORT FROM {name} '{name}.src' INTO t")["rows"] == 2
    for spelling in [f"{PROJECT}.{name}.src", f"{PROJECT}:{name}.src", f"`{PROJECT}.{name}.src`"]:
        assert "was imported" in sql.error(f"IMPORT FROM {name} '{spelling}' INTO t").message


def test_a_dataset_exports_several_tables_at_once(sql, bq, front, db):
    for index in range(5):
        bq.numbers(index + 1, f"T{index}")
    bq.run("CREATE VIEW @V AS SELECT * FROM @T4")
    front.page_size, front.job_seconds = 2, 1e9
    options = bq.with_("table_names = 'lower'")
    job = sql.row(f"IMPORT FROM bigquery '{bq.location}' INTO DATABASE {db} {options} ASYNC")
    eventually(lambda: len(front.jobs) >= 4)
    front.job_seconds = 0
    assert sql.row(f"WAIT JOB {job['job_id']}")["rows"] == 20
    tables = sql.rows(f"SHOW JOB {job['job_id']} TABLES")
    assert sorted((row["state"], row["rows"]) for row in tables) == [
        ("done", rows) for rows in [1, 2, 3, 4, 5, 5]
    ]
    assert sql.tables() == ["t0", "t1", "t2", "t3", "t4", "v"]
    assert bq.leftovers() == []


@pytest.mark.needs("the native protocol")
def test_a_cluster_reads_the_export(tmp_path, new_gateway, bq, front, db):
    ports = [free_port(), free_port()]
    config = cluster_config("pair", ports)
    with (
        ClickHouse(tmp_path / "a", config=config, native_port=ports[0]) as first,
        ClickHouse(tmp_path / "b", config=config, native_port=ports[1]),
    ):
        first.sql.text(f"CREATE DATABASE {db}")
        sql = new_gateway(first.url).sql
        bq.numbers(1000)
        front.shards = 6
        for table, way in [("keys", "staged"), ("bearer", f"{bq.credentials}, {bq.bucket}")]:
            sql.row(bq.into(table, "cluster = 'pair'", way))
            assert sql.tuples(f"SELECT count(), sum(id) FROM {table}") == [(1000, 500500)]
        assert first.logged_queries().count("s3Cluster(") >= 2


def test_verify_exports_again_and_repairs(sql, bq, way):
    bq.numbers(10)
    sql.row(bq.into(way=way))
    assert sql.row("VERIFY TABLE t")["missing"] == 0
    sql.text("ALTER TABLE t DELETE WHERE id = 3 SETTINGS mutations_sync = 1")
    assert sql.row("VERIFY TABLE t REPAIR")["missing"] == 1
    assert sql.value("SELECT sum(id) FROM t") == 55
    eventually(lambda: (sql.tables(), bq.leftovers()) == (["t"], []))
