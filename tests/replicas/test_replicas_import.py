"""IMPORT, a SYNC of files and VERIFY, on real replicas."""

import pytest

from harness.balancer import Balancer
from harness.cluster import AUXILIARY_KEEPER
from harness.fault_proxy import FaultProxy
from harness.service import eventually
from tests.jobs.test_exactly_once import fill, ids, ids_of, staging
from tests.jobs.test_ledger import MOVE, at, kill_at, sync

EXPLICIT = "ReplicatedMergeTree('/tables/{database}/{shard}/{table}', '{replica}')"
KEYS = "PARTITION BY part ORDER BY id"
LEAST_GRANTS = [
    "READ ON FILE",
    "CREATE TEMPORARY TABLE ON *.*",
    "TABLE ENGINE ON MergeTree",
    "TABLE ENGINE ON ReplicatedMergeTree",
    "SELECT, INSERT ON {db}.t",
    "CREATE TABLE, DROP TABLE, SELECT, INSERT, ALTER MOVE PARTITION ON {db}._chgate*",
]


def make_table(client, engine=EXPLICIT, on="ON CLUSTER replicas", name="t", keys=KEYS):
    client.text(f"CREATE TABLE {name} {on} (id UInt32, part UInt8) ENGINE = {engine} {keys}")


def everywhere(cluster, db, clients, table="t"):
    """The ids, once it is certain that each replica has the same."""
    cluster.sync(db)
    first, *others = (ids(client, table) for client in clients)
    assert others == [first] * len(others)
    assert [staging(client) for client in clients] == [[]] * len(clients)
    return first


@pytest.fixture
def fault_proxy(clickhouse):
    with FaultProxy(clickhouse.port) as relay:
        yield relay


@pytest.fixture
def loader(cluster, db):
    """Logs a client in as a user with the least grants."""
    for server in cluster.replicas:
        server.sql.text(f"CREATE USER {db} IDENTIFIED BY 'secret'")
        for grant in LEAST_GRANTS:
            server.sql.text(f"GRANT {grant.format(db=db)} TO {db}")
    return lambda client: client.login(db, "secret")


def run_every_mode(client, folder, stored):
    fill(folder, [0, 1])
    assert "MOVE PARTITION" in client.text("EXPLAIN " + folder.into())
    assert [client.row(folder.into())["rows"] for _ in range(2)] == [20, 0]
    client.text(folder.into("t WITH (mode = 'append')", "0.csv"))
    assert stored() == sorted(ids_of([0, 0, 1]))
    client.text("INSERT INTO t VALUES (1000, 5)", distributed_foreground_insert=1)
    client.text(folder.into("t WITH (mode = 'replace_partitions')"))
    assert stored() == [*ids_of([0, 1]), 1000]
    found = client.row("VERIFY TABLE t REPAIR")
    assert (found["checked"], found["extra"], stored()) == (20, 1, ids_of([0, 1]))
    folder.write("even.csv", "id,part\n2,0\n")
    client.text(folder.into("t WITH (mode = 'replace')", "even.csv"))
    assert stored() == [2]
    assert client.row(folder.into("t", "even.csv"))["rows"] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "engine",
    [EXPLICIT, "ReplicatedMergeTree", "ReplicatedMergeTree('other:/{database}', '{replica}')"],
    ids=["explicit path", "default path", "auxiliary keeper"],
)
def test_every_mode_leaves_nothing_in_keeper(cluster, db, sql, replicas, folder, engine):
    before = cluster.keeper_nodes()
    make_table(replicas[0], engine)
    run_every_mode(sql, folder, lambda: everywhere(cluster, db, replicas))
    if "other:" in engine:
        paths = replicas[0].tuples(
            "SELECT DISTINCT zookeeper_name FROM system.replicas WHERE database = database()"
        )
        assert paths == [("other",)]
    for replica in replicas:
        replica.text(f"DROP DATABASE {db} SYNC")
    assert [node for node in cluster.keeper_nodes() - before if "/chgate/" in node] == []


