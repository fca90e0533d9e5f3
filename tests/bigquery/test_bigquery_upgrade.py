"""Syncs that the released program began."""

import pytest

from harness.clickhouse import EMBEDDED, ClickHouse
from harness.released import released_program, upgrade


@pytest.fixture(scope="module")
def clickhouse(tmp_path_factory):
    with ClickHouse(tmp_path_factory.mktemp("clickhouse"), version=EMBEDDED) as server:
        yield server


@pytest.mark.parametrize("key", [pytest.param("", marks=pytest.mark.slow), ", key = 'id'"])
def test_a_sync_by_cursor_carries_on(bq, new_gateway, key):
    gateway = new_gateway(program=released_program())
    sql = gateway.sql
    bq.run("CREATE TABLE @src AS SELECT id, id seen FROM UNNEST([1, 2, 3]) id")
    sql.text(bq.sync(f"cursor = 'seen', lookback = 1{key}"))
    sql.text("WAIT JOB t")
    gateway.kill()
    bq.run("INSERT @src VALUES (4, 3), (5, 9)")
    if key:
        bq.run("UPDATE @src SET seen = 10 WHERE id = 1")
    # After an UPDATE, the emulator's numRows would still count the old row.
    bq.run("CREATE OR REPLACE TABLE @src AS SELECT * FROM @src")
    upgrade(gateway)
    sql.text("WAIT JOB t")
    wanted = [(1, 10 if key else 1), (2, 2), (3, 3), (4, 3), (5, 9)]
    assert sql.tuples("SELECT id, seen FROM t ORDER BY id") == wanted
    bq.run("INSERT @src VALUES (6, 10)")
    sql.text("WAIT JOB t")
    wanted.append((6, 10))
    assert sql.tuples("SELECT id, seen FROM t ORDER BY id") == wanted
    assert "came later" not in sql.row("SHOW JOB t")["notes"]
    sql.text("ALTER JOB t RESYNC")
    sql.text("WAIT JOB t")
    assert sql.tuples("SELECT id, seen FROM t ORDER BY id") == wanted
