"""The embedded ClickHouse runs no ON CLUSTER statement, so those are only parsed."""

import pytest

from harness.clickhouse import ClickHouse, cluster_config, password_of
from harness.gateway import Gateway
from harness.service import free_port
from harness.sql import quote
from tests.mongo.documents import differences

pytestmark = [pytest.mark.xdist_group("mongo"), pytest.mark.needs("the native protocol")]


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """Two servers that form the cluster `pair`, and a gateway to the first."""
    folder = tmp_path_factory.mktemp("pair")
    ports = [free_port(), free_port()]
    config = cluster_config("pair", ports)
    users = {"readonly": ["GRANT SELECT ON *.*"]}
    with (
        ClickHouse(folder / "first", users, config, ports[0]) as first,
        ClickHouse(folder / "second", users, config, ports[1]) as second,
        Gateway(folder / "chgate", first.url) as gateway,
    ):
        yield gateway.sql, [first.sql, second.sql]


def test_on_cluster_makes_replicated_tables_sharded_by_key(shards, source):
    sql, _ = shards
    source.c.insert_one({"_id": 1, "n": 1})
    explained = sql.tuples(f"EXPLAIN SYNC TABLE db.t FROM {source('c')} ON CLUSTER pair")
    local, spread, view, _ = (
        sql.value(f"SELECT formatQuerySingleLine({quote(text)})") for (text,) in explained
    )
    assert "db.t_versions_local ON CLUSTER pair" in local
    assert "ReplicatedReplacingMergeTree(_version, _deleted) ORDER BY _id" in local
    assert "Distributed('pair', 'db', 't_versions_local', cityHash64(_id))" in spread
    assert "VIEW db.t ON CLUSTER pair" in view
    grown = sql.text(
        f"EXPLAIN SYNC TABLE db.t FROM {source('c')} ON CLUSTER pair ENGINE = MergeTree"
    )
    assert "ENGINE = ReplicatedMergeTree" in grown


def test_a_users_distributed_table(shards, source):
    sql, servers = shards
    for server in servers:
        server.text("CREATE DATABASE spread")
        server.text(
            "CREATE TABLE spread.local (_id Int64, shop Int64, n Int64, _version UInt64, "
            "_deleted UInt8) ENGINE = ReplacingMergeTree(_version, _deleted) ORDER BY (shop, _id)"
        )
    create = (
        "CREATE OR REPLACE TABLE spread.t_versions AS spread.local "
        "ENGINE = Distributed(pair, spread, local, {})"
    )
    statement = f"SYNC TABLE spread.t FROM {source('c')} WITH (immutable = 'shop')"
    source.c.insert_many({"_id": n, "shop": n % 3, "n": 1} for n in range(100))
    sql.text(create.format("rand()"))
    assert "not sharded by _id" in sql.error(statement).message
    sql.text(create.format("_id"))
    sql.text(statement)
    sql.text("WAIT JOB spread.t")
    source.c.update_many({}, {"$inc": {"n": 1}})
    source.c.delete_many({"_id": {"$lt": 10}})
    sql.text("WAIT JOB spread.t")
    totals = "SELECT count(), sum(n) FROM spread.t"
    assert sql.tuples(totals) == [(90, 180)]
    assert [server.value("SELECT count() FROM spread.local FINAL") for server in servers] == [
        45,
        45,
    ]

    sql.text("INSERT INTO spread.local VALUES (500, 0, 0, 0, 0)")
    assert differences(sql, "spread.t") == (0, 1, 0)
    sql.text("ALTER JOB spread.t RESYNC")
    sql.text("WAIT JOB spread.t")
    assert sql.tuples(totals) == [(90, 180)]
    sql.text("CANCEL JOB spread.t")


def test_a_readonly_user_reads_the_view(shards, source):
    sql, _ = shards
    source.c.insert_one({"_id": 1})
    sql.text(f"SYNC TABLE t FROM {source('c')}")
    sql.text("WAIT JOB t")
    assert sql.login("readonly", password_of("readonly")).value("SELECT count() FROM t") == 1
    sql.text("CANCEL JOB t")