def test_every_mode_through_a_balancer(cluster, db, cloud, balancer, replicas, folder):
    make_table(replicas[0], "ReplicatedMergeTree", on="")
    run_every_mode(cloud.sql, folder, lambda: everywhere(cluster, db, replicas))
    assert balancer.bad_gateways == 0


def test_a_balancer_before_an_atomic_database(cluster, db, replicas, folder, new_gateway):
    make_table(replicas[0])
    fill(folder, range(3))
    with Balancer(cluster.replicas) as relay:
        client = new_gateway(relay.url, batch_files=1).sql
        assert [client.row(folder.into())["rows"] for _ in range(3)] == [30, 0, 0]
    assert everywhere(cluster, db, replicas) == ids_of(range(3))


def test_created_tables_replicate_and_feed_views(cluster, db, cloud, replicas, folder):
    fill(folder, [0])
    cloud.sql.text(sync(folder))
    cloud.sql.text("WAIT JOB t")
    engine = "ReplicatedMergeTree ORDER BY tuple()"
    replicas[0].text(f"CREATE MATERIALIZED VIEW v ENGINE = {engine} AS SELECT id FROM t")
    fill(folder, [1])
    cloud.sql.text("WAIT JOB t")
    cloud.sql.text("CANCEL JOB t")
    cloud.sql.raw("IMPORT FROM upload 'a.csv' INTO t", b"id,part\n20,0\n")
    assert everywhere(cluster, db, replicas) == [*ids_of([0, 1]), 20]
    assert everywhere(cluster, db, replicas, "v") == [*ids_of([1]), 20]


@pytest.mark.parametrize("name_of_cluster", ["shards", "copies"])
def test_two_shards_of_two(cluster, db, sql, shards, folder, new_gateway, name_of_cluster):
    """`copies` has internal_replication = false."""
    make_table(sql, on="ON CLUSTER shards", name="t_local")
    spread = f"Distributed({name_of_cluster}, {db}, t_local, intDiv(id, 10))"
    make_table(sql, spread, "ON CLUSTER shards", keys="")

    def stored():
        return sorted(n for shard in shards for n in everywhere(cluster, db, shard, "t_local"))

    run_every_mode(sql, folder, stored)
    other = new_gateway(cluster.servers[3].url).sql
    assert other.row(folder.into("t", "even.csv"))["rows"] == 0


def test_a_replicated_database_of_two_shards(cluster, db, sql, replicated_database, shards, folder):
    fill(folder, [0, 1])
    assert [sql.row(folder.into("t ON CLUSTER shards"))["rows"] for _ in range(2)] == [20, 0]
    sql.text(folder.into("t WITH (mode = 'replace')", "1.csv"))
    stored = [n for shard in shards for n in everywhere(cluster, db, shard, "t_local")]
    assert sorted(stored) == ids_of([1])


def test_on_cluster_with_a_replica_down(cluster, db, sql, shards, folder):
    fill(folder, [0])
    sql.text(folder.into("t ON CLUSTER shards"))
    cluster.sync(db)
    cluster.servers[2].shut_down()
    fill(folder, [1])
    assert sql.row(folder.into())["rows"] == 10
    cluster.start(cluster.servers)
    stored = [n for shard in shards for n in everywhere(cluster, db, shard, "t_local")]
    assert sorted(stored) == ids_of([0, 1])


@pytest.mark.slow
def test_quorum_and_waiting_for_a_replica_that_is_down(cluster, db, sql, replicas, folder, loader):
    make_table(replicas[0])
    fill(folder, [0])
    sql.text(folder.into() + " SETTINGS insert_quorum = 2")
    assert ids(replicas[1]) == ids_of([0])
    cluster.replicas[1].shut_down()
    for file, client in ((1, sql), (2, loader(sql))):
        fill(folder, [file])
        assert client.row(folder.into() + " SETTINGS alter_sync = 2")["rows"] == 10
    sql.text(folder.into("t WITH (mode = 'replace')") + " SETTINGS alter_sync = 2")
    cluster.start(cluster.replicas)
    assert everywhere(cluster, db, replicas) == ids_of(range(3))


