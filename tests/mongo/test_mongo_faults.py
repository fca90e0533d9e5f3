import itertools
import os
import random
import signal
import threading
import time
from contextlib import contextmanager

import pytest
from pymongo import WriteConcern
from pymongo.errors import PyMongoError

from harness.clickhouse import ClickHouse
from harness.fault_proxy import FaultProxy
from harness.gateway import OPTIMIZED, Gateway
from harness.mongo import OLDEST, ReplicaSet
from harness.service import eventually
from tests.mongo.documents import Generator, Source, assert_equal, differences, until_failed

pytestmark = pytest.mark.xdist_group("mongo_deployments")
CAPTURES = ["change_stream", "oplog"]


@pytest.fixture(scope="module")
def three_members(tmp_path_factory):
    with ReplicaSet(tmp_path_factory.mktemp("three"), size=3) as deployment:
        yield deployment


def write_at_random(source, seed, done):
    generator = Generator(seed, oddness=0.02)
    chance = generator.random

    def write_one(session=None):
        key, action = chance.randrange(400), chance.random()
        if action < 0.4:
            source.c.replace_one({"_id": key}, generator.document(key, 6), True, session=session)
        elif action < 0.75:
            source.c.update_one({"_id": key}, {"$inc": {"count": 1}}, session=session)
        else:
            source.c.delete_one({"_id": key}, session=session)

    while not done.wait(0.002):
        try:
            source.log.insert_one({"n": 1})
            if chance.random() < 0.9:
                write_one()
                continue
            with source.database.client.start_session() as session, session.start_transaction():
                for _ in range(3):
                    write_one(session)
        except PyMongoError:
            continue


@pytest.mark.slow
def test_random_writes_through_kills_restarts_and_elections(three_members, tmp_path):
    seed = 4
    chance = random.Random(seed)
    with (
        three_members.connect() as client,
        ClickHouse(tmp_path / "clickhouse") as clickhouse,
        Gateway(tmp_path / "chgate", clickhouse.url) as gateway,
    ):
        source, sql = Source(three_members, client.chaos), gateway.sql
        generator = Generator(seed, oddness=0.02)
        source.c.insert_many(generator.document(n, 3) for n in range(3000))
        source.c.update_many({}, {"$set": {"count": 1}})
        source.log.insert_one({"n": 0})
        done = threading.Event()
        writer = threading.Thread(target=write_at_random, args=(source, seed, done))
        writer.start()
        try:
            for capture in CAPTURES:
                sql.text(
                    f"SYNC DATABASE {capture} FROM {source()} TABLES (c, log ENGINE = MergeTree) "
                    f"WITH (capture = '{capture}')"
                )
            sql.text(
                f"SYNC TABLE placed FROM {source('c')} COLUMNS (_id, _id % 3 AS third, count) "
                "WHERE count % 2 = 1 PARTITION BY third WITH (optimize_every = 0.5)"
            )
            faults = [
                gateway.crash_and_restart,
                gateway.crash_and_restart,
                lambda: (clickhouse.kill(), clickhouse.start()),
                three_members.change_primary,
            ] * 2
            chance.shuffle(faults)
            for fault in faults:
                fault()
                time.sleep(chance.random())
        finally:
            done.set()
            writer.join()
        for capture in CAPTURES:
            assert "stopped" not in sql.row(f"WAIT JOB {capture} TIMEOUT 120")["notes"]
            assert_equal(sql, f"{capture}.c", source.c)
            assert_equal(sql, f"{capture}.log", source.log)
        sql.text("WAIT JOB placed TIMEOUT 120")
        odd = source.c.find({"count": {"$mod": [2, 1]}}).sort("_id")
        assert sql.tuples("SELECT _id, count FROM placed ORDER BY _id") == [
            (one["_id"], one["count"]) for one in odd
        ]


@contextmanager
def cut_off(members):
    """These secondaries get no write that is made meanwhile."""

    def switch(mode):
        for member in members:
            with member.connect() as client:
                client.admin.command("configureFailPoint", "stopReplProducer", mode=mode)

    switch("alwaysOn")
    try:
        yield
    finally:
        switch("off")


def rollbacks_of(member):
    try:
        with member.connect() as client:
            return client.admin.command("replSetGetRBID")["rbid"]
    except PyMongoError:
        return 0


