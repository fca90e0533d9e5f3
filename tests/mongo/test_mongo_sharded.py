import pytest
from bson import MinKey, ObjectId
from pymongo.errors import OperationFailure

from harness.fault_proxy import FaultProxy
from harness.mongo import ShardedCluster
from tests.mongo.documents import Source, assert_equal, differences, until_failed

pytestmark = pytest.mark.xdist_group("mongo_deployments")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ShardedCluster(tmp_path_factory.mktemp("sharded")) as deployment:
        yield deployment


@pytest.fixture
def source(cluster, name):
    """Collection c has the keys below 0 on the left shard, and the others on the right."""
    with cluster.connect() as client:
        client.admin.command("enableSharding", name, primaryShard="left")
        client.admin.command("shardCollection", f"{name}.c", key={"key": 1})
        for middle in [0, 100]:
            client.admin.command("split", f"{name}.c", middle={"key": middle})
        source = Source(cluster, client[name])
        move(source, 0, "right")
        yield source


def move(source, key, shard):
    namespace = f"{source.database.name}.c"
    source.database.client.admin.command("moveChunk", namespace, find={"key": key}, to=shard)


@pytest.mark.slow
def test_a_chunk_moves_during_copy_and_sync(new_gateway, clickhouse, source):
    total = 30_000
    source.c.insert_many({"_id": n, "key": n % 300 - 100, "n": 0} for n in range(total))
    with FaultProxy(clickhouse.port) as wire:
        sql = new_gateway(wire.url).sql
        moves = []
        wire.before = lambda query: (
            "FORMAT Native" in query and moves and move(source, *moves.pop())
        )
        moves.append((100, "right"))
        sql.text(f"IMPORT FROM {source('c')} INTO imported WITH (parallelism = 2)")
        assert sql.tuples("SELECT count(), uniqExact(_id) FROM imported") == [(total, total)]

        moves.append((MinKey(), "right"))
        sql.text(f"SYNC TABLE t FROM {source('c')} WITH (parallelism = 2)")
        sql.text("WAIT JOB t")
        assert not moves
        source.c.update_many({"_id": {"$lt": 300}}, {"$inc": {"n": 1}})
        move(source, 0, "left")
        source.c.delete_many({"_id": {"$lt": 150}})
        sql.text("WAIT JOB t")
        assert sql.tuples("SELECT count(), sum(n) FROM t") == [(total - 150, 150)]
        sql.text("CANCEL JOB t")


@pytest.mark.slow
def test_equal_ids_and_a_changed_shard_key(sql, source):
    began = source.now()
    source.c.insert_many([{"_id": 1, "key": -1}, {"_id": 1, "key": 1}, {"_id": 2, "key": -2}])
    assert (
        "mongos has no oplog"
        in sql.error(f"SYNC TABLE t FROM {source('c')} WITH (capture = 'oplog')").message
    )
    sql.text(f"SYNC TABLE t FROM {source('c')}")
    sql.text("WAIT JOB t")
    query = "SELECT _id, key FROM t ORDER BY _id, key"
    assert sql.tuples(query) == [(1, -1), (1, 1), (2, -2)]

    source.c.insert_many([{"_id": 3, "key": -3}, {"_id": 3, "key": 3}])
    source.c.update_one({"_id": 2, "key": -2}, {"$set": {"key": 2}})
    source.c.update_one({"_id": 1, "key": 1}, {"$set": {"key": 5}})
    source.c.delete_one({"_id": 1, "key": -1})
    assert differences(sql, "t") == (0, 0, 0)
    assert sql.tuples(query) == [(1, 5), (2, 2), (3, -3), (3, 3)]
    sql.text("TRUNCATE t_versions")
    sql.text(f"ALTER JOB t RESET TO TIMESTAMP '{began:%F %T}'")
    sql.text("WAIT JOB t")
    assert sql.tuples(query) == [(1, 5), (2, 2), (3, -3), (3, 3)]


def test_one_shards_oplog_has_prepared_transactions_and_migrations(sql, source, cluster):
    """Synced directly, a shard shows the entries that mongos hides."""
    source.c.insert_many([{"_id": 1, "key": 1}, {"_id": 2, "key": 100}, {"_id": 3, "key": -1}])
    client = source.database.client
    right = Source(cluster.shards[1], source.database)
    sql.text(f"SYNC TABLE t FROM {right('c')} WITH (capture = 'oplog')")
    sql.text("WAIT JOB t")

    def on_both_shards(session, key):
        session.start_transaction()
        source.c.insert_many([{"_id": key, "key": 4}, {"_id": -key, "key": -4}], session=session)

    with client.start_session() as session, cluster.shards[0].connect() as left:
        on_both_shards(session, 4)
        session.commit_transaction()
        on_both_shards(session, 5)
        refusal = {
            "failCommands": ["prepareTransaction"],
            "errorCode": 251,
            "failInternalCommands": True,
        }
        left.admin.command("configureFailPoint", "failCommand", mode={"times": 1}, data=refusal)
        with pytest.raises(OperationFailure):
            session.commit_transaction()
    move(source, 100, "right")
    sql.text("WAIT JOB t")
    assert_equal(sql, "t", source.c, {"key": {"$gte": 0, "$lt": 100}})
    with cluster.shards[1].connect() as shard:
        oplog = shard.local["oplog.rs"]
        assert oplog.find_one({"o.prepare": True, "o.applyOps.o._id": 4})
        assert oplog.find_one(
            {"fromMigrate": True, "ns": f"{source.database.name}.c", "op": "i"}
        ) or oplog.find_one({"o.applyOps.fromMigrate": True})


def test_a_restart_goes_on_in_the_same_cluster_and_stops_in_another(sql, source):
    source.c.insert_one({"_id": 1, "key": -1})
    sql.text(f"SYNC TABLE t FROM {source('c')}")
    source.c.insert_one({"_id": 2, "key": 1})
    for statement in ("WAIT", "PAUSE", "RESUME", "WAIT", "PAUSE"):
        sql.text(f"{statement} JOB t")
    source.database.client.config.version.update_one({}, {"$set": {"clusterId": ObjectId()}})
    sql.text("RESUME JOB t")
    assert "as after a restore" in until_failed(sql, "t")