def wait_for_error(client, job, text):
    eventually(lambda: text in (client.row(f"SHOW JOB {job}")["error"] or ""))


def test_nothing_is_published_below_the_quorum(cluster, sql, replicas, folder):
    make_table(replicas[0])
    fill(folder, [0])
    cluster.replicas[1].shut_down()
    # Its session in ZooKeeper can outlast it.
    active = "SELECT active_replicas FROM system.replicas WHERE database = currentDatabase()"
    eventually(lambda: replicas[0].value(f"{active} AND table = 't'") == 1)
    for quorum in ("'auto'", "2"):
        job = sql.row(folder.into() + f" ASYNC SETTINGS insert_quorum = {quorum}")["job_id"]
        wait_for_error(sql, job, "insert_quorum asks for 2 replicas")
        if quorum == "'auto'":
            sql.text(f"CANCEL JOB {job}")
            eventually(lambda: not staging(replicas[0]))
        assert ids(replicas[0]) == []
    cluster.start(cluster.replicas)
    assert sql.row(f"WAIT JOB {job}")["rows"] == 10
    assert [ids(replica) for replica in replicas] == [ids_of([0])] * 2


def test_a_job_ends_once_the_quorum_has_its_rows(cluster, sql, replicas, folder):
    """The second replica is up when the move begins, and goes down without the rows."""
    make_table(replicas[0])
    fill(folder, [0])
    replicas[1].text("SYSTEM STOP REPLICATION QUEUES t")
    job = sql.row(folder.into() + " ASYNC SETTINGS insert_quorum = 2")["job_id"]
    queued = "SELECT count() FROM system.replication_queue WHERE database = database()"
    eventually(lambda: replicas[1].value(f"{queued} AND table = 't'"))
    cluster.replicas[1].shut_down()
    wait_for_error(sql, job, "1 got the rows")
    cluster.start(cluster.replicas)
    assert sql.row(f"WAIT JOB {job}")["rows"] == 10
    assert [ids(replica) for replica in replicas] == [ids_of([0])] * 2


def test_the_grants_for_a_quorum(db, sql, replicas, folder, loader):
    make_table(replicas[0], EXPLICIT.replace("('", f"('{AUXILIARY_KEEPER}:"))
    fill(folder, [0])
    statement = folder.into() + " SETTINGS insert_quorum = 2"
    for table in ("system.replicas", "system.zookeeper"):
        message = loader(sql).error(statement).message
        assert "insert_quorum" in message
        assert table in message
        assert ids(replicas[0]) == []
        replicas[0].text(f"GRANT SELECT ON {table} TO {db}")
    assert loader(sql).row(statement)["rows"] == 10
    assert ids(replicas[1]) == ids_of([0])


@pytest.mark.parametrize("has_grants", [True, False])
def test_a_replica_that_lags(cluster, db, sql, replicas, folder, new_gateway, loader, has_grants):
    """It has neither the rows nor the ledger's record of them."""
    make_table(replicas[0])
    fill(folder, [0])
    sql.text(folder.into())
    cluster.sync(db)
    other = new_gateway(cluster.replicas[1].url).sql
    other = other if has_grants else loader(other)
    replicas[1].text("SYSTEM STOP FETCHES")
    try:
        fill(folder, [1])
        sql.text(folder.into())
        job = other.row(folder.into() + " ASYNC")["job_id"]
        waiting = "SELECT count() FROM system.processes WHERE query LIKE 'SYSTEM SYNC REPLICA%'"
        eventually(lambda: other.row(f"SHOW JOB {job}")["error"] or replicas[1].value(waiting))
    finally:
        replicas[1].text("SYSTEM START FETCHES")
    assert other.row(f"WAIT JOB {job}")["rows"] == 0
    assert everywhere(cluster, db, replicas) == ids_of([0, 1])


