"""MongoDB into a server that shows times only from 1900 to 2299."""

from datetime import datetime

from harness.clickhouse import LTS, ClickHouse
from harness.gateway import Gateway


def test_a_far_date_is_never_stored_as_another(tmp_path, source):
    days = [datetime(2020, 1, 1), datetime(9999, 12, 31)]
    source.c.insert_many({"_id": number, "at": day} for number, day in enumerate(days))
    with (
        ClickHouse(tmp_path / "clickhouse", version=LTS) as server,
        Gateway(tmp_path / "chgate", server.url) as gateway,
    ):
        sql = gateway.sql
        sql.text(f"IMPORT FROM {source('c')} INTO kept")
        at, rest = sql.tuples("SELECT at, toString(_rest) FROM kept WHERE _id = 1")[0]
        assert at is None
        assert "253402214400000" in rest

        sql.text(f"IMPORT FROM {source('c')} INTO clamped WITH (out_of_range = 'clamp')")
        assert sql.value("SELECT max(at) FROM clamped") == "2299-12-31 23:59:59.999"

        sql.text("CREATE TABLE own (_id Int64, at DateTime64(3)) ENGINE = MergeTree ORDER BY _id")
        message = sql.error(f"IMPORT FROM {source('c')} INTO own").message
        assert "9999-12-31" in message
        assert "field at" in message
        assert sql.value("SELECT countIf(_id = 1) FROM own") == 0
