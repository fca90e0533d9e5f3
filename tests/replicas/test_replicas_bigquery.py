"""BigQuery imports and syncs where tables have replicas."""

# ruff: noqa: F401, F811
import pytest

from harness.fault_proxy import FaultProxy
from harness.service import eventually
from tests.bigquery.conftest import bq, emulator, front, lasting_front, new_gateway


@pytest.fixture
def everywhere(cluster, name):
    def read(servers, query):
        cluster.sync(name)
        first, *others = (server.tuples(query) for server in servers)
        assert others == [first] * len(others)
        return first

    return read


def follow(sql, bq, options, clauses, way):
    """Yields the rows that the table should hold, after each of two rounds."""
    bq.run("CREATE TABLE @src AS SELECT id, id seen FROM UNNEST(GENERATE_ARRAY(1, 8)) id")
    sql.row(bq.sync(f"cursor = 'seen', lookback = 2{options}", clauses, way))
    sql.text("WAIT JOB t")
    rows = {id_: id_ for id_ in range(1, 9)}
    yield sorted(rows.items())
    bq.run("INSERT @src VALUES (9, 7), (10, 20)")
    rows |= {9: 7, 10: 20}
    if "key" in options:
        bq.run("UPDATE @src SET seen = 21 WHERE id IN (1, 2)")
        rows |= {1: 21, 2: 21}
    sql.text("WAIT JOB t")
    yield sorted(rows.items())


def cancel(sql, cluster, servers):
    sql.text("CANCEL JOB t")
    own = "SELECT count() FROM system.tables WHERE match(name, '^_chgate_(job|cursor)')"
    eventually(lambda: not any(server.value(own) for server in servers))
    assert not [node for node in cluster.keeper_nodes() if "_chgate_cursor" in node]


QUERY = "SELECT id, seen FROM t ORDER BY id"


@pytest.mark.slow
@pytest.mark.parametrize(("options", "way"), [("", "paged"), (", key = 'id'", "staged")])
def test_through_the_balancer(cloud, cluster, replicas, everywhere, bq, options, way):
    for wanted in follow(cloud.sql, bq, options, "", way):
        assert everywhere(replicas, QUERY) == wanted
    cancel(cloud.sql, cluster, replicas)
    bq.run("CREATE TABLE @copy AS SELECT * FROM @src")
    cloud.sql.row(bq.into("u", way=way, table="copy"))
    assert everywhere(replicas, "SELECT count() FROM u") == [(10,)]


@pytest.mark.slow
def test_a_keyed_sync_on_shards_is_optimized(new_gateway, cluster, shards, everywhere, bq):
    sql, servers = new_gateway().sql, [*shards[0], *shards[1]]
    options = ", key = 'id', optimize_every = 0.001"
    for wanted in follow(sql, bq, options, "ON CLUSTER shards", "staged"):
        assert everywhere(servers, QUERY) == wanted
        assert everywhere(servers, "SELECT count() FROM t_versions") == [(len(wanted),)]
    assert all(shard[0].value("SELECT count() FROM t_versions_local") for shard in shards)
    assert sql.row("SHOW JOB t")["notes"] == ""
    cancel(sql, cluster, servers)
    bq.run("CREATE TABLE @copy AS SELECT * FROM @src")
    sql.row(bq.into("u ON CLUSTER shards", way="paged", table="copy"))
    assert everywhere(servers, "SELECT count() FROM u") == [(10,)]


def test_a_sync_goes_on_at_the_other_replica(new_gateway, cluster, replicas, everywhere, bq, name):
    engine = f"ReplicatedMergeTree('/tables/{name}', '{{replica}}')"
    for server in replicas:
        server.text(f"CREATE TABLE t (id Int64, seen Int64) ENGINE = {engine} ORDER BY id")
    with FaultProxy(cluster.replicas[0].port) as wire:
        gateway = new_gateway(wire.url)
        for wanted in follow(gateway.sql, bq, "", "", "staged"):
            assert everywhere(replicas, QUERY) == wanted
            gateway.kill()
            wire.upstream_port = cluster.replicas[1].port
            gateway.start()
        cancel(gateway.sql, cluster, replicas)
        gateway.stop()