def test_writes_that_are_rolled_back_never_show(sql, three_members, name):
    with three_members.connect(w=3) as client:
        source = Source(three_members, client[name])
        source.c.insert_many({"_id": n, "n": 0} for n in range(3))
        for capture in CAPTURES:
            sql.text(f"SYNC TABLE {capture} FROM {source('c')} WITH (capture = '{capture}')")
            sql.text(f"WAIT JOB {capture}")
        former = three_members.primary()
        rollbacks = eventually(lambda: rollbacks_of(former))
        with cut_off([member for member in three_members.members if member != former]):
            doomed = source.c.with_options(write_concern=WriteConcern(w=1))
            doomed.insert_one({"_id": 9, "n": -1})
            doomed.update_one({"_id": 0}, {"$set": {"n": -1}})
            doomed.delete_one({"_id": 1})
            for capture in CAPTURES:
                assert "still running" in sql.error(f"WAIT JOB {capture} TIMEOUT 1").message
                assert sql.tuples(f"SELECT count(), sum(n) FROM {capture}") == [(3, 0)]
            three_members.change_primary(catch_up=False)
        eventually(lambda: rollbacks_of(former) > rollbacks, what="a rollback")
        source.c.insert_one({"_id": 3, "n": 0})
        for capture in CAPTURES:
            sql.text(f"WAIT JOB {capture}")
            stored = sql.tuples(f"SELECT _id, n, _deleted FROM {capture}_versions ORDER BY _id")
            assert set(stored) == {(n, 0, 0) for n in range(4)}


def test_waiting_trusts_no_former_primary(sql, three_members, name):
    with three_members.connect() as client:
        source = Source(three_members, client[name])
        source.c.insert_one({"_id": 0})
        sql.text(f"SYNC TABLE t FROM {source('c')}")
        sql.text("WAIT JOB t")
        with three_members.primary().connect() as former:
            three_members.change_primary()
            former.admin.command("fsync", lock=True)
            try:
                source.c.insert_one({"_id": 1})
                sql.text("WAIT JOB t")
                assert sql.value("SELECT count() FROM t") == 2
            finally:
                former.admin.command("fsyncUnlock")


def test_reading_from_a_secondary(sql, three_members, name):
    with three_members.connect(w=3) as client:
        source = Source(three_members, client[name])
        source.c.insert_one({"_id": 0, "n": 0})
        with three_members.primary().connect() as primary:
            primary[name].command("profile", 2)
            sql.text(f"SYNC TABLE t FROM {source('c', '?readPreference=secondary')}")
            source.c.update_one({}, {"$inc": {"n": 1}})
            sql.text("WAIT JOB t")
            assert primary[name].system.profile.count_documents({"appName": "chgate"}) == 0
        assert_equal(sql, "t", source.c)


@pytest.mark.parametrize("statement", ["IMPORT FROM {} INTO t {} ASYNC", "SYNC TABLE t FROM {} {}"])
def test_a_copy_survives_an_election(new_gateway, clickhouse, three_members, name, statement):
    """Each member numbers its records in its own way. Slow inserts make for several rounds."""
    total = 40_000
    with three_members.connect(w=3) as client, FaultProxy(clickhouse.port) as wire:
        source = Source(three_members, client[name])
        source.c.insert_many({"_id": n} for n in range(total))
        inserts = itertools.count()

        def slow_then_elect(query):
            number = next(inserts) if "FORMAT Native" in query else -1
            if number in (0, 1):
                time.sleep(1.1)
            elif number == 2:
                three_members.change_primary()

        wire.before = slow_then_elect
        sql = new_gateway(wire.url).sql
        sql.text(statement.format(source("c"), "WITH (parallelism = 2)"))
        job = sql.row("WAIT JOB t")
        assert sql.tuples("SELECT count(), uniqExact(_id) FROM t") == [(total, total)]
        sql.text(f"DROP JOB {job['job_id']}")


def roll_oplog(client, keep_up):
    oplog = client.local["oplog.rs"]
    newest = oplog.find_one(sort=[("$natural", -1)])["ts"]

    def rolled():
        client.noise.c.insert_many({"padding": "x" * 100_000} for _ in range(5))
        keep_up()
        time.sleep(0.1)
        try:
            return oplog.find_one()["ts"] > newest
        except PyMongoError:
            return False

    eventually(rolled, what="the oplog to roll over")


