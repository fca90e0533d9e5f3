import re
import threading
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from harness.fault_proxy import FaultProxy
from harness.service import eventually
from tests.mongo.documents import assert_equal, differences

pytestmark = pytest.mark.xdist_group("mongo")


def start(sql, source, rest=""):
    job = sql.row(f"SYNC DATABASE {sql.database} FROM {source()} {rest}")["job_id"]
    sql.text(f"WAIT JOB {job} TIMEOUT 120")
    return job


def tables(sql, job):
    return {row["source"].split(".", 1)[1]: row for row in sql.rows(f"SHOW JOB {job} TABLES")}


def test_new_collections_join_by_themselves(sql, source, capture):
    source.First.insert_one({"_id": 1})
    source.database.create_collection("seen", viewOn="First", pipeline=[])
    job = start(sql, source, f"COLUMNS (*, 'eu' AS region) WITH (table_names = 'lower', {capture})")
    source.First.insert_one({"_id": 2})
    source.second.insert_one({"_id": "a"})
    source.First.aggregate([{"$out": "third"}])
    source.first.insert_one({"_id": "clash"})
    assert "first is not synced" in sql.error(f"WAIT JOB {job}").message
    assert sql.tuples("SELECT _id, region FROM second") == [("a", "eu")]
    assert sql.value("SELECT count() FROM first") == sql.value("SELECT count() FROM third") == 2
    shown = tables(sql, job)
    assert sorted(shown) == ["First", "first", "second", "third"]
    assert "would both fill the table first" in shown["first"]["error"]

    sql.text(f"ALTER JOB {job} ADD TABLE first AS other")
    source.second.rename("fourth")
    assert sql.row(f"WAIT JOB {job}")["notes"] == ""
    assert sql.tuples("SELECT _id FROM other") == [("clash",)]
    assert sql.tuples("SELECT _id FROM fourth") == [("a",)]
    assert sql.tuples("SELECT _id FROM second") == []


def test_a_name_clash_is_an_error(sql, source):
    source.A.insert_one({})
    source.a.insert_one({})
    statement = f"SYNC DATABASE {sql.database} FROM {source()}"
    assert "both fill" in sql.error(f"{statement} WITH (table_names = 'upper')").message
    assert "no collection" in sql.error(f"{statement} TABLES (a, b)").message
    assert sql.text("SHOW TABLES") == ""


def test_listed_tables_are_added_and_dropped(sql, source, capture):
    for collection in "abcd":
        source.database[collection].insert_many({"_id": n, "n": n} for n in range(3))
    job = start(sql, source, f"TABLES (a, b AS big WHERE n > 1) WITH ({capture})")
    source.b.insert_many([{"_id": 8, "n": 0}, {"_id": 9, "n": 9}])
    source.c.insert_one({"_id": 3})
    sql.text(f"WAIT JOB {job}")
    assert sql.tuples("SELECT _id FROM big ORDER BY 1") == [(2,), (9,)]
    assert sorted(tables(sql, job)) == ["a", "b"]
    assert sql.row("WAIT JOB big")["job_id"] == job
    assert f"job {job} fills that database" in sql.error("WAIT JOB c").message
    sql.text(f"ALTER JOB {job} ADD TABLE IF NOT EXISTS a")

    sql.text(f"ALTER JOB {job} DROP TABLE big")
    source.a.insert_one({"_id": 3})
    source.b.delete_many({})
    sql.text(f"ALTER JOB {job} ADD TABLE c ENGINE = MergeTree")
    source.c.insert_one({"_id": 4})
    sql.text(f"WAIT JOB {job}")
    assert_equal(sql, "a", source.a)
    assert_equal(sql, "c", source.c)
    assert sql.value("SELECT count() FROM big") == 2
    assert "ADD" not in sql.text(f"SHOW CREATE JOB {job}")
    assert "already" in sql.error(f"ALTER JOB {job} ADD TABLE a").message
    assert "no table" in sql.error(f"ALTER JOB {job} DROP TABLE d").message


def test_merged_collections_keep_equal_ids_apart(sql, source):
    source.log_01.insert_many([{"_id": 1, "n": 1}, {"_id": 2, "n": 2}])
    source.log_02.insert_one({"_id": 1, "n": 3})
    job = start(sql, source, "WITH (table_names = 'strip_digits')")
    source.log_03.insert_one({"_id": 1, "n": 4, "more": True})
    source.log_01.delete_one({"_id": 1})
    sql.text(f"WAIT JOB {job}")
    query = "SELECT _collection, _id, n FROM log ORDER BY n"
    assert sql.tuples(query) == [("log_01", 2, 2), ("log_02", 1, 3), ("log_03", 1, 4)]
    source.log_02.drop()
    sql.text(f"WAIT JOB {job}")
    assert sql.tuples(query) == [("log_01", 2, 2), ("log_03", 1, 4)]
    sql.text("ALTER TABLE log_versions DELETE WHERE n = 4 SETTINGS mutations_sync = 1")
    assert differences(sql, "log", "REPAIR") == (1, 0, 0)
    assert sql.tuples(query) == [("log_01", 2, 2), ("log_03", 1, 4)]


