"""What a wider column means for computed columns and users' views, and what cannot be synced."""

import pytest
from bson import Decimal128

from harness.service import eventually

pytestmark = pytest.mark.xdist_group("mongo")


@pytest.mark.parametrize("own_table", [False, True])
def test_an_import_computes_as_if_its_input_had_been_wide(sql, source, own_table):
    """More than one chunk is written before the wider value comes, and the sample misses it."""
    plain = {"a": 7, "p": {"x": 1}, "pad": "x" * 8000}
    source.c.insert_many({"_id": n, **plain} for n in range(3000))
    source.c.update_one({"_id": 2400}, {"$set": {"a": 1.5, "p.y": 2}})
    if own_table:
        sql.text("CREATE TABLE t (_id Int64, h String, s String) ENGINE = MergeTree ORDER BY _id")
    shape = "COLUMNS (_id, hex(a) AS h, toString(p) AS s) WITH (parallelism = 1)"
    assert sql.row(f"IMPORT FROM {source('c')} INTO t {shape}")["rows"] == 3000
    assert sql.tuples("SELECT h, s, count() FROM t WHERE _id != 2400 GROUP BY ALL") == [
        (sql.value("SELECT hex(7.0)"), "(1,NULL)", 2999)
    ]


def test_a_sync_computes_anew_when_an_array_or_a_field_first_comes(sql, source):
    source.c.insert_one({"_id": 1, "tags": None, "p": {"x": 1}})
    sql.text(f"SYNC TABLE t FROM {source('c')} COLUMNS (_id, toString(p) AS s) WHERE empty(tags)")
    sql.text("WAIT JOB t TIMEOUT 60")
    source.c.insert_one({"_id": 2, "tags": ["a"], "p": {"x": 1}})
    sql.text("WAIT JOB t TIMEOUT 60")
    assert sql.tuples("SELECT * FROM t") == [(1, "(1)")]
    source.c.insert_one({"_id": 3, "tags": [], "p": {"x": 1, "y": 2}})
    sql.text("WAIT JOB t TIMEOUT 60")
    assert sql.tuples("SELECT * FROM t ORDER BY _id") == [(1, "(1,NULL)"), (3, "(1,2)")]


def test_a_view_that_cuts_numbers_degrades_the_sync(sql, source):
    source.c.insert_one({"_id": 1, "amount": 5})
    sql.text(f"SYNC TABLE t FROM {source('c')}")
    sql.text("WAIT JOB t TIMEOUT 60")
    inner = "VIEW inner_view AS SELECT _id, amount FROM t"
    outer = "VIEW outer_view AS SELECT max(amount) AS most FROM inner_view"
    rollup = "MATERIALIZED VIEW rollup TO totals AS SELECT sum(amount) AS total FROM t_versions"
    sql.text("CREATE TABLE totals (total Nullable(Int64)) ENGINE = MergeTree ORDER BY ()")
    for view in [inner, outer, rollup, "VIEW harmless AS SELECT count() FROM t"]:
        sql.text(f"CREATE {view}")
    source.c.insert_one({"_id": 2, "amount": 19.99})
    eventually(lambda: sql.row("SHOW JOB t")["health"] == "degraded", what="a degraded job")
    message = sql.error("WAIT JOB t TIMEOUT 60").message
    assert "inner_view cuts numbers" in message
    assert "totals the types total Nullable(Float64)" in message
    assert "harmless" not in message

    sql.text(f"CREATE OR REPLACE {inner}")
    sql.text("DROP VIEW rollup")
    sql.text("ALTER TABLE totals MODIFY COLUMN total Nullable(Float64)")
    sql.text(f"CREATE {rollup}")
    message = sql.error("WAIT JOB t TIMEOUT 60").message
    assert "outer_view cuts numbers" in message
    assert "inner_view" not in message
    assert "rollup" not in message
    sql.text(f"CREATE OR REPLACE {outer}")
    assert sql.row("WAIT JOB t TIMEOUT 60")["health"] == "ok"
    assert sql.value("SELECT most FROM outer_view") == 19.99


def test_an_import_names_the_view_that_it_outgrew(sql, source):
    source.c.insert_one({"_id": 1, "amount": 5})
    source.d.insert_one({"_id": 2, "amount": Decimal128("19.99")})
    sql.text(f"IMPORT FROM {source('c')} INTO t")
    sql.text("CREATE VIEW amounts AS SELECT amount FROM t")
    job = sql.row(f"IMPORT FROM {source('d')} INTO t")
    assert job["health"] == "degraded"
    assert "amounts cuts numbers" in job["notes"]


def test_a_database_sync_lists_what_it_cannot_follow(sql, source):
    source.c.insert_one({"_id": 1})
    source.database.create_collection("seen", viewOn="c", pipeline=[])
    job = sql.row(f"SYNC DATABASE {sql.database} FROM {source()}")["job_id"]
    assert sql.row(f"WAIT JOB {job} TIMEOUT 60")["health"] == "ok"
    events = [row for row in sql.rows(f"SHOW JOB {job} EVENTS") if row["event"] == "left out"]
    assert [row["table"] for row in events] == [f"{sql.database}.seen"]
    assert "a view, whose changes" in events[0]["detail"]

    source.database.create_collection("readings", timeseries={"timeField": "at"})
    assert "readings is not synced" in sql.error(f"WAIT JOB {job} TIMEOUT 60").message
    assert "a time series, whose changes" in sql.rows(f"SHOW JOB {job} TABLES")[-1]["error"]
    sql.text(f"ALTER JOB {job} DROP TABLE readings")
    assert sql.row(f"WAIT JOB {job} TIMEOUT 60")["health"] == "ok"
