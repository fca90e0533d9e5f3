"""Here `clickhouse` is the first of two real replicas, and `db` exists on both.

A test may stop servers or ZooKeeper. They are started again after it."""

import pytest

from harness.balancer import Balancer
from harness.cluster import Cluster
from harness.gateway import Gateway
from tests.files.conftest import folder  # noqa: F401


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def clickhouse(cluster):
    return cluster.replicas[0]


@pytest.fixture(scope="session")
def gateway(tmp_path_factory, clickhouse):
    native = f"127.0.0.1:{clickhouse.native_port}"
    with Gateway(tmp_path_factory.mktemp("chgate"), clickhouse.url, upstream_native=native) as one:
        yield one


@pytest.fixture
def db(request, cluster, name):
    """Atomic, on the two replicas. The fixtures below change that."""
    servers = cluster.servers if "shards" in request.fixturenames else cluster.replicas
    engine = "Atomic"
    if "replicated_database" in request.fixturenames:
        engine = f"Replicated('/databases/{name}', '{{shard}}', '{{replica}}')"
    cluster.start(servers)
    for server in servers:
        server.sql.text(f"CREATE DATABASE {name} ENGINE = {engine}")
    yield name
    cluster.start(servers)
    for server in servers:
        server.sql.text(f"DROP DATABASE IF EXISTS {name} SYNC")


@pytest.fixture
def replicas(cluster, db):
    """A direct client of each of the two replicas, in the test's database."""
    return [server.sql.using(db) for server in cluster.replicas]


@pytest.fixture
def shards(cluster, db):
    """Brings in the second shard. Direct clients, as shards[shard][replica]."""
    clients = [server.sql.using(db) for server in cluster.servers]
    return [clients[:2], clients[2:]]


@pytest.fixture
def replicated_database(db):
    """Makes `db` a Replicated database."""
    return db


@pytest.fixture
def balancer(cluster, replicated_database):
    with Balancer(cluster.replicas) as relay:
        yield relay


@pytest.fixture
def cloud(balancer, new_gateway):
    """A gateway that reaches a Replicated database only through the balancer."""
    return new_gateway(balancer.url)
