import threading
import time

import pytest

from harness.released import upgrade
from tests.mongo.documents import assert_equal, differences

TOTAL = 40_000
CAPTURES = ["change_stream", "oplog"]


def kill_in_second_round(fault_proxy, gateway, after):
    """A copy saves its first round after a second, so slow inserts make for several."""
    killed, slowed = threading.Event(), []

    def slow_then_kill(query):
        if killed.is_set():
            return
        if len(slowed) >= 2 and after in query:
            gateway.process.kill()
            killed.set()
        elif "FORMAT Native" in query and len(slowed) < 2:
            time.sleep(1.1)
            slowed.append(query)

    fault_proxy.after = slow_then_kill
    return killed


def fill(source):
    source.c.insert_many({"_id": n, "n": n} for n in range(TOTAL))


@pytest.mark.parametrize("after", ["FORMAT Native", "MOVE PARTITION"])
def test_an_import_in_mid_copy_or_mid_publish(source, fault_proxy, released, after):
    fill(source)
    gateway = released()
    killed = kill_in_second_round(fault_proxy, gateway, after)
    gateway.sql.text(
        f"IMPORT FROM {source('c')} INTO t PARTITION BY _id % 2 WITH (parallelism = 2) ASYNC"
    )
    assert killed.wait(60)
    upgrade(gateway)
    assert gateway.sql.row("WAIT JOB t")["rows"] == TOTAL
    assert gateway.sql.tuples("SELECT count(), uniqExact(n) FROM t") == [(TOTAL, TOTAL)]
    assert differences(gateway.sql, "t") == (0, 0, 0)


@pytest.mark.parametrize("engine", ["", "ENGINE = MergeTree"])
def test_a_sync_in_mid_copy(source, fault_proxy, released, engine):
    fill(source)
    gateway = released()
    killed = kill_in_second_round(fault_proxy, gateway, "FORMAT Native")
    gateway.sql.text(f"SYNC TABLE t FROM {source('c')} {engine} WITH (parallelism = 2)")
    assert killed.wait(60)
    source.c.insert_many([{"_id": -1, "n": -1}, {"_id": TOTAL, "n": TOTAL}])
    if not engine:
        source.c.update_many({"_id": {"$in": [0, TOTAL - 1]}}, {"$inc": {"n": 100_000}})
        source.c.delete_many({"_id": {"$in": [1, TOTAL - 2]}})
    upgrade(gateway)
    gateway.sql.text("WAIT JOB t")
    wanted = [(one["_id"], one["n"]) for one in source.c.find({}, {"n": 1}).sort("_id")]
    assert gateway.sql.tuples("SELECT _id, n FROM t ORDER BY _id") == wanted


@pytest.mark.parametrize("capture", CAPTURES)
def test_a_database_that_streams_carries_on_from_its_position(
    clickhouse, source, fault_proxy, released, db, capture
):
    for collection in (source.c, source.log):
        collection.insert_many({"_id": n, "n": n} for n in range(20))
    gateway = released()
    sql = gateway.sql
    job = sql.row(
        f"SYNC DATABASE {db} FROM {source()} TABLES (c, log ENGINE = MergeTree) "
        f"WITH (capture = '{capture}')"
    )["job_id"]
    sql.text(f"WAIT JOB {job}")
    source.c.update_one({"_id": 3}, {"$set": {"n": 33}})
    sql.text(f"WAIT JOB {job}")
    untouched = "SELECT _version FROM c_versions WHERE _id = 9"
    version = sql.value(untouched)
    gateway.kill()
    source.c.update_one({"_id": 3}, {"$set": {"n": 333}})
    source.c.delete_one({"_id": 4})
    source.log.insert_one({"_id": 20, "n": 20})

    upgrade(gateway)
    sql.text(f"WAIT JOB {job}")
    assert sql.value(untouched) == version
    source.c.update_one({"_id": 5}, {"$set": {"n": 0.5, "added": "a"}})
    source.log.insert_one({"_id": 21, "n": 21, "added": "b"})
    sql.text(f"WAIT JOB {job}")
    assert (sql.types("c")["n"], sql.value("SELECT max(added) FROM c")) == (
        "Nullable(Float64)",
        "a",
    )
    assert_equal(sql, "c", source.c)
    assert_equal(sql, "log", source.log)
    sql.text(f"ALTER JOB {job} RESYNC")
    sql.text(f"WAIT JOB {job}")
    assert_equal(sql, "c", source.c)
    assert_equal(sql, "log", source.log)
