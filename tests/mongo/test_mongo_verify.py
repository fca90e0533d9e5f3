import random
import threading

import pytest

from harness.service import eventually
from tests.mongo.documents import assert_equal, differences

pytestmark = pytest.mark.xdist_group("mongo")


def test_differences_are_counted_listed_and_repaired(sql, source):
    source.c.insert_many({"_id": n, "n": n, "tags": ["a"]} for n in range(100))
    sql.text(f"SYNC TABLE t FROM {source('c')}")
    assert sql.row("VERIFY TABLE t")["checked"] == 100
    sql.text("ALTER TABLE t_versions DELETE WHERE _id IN (1, 2) SETTINGS mutations_sync = 1")
    sql.text("ALTER TABLE t_versions UPDATE tags = ['b'] WHERE _id = 3 SETTINGS mutations_sync = 1")
    sql.text("INSERT INTO t_versions (_id, _version) VALUES (500, 1), (4, 18446744073709551615)")

    found = sql.row("VERIFY TABLE t")
    assert list(found.values())[2:] == [100, 2, 1, 2, 0]
    listed = sql.rows(f"SHOW JOB {found['job_id']} REJECTS")
    assert {row["value"]: row["reason"] for row in listed} == {
        "1": "missing",
        "2": "missing",
        "3": "different",
        "4": "different",
        "500": "extra",
    }
    sql.text("PAUSE JOB t")
    assert differences(sql, "t") == (2, 1, 2)
    assert "not running" in sql.error("VERIFY TABLE t REPAIR").message
    sql.text("RESUME JOB t")
    assert sql.row("VERIFY TABLE t REPAIR")["repaired"] == 5
    assert_equal(sql, "t", source.c)
    assert sql.tables() == ["t", "t_versions"]


def test_an_imported_table(sql, source):
    source.c.insert_many({"n": n} for n in range(20))
    sql.text(f"IMPORT FROM {source('c')} INTO t")
    sql.text(f"IMPORT FROM {source('c')} INTO keyless COLUMNS (n, now64() AS loaded)")
    assert differences(sql, "keyless") == (0, 0, 0)
    source.c.delete_one({"n": 0})
    source.c.update_one({"n": 1}, {"$set": {"n": -1}})
    source.c.insert_one({"n": 20, "late": "x"})
    assert differences(sql, "t", "REPAIR") == (1, 1, 1)
    assert_equal(sql, "t", source.c)
    assert differences(sql, "t") == (0, 0, 0)
    assert differences(sql, "keyless") == (2, 2, 0)
    assert "no _id" in sql.error("VERIFY TABLE keyless REPAIR").message


@pytest.mark.parametrize(
    "shape", ["WHERE n % 3 > 0 WITH (optimize_every = 0.1)", "ENGINE = MergeTree"]
)
def test_live_writes_raise_no_alarm_and_beat_repairs(sql, source, shape):
    source.c.insert_many({"_id": n, "n": n} for n in range(2000))
    sql.text(f"SYNC TABLE t FROM {source('c')} {shape}")
    grows = "MergeTree" in shape
    done = threading.Event()

    def write():
        chance = random.Random(1)
        for fresh in range(2000, 10**9):
            if done.is_set():
                return
            key = chance.randrange(50)
            if grows:
                source.c.insert_one({"_id": fresh, "n": fresh})
            elif chance.random() < 0.3:
                source.c.delete_one({"_id": key})
            else:
                source.c.update_one({"_id": key}, {"$inc": {"n": 1}}, upsert=True)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for _ in range(3):
            assert differences(sql, "t") == (0, 0, 0)
        stored = "t" if grows else "t_versions"
        sql.text(f"ALTER TABLE {stored} DELETE WHERE _id < 100 SETTINGS mutations_sync = 1")
        assert sql.row("VERIFY TABLE t REPAIR")["repaired"] > 0
    finally:
        done.set()
        writer.join()
    sql.text("WAIT JOB t")
    assert_equal(sql, "t", source.c, None if grows else {"n": {"$not": {"$mod": [3, 0]}}})


def test_a_schedule_outlasts_a_restart(new_gateway, source):
    gateway = new_gateway()
    sql = gateway.sql
    source.c.insert_many({"_id": n} for n in range(5))
    sql.text(f"SYNC TABLE t FROM {source('c')}")
    job = sql.row("VERIFY TABLE t REPAIR EVERY 1 SECOND")["job_id"]
    eventually(lambda: "checked 5" in sql.row(f"SHOW JOB {job}")["notes"])
    gateway.crash_and_restart()
    sql.text("TRUNCATE t_versions")
    eventually(lambda: sql.value("SELECT count() FROM t") == 5)
    sql.text(f"CANCEL JOB {job}")
    assert sql.tables() == ["t", "t_versions"]