def health_metrics(gateway, job):
    request = Request(f"{gateway.url}/chgate/metrics", headers={"X-ClickHouse-User": "default"})
    with urlopen(request) as answer:
        found = re.findall(rf'_health{{job="{job}".*target="(.*)"}} (\d)', answer.read().decode())
    return {target: int(health) for target, health in found}


def test_a_collection_that_cannot_join_can_be_left_out(sql, source):
    source.A.insert_one({})
    job = start(sql, source, "WITH (table_names = 'lower')")
    source.a.insert_one({})
    assert "degraded" in sql.error(f"WAIT JOB {job}").message
    sql.text(f"ALTER JOB {job} DROP TABLE a")
    assert sql.row(f"WAIT JOB {job}")["health"] == "ok"


def test_trouble_stops_only_its_table(gateway, db, sql, source):
    source.events.insert_one({"_id": 1})
    source.users.insert_one({"_id": 1})
    job = start(sql, source, "TABLES (events ENGINE = MergeTree, users)")
    source.events.delete_one({"_id": 1})
    source.users.insert_one({"_id": 2})
    assert "degraded. It has all but this: events: stopped" in sql.error("WAIT JOB users").message
    answer = sql.row(f"SHOW JOB {job}")
    assert (answer["state"], "stopped" in answer["notes"]) == ("running", True)
    assert answer["health"] == "degraded"
    assert health_metrics(gateway, job) == {db: 1, f"{db}.events": 1, f"{db}.users": 0}
    shown = tables(sql, job)
    assert (shown["events"]["state"], shown["users"]["state"]) == ("failed", "running")
    assert "document 1 was deleted" in shown["events"]["error"]
    assert_equal(sql, "users", source.users)

    sql.text(f"ALTER JOB {job} RESYNC TABLE events")
    assert sql.row(f"WAIT JOB {job}")["notes"] == ""
    assert sql.value("SELECT count() FROM events") == 0
    assert set(health_metrics(gateway, job).values()) == {0}
    events = [(e["table"], e["event"]) for e in sql.rows(f"SHOW JOB {job} EVENTS")]
    assert events == [(f"{db}.events", "left behind"), (f"{db}.events", "no longer behind")]


def test_the_rest_streams_while_a_table_is_added(new_gateway, clickhouse, source):
    source.a.insert_one({"_id": 1})
    source.slow.insert_one({"_id": 1})
    reached, released = threading.Event(), threading.Event()

    def hold_the_copy(query):
        if query.startswith("INSERT") and "slow_versions" in query:
            reached.set()
            released.wait(200)

    with FaultProxy(clickhouse.port) as wire:
        wire.before = hold_the_copy
        sql = new_gateway(wire.url).sql
        job = start(sql, source, "TABLES (a)")
        sql.text(f"ALTER JOB {job} ADD TABLE slow")
        eventually(reached.is_set)
        source.a.insert_one({"_id": 2})
        eventually(lambda: sql.value("SELECT count() FROM a") == 2)
        assert tables(sql, job)["slow"]["phase"] == "copying"
        released.set()
        sql.text(f"WAIT JOB {job}")
        assert sql.value("SELECT count() FROM slow") == 1
        sql.text(f"CANCEL JOB {job}")


@pytest.mark.slow
def test_many_collections_share_one_stream(new_gateway, source, mongo_client):
    count = 60
    for n in range(count):
        source.database[f"c{n}"].insert_one({"_id": 0})
    gateway = new_gateway(threads=2)
    job = start(gateway.sql, source)
    threads = Path(f"/proc/{gateway.pid}/task")
    for n in range(count):
        source.database[f"c{n}"].insert_one({"_id": 1})
    gateway.sql.text(f"WAIT JOB {job}")
    everything = " UNION ALL ".join(f"SELECT _id FROM c{n}" for n in range(count))
    assert gateway.sql.value(f"SELECT count() FROM ({everything})") == 2 * count
    assert len(list(threads.iterdir())) < 20
    cursors = [
        {"$currentOp": {"idleCursors": True}},
        {"$match": {"ns": {"$regex": f"^{source.database.name}[.]"}}},
    ]
    assert len(list(mongo_client.admin.aggregate(cursors))) <= 2