def test_an_oplog_that_rolls_over(new_gateway, tmp_path):
    flags = ["--oplogSize=4", "--syncdelay=1", "--setParameter=minSnapshotHistoryWindowInSeconds=0"]
    with ReplicaSet(tmp_path, *flags) as deployment, deployment.connect() as client:
        source = Source(deployment, client.shop)
        source.c.insert_one({"_id": 0})
        gateway = new_gateway()
        sql = gateway.sql
        for capture in CAPTURES:
            for table in [f"quiet_{capture}", f"paused_{capture}"]:
                sql.text(f"SYNC TABLE {table} FROM {source('c')} WITH (capture = '{capture}')")
                sql.text(f"WAIT JOB {table}")
            sql.text(f"PAUSE JOB paused_{capture}")
        source.c.insert_one({"_id": 1})
        roll_oplog(client, lambda: [sql.text(f"WAIT JOB quiet_{one}") for one in CAPTURES])
        gateway.crash_and_restart()
        source.c.insert_one({"_id": 2})
        for capture in CAPTURES:
            assert sql.row(f"WAIT JOB quiet_{capture}")["rows"] == 3
            job = sql.row(f"RESUME JOB paused_{capture}")["job_id"]
            error = until_failed(sql, job)
            assert "oplog no longer holds" in error
            assert f"ALTER JOB {job} RESYNC" in error
            sql.text(f"ALTER JOB {job} RESYNC")
            sql.text(f"WAIT JOB {job}")
            assert_equal(sql, f"paused_{capture}", source.c)


@pytest.mark.slow
def test_memory_stays_bounded_while_clickhouse_stalls(new_gateway, clickhouse, tmp_path):
    """However the replies fall, a batch has under 28 MiB. The sync holds two, and three more in
    the columns, the block and a buffer that is growing. With the driver's 32 MiB,
    that is 180 MB."""
    bound, backlog, size = 375_000_000, 750_000_000, 1_000_000
    with (
        ReplicaSet(tmp_path, "--oplogSize=2000") as deployment,
        deployment.connect() as client,
        FaultProxy(clickhouse.port) as wire,
    ):
        source = Source(deployment, client.shop)
        source.c.insert_one({"_id": -1, "text": ""})
        gateway = new_gateway(wire.url, program=OPTIMIZED)
        gateway.sql.text(f"SYNC TABLE t FROM {source('c')}")
        gateway.sql.text("WAIT JOB t")
        idle = gateway.memory_bytes("VmRSS")
        flowing = threading.Event()
        wire.before = lambda query: query.startswith("INSERT") and not flowing.wait(200)
        source.c.insert_many({"_id": n, "text": "x" * size} for n in range(backlog // size))
        assert "still running" in gateway.sql.error("WAIT JOB t TIMEOUT 1").message
        eventually(lambda: gateway.sql.row("SHOW JOB t")["lag_seconds"] > 1)
        flowing.set()
        gateway.sql.text("WAIT JOB t")
        assert gateway.memory_bytes("VmHWM") - idle < bound
        assert gateway.sql.value("SELECT sum(length(text)) FROM t") == backlog
        gateway.sql.text("CANCEL JOB t")


def test_a_server_that_hangs_holds_up_no_statement(sql, tmp_path):
    with ReplicaSet(tmp_path) as deployment, deployment.connect() as client:
        source = Source(deployment, client.shop)
        source.c.insert_one({"_id": 0})
        sql.text(f"SYNC TABLE t FROM {source('c')}")
        sql.text("WAIT JOB t")
        os.kill(deployment.members[0].pid, signal.SIGSTOP)
        try:
            eventually(lambda: sql.row("SHOW JOB t")["lag_seconds"] > 0.6)
            assert sql.row("CANCEL JOB t")["state"] == "cancelled"
        finally:
            os.kill(deployment.members[0].pid, signal.SIGCONT)


@pytest.mark.slow
def test_the_oldest_mongodb(sql, tmp_path):
    with ReplicaSet(tmp_path, version=OLDEST) as deployment, deployment.connect() as client:
        source = Source(deployment, client.shop)
        generator = Generator(1, oddness=0)
        source.c.insert_many(generator.document(n) for n in range(9000))
        sql.text(f"IMPORT FROM {source('c')} INTO imported")
        assert_equal(sql, "imported", source.c)
        source.c.delete_many({"_id": {"$gt": 500}})
        for capture in CAPTURES:
            sql.text(f"SYNC TABLE {capture} FROM {source('c')} WITH (capture = '{capture}')")
            sql.text(f"WAIT JOB {capture}")
        for drop in [False, True]:
            if drop:
                source.c.drop()
            source.c.insert_one({"_id": -1})
            with client.start_session() as session, session.start_transaction():
                source.c.update_many({"_id": {"$lt": 9}}, {"$set": {"n": 1}}, session=session)
                source.c.delete_one({"_id": 9}, session=session)
            for capture in CAPTURES:
                assert differences(sql, capture) == (0, 0, 0)
                assert_equal(sql, capture, source.c)
        for capture in CAPTURES:
            sql.text(f"CANCEL JOB {capture}")
