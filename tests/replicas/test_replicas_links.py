"""LINK TABLE and EXPORT TABLE where tables have replicas."""

import contextlib
import http.client

import pytest

from harness.fault_proxy import FaultProxy
from harness.minio import ACCESS_KEY, KEYS, SECRET_KEY
from harness.service import eventually

ROWS = "SELECT number AS id, number % 3 AS k FROM numbers(30)"
TOTALS = (30, 30, 435)


def exported(server, minio, name):
    """As an independent reader sees the files."""
    assert f"{name}/_SUCCESS" in minio.keys(f"{name}/")
    files = f"s3('{minio.url(name)}/**.parquet', '{ACCESS_KEY}', '{SECRET_KEY}')"
    return server.tuples(f"SELECT count(), uniqExact(id), toUInt64(sum(id)) FROM {files}")[0]


def export(minio, name, clauses="", options=""):
    return f"EXPORT TABLE t TO s3 '{minio.url(name)}' {clauses} WITH ({KEYS}{options})"


def link(minio, name, clauses=""):
    minio.put(f"{name}/a.csv", b"id\n1\n2\n")
    return f"LINK TABLE l FROM s3 '{minio.url(name)}/' {clauses} WITH ({KEYS})"


def test_a_link_on_cluster_is_on_every_server(sql, shards, minio, name):
    for _ in range(2):
        sql.text(link(minio, name, "ON CLUSTER shards"))
    for server in [*shards[0], *shards[1]]:
        assert server.value("SELECT sum(id) FROM l") == 3


@pytest.mark.parametrize("clauses", ["", "ON CLUSTER replicas"])
def test_a_link_through_the_balancer_is_on_every_replica(cloud, replicas, minio, name, clauses):
    for _ in range(2):
        cloud.sql.text(link(minio, name, clauses))
    assert [server.value("SELECT sum(id) FROM l") for server in replicas] == [3, 3]


def test_an_export_waits_for_the_rows_of_other_replicas(sql, replicas, minio, name):
    engine = f"ReplicatedMergeTree('/tables/{name}', '{{replica}}')"
    for server in replicas:
        server.text(f"CREATE TABLE t (id Int64, k Int8) ENGINE = {engine} ORDER BY id")
    replicas[0].text("SYSTEM STOP FETCHES t")
    replicas[1].text(f"INSERT INTO t {ROWS}")
    job = sql.row(export(minio, name) + " ASYNC")["job_id"]
    waiting = "SELECT count() FROM system.processes WHERE query LIKE 'SYSTEM SYNC REPLICA%'"
    eventually(lambda: replicas[0].value(waiting))
    replicas[0].text("SYSTEM START FETCHES t")
    sql.text(f"WAIT JOB {job}")
    assert exported(replicas[0], minio, name) == TOTALS


def test_an_export_of_all_shards(sql, shards, cluster, minio, name):
    engine = f"ReplicatedMergeTree('/tables/{name}/{{shard}}', '{{replica}}')"
    sql.text(f"CREATE TABLE l ON CLUSTER shards (id Int64, k Int8) ENGINE = {engine} ORDER BY id")
    sql.text(f"CREATE TABLE t AS l ENGINE = Distributed(shards, {name}, l, id)")
    sql.text(f"INSERT INTO t {ROWS}", distributed_foreground_insert=1)
    cluster.sync(name)
    before = cluster.keeper_nodes()
    assert sql.row(export(minio, name, "PARTITION BY k"))["rows"] == 30
    assert exported(shards[1][1], minio, name) == TOTALS
    assert (sql.text("SHOW TABLES"), cluster.keeper_nodes()) == ("l\nt", before)


@pytest.fixture
def table(replicas, replicated_database):
    replicas[0].text("CREATE TABLE t (id Int64, k Int8) ENGINE = ReplicatedMergeTree ORDER BY id")
    replicas[0].text(f"INSERT INTO t {ROWS}")


@pytest.mark.usefixtures("table")
def test_exports_through_the_balancer(cloud, cluster, replicas, minio, name):
    before = cluster.keeper_nodes("/clickhouse")
    for clauses in ["", "PARTITION BY k"]:
        assert cloud.sql.row(export(minio, name, clauses, ", mode = 'replace'"))["rows"] == 30
        assert exported(replicas[0], minio, name) == TOTALS
    assert [server.text("SHOW TABLES") for server in replicas] == ["t", "t"]
    assert cluster.keeper_nodes("/clickhouse") == before


@pytest.mark.usefixtures("table")
def test_an_export_that_goes_on_at_another_replica_copies_the_rows_anew(
    new_gateway, cluster, replicas, minio, name
):
    """The other replica has the table that the rows were copied to, but none of its rows."""
    with FaultProxy(cluster.replicas[0].port) as wire:
        gateway = new_gateway(wire.url)
        wire.before = lambda query: "INTO FUNCTION" in query and (gateway.kill() or True)
        with contextlib.suppress(OSError, http.client.HTTPException):
            gateway.sql.text(export(minio, name, "PARTITION BY k"))
        eventually(lambda: not gateway.process)
        wire.before = lambda _: False
        wire.upstream_port = cluster.replicas[1].port
        gateway.start()
        gateway.sql.text(f"WAIT JOB {gateway.sql.row('SHOW JOBS')['job_id']}")
        gateway.stop()
    assert exported(replicas[0], minio, name) == TOTALS