def test_failover_truncate_and_recreate(cluster, db, sql, replicas, folder, new_gateway):
    make_table(replicas[0])
    fill(folder, [0])
    sql.text(folder.into())
    cluster.sync(db)
    cluster.replicas[0].shut_down()
    other = new_gateway(cluster.replicas[1].url).sql
    fill(folder, [1])
    assert other.row(folder.into())["rows"] == 10
    replicas[1].text("TRUNCATE t", alter_sync=1)
    assert other.row(folder.into())["rows"] == 20
    cluster.start(cluster.replicas)
    replicas[0].text("DROP TABLE t ON CLUSTER replicas SYNC")
    make_table(replicas[0], keys=f"{KEYS} TTL toDate('2100-01-01') + part")
    assert other.row(folder.into())["rows"] == 20


def test_another_replica_finishes_a_batch(
    cluster, db, replicated_database, replicas, folder, fault_proxy, new_gateway
):
    """In a Replicated database, it has the staging table too."""
    make_table(replicas[0], "ReplicatedMergeTree", on="")
    fill(folder, [0])
    kill_at(new_gateway(fault_proxy.url), fault_proxy, folder.into(), MOVE, 1)
    cluster.sync(db)
    cluster.replicas[0].shut_down()
    assert new_gateway(cluster.replicas[1].url).sql.row(folder.into())["rows"] == 0
    cluster.start(cluster.replicas)
    assert everywhere(cluster, db, replicas) == ids_of([0])


@pytest.mark.parametrize("victim", ["server", "zookeeper"])
def test_a_kill_in_mid_move(cluster, db, replicas, folder, fault_proxy, new_gateway, victim):
    """The move waits for a replica that does not fetch, so both tables have the partition."""
    make_table(replicas[0])
    fill(folder, [0])
    client = new_gateway(fault_proxy.url).sql
    fault_proxy.before = at(MOVE, lambda _: replicas[1].text("SYSTEM STOP REPLICATION QUEUES t"))
    job = client.row(folder.into() + " ASYNC SETTINGS alter_sync = 2")["job_id"]
    eventually(lambda: ids(replicas[0]))
    service = cluster.zookeeper if victim == "zookeeper" else cluster.replicas[0]
    service.kill()
    service.start()
    replicas[1].text("SYSTEM START REPLICATION QUEUES t")
    cluster.start(cluster.replicas)
    assert client.row(f"WAIT JOB {job}")["rows"] == 10
    assert everywhere(cluster, db, replicas) == ids_of([0])


@pytest.mark.parametrize("engine", ["MergeTree", "SummingMergeTree"])
def test_a_torn_move_without_system_parts(
    cluster, sql, folder, fault_proxy, new_gateway, loader, engine
):
    """Where rows merge, nothing can tell, and the job stops."""
    make_table(sql, engine, on="")
    fill(folder, [1])

    def tear(query):
        words = query.split()
        sql.text(f"ALTER TABLE t ATTACH PARTITION ID {words[6]} FROM {words[2]}")
        cluster.replicas[0].shut_down()
        cluster.start(cluster.replicas)
        return True

    fault_proxy.before = at(MOVE, tear)
    client = loader(new_gateway(fault_proxy.url).sql)
    if engine == "MergeTree":
        client.text(folder.into())
        assert (ids(sql), staging(sql)) == (ids_of([1]), [])
    else:
        assert "cannot be told" in client.error(folder.into()).message
        assert ids(sql) == ids_of([1])[::2]


@pytest.mark.parametrize("condition", ["part = 0", "0"])
def test_a_row_policy_on_the_database(sql, db, folder, loader, condition):
    make_table(sql, "MergeTree", on="")
    fill(folder, [0])
    sql.text(f"CREATE ROW POLICY p ON {db}.* USING {condition} TO {db}")
    assert "row policy" in loader(sql).error(folder.into()).message
    assert (ids(sql), staging(sql)) == ([], [])


def test_a_policy_that_hides_the_table_and_a_truncate(sql, db, folder, loader):
    make_table(sql, "MergeTree", on="")
    fill(folder, [0])
    sql.text(f"CREATE ROW POLICY p ON t USING 0 TO {db}")
    assert [loader(sql).row(folder.into())["rows"] for _ in range(2)] == [10, 0]
    sql.text("TRUNCATE t")
    assert loader(sql).row(folder.into())["rows"] == 10
