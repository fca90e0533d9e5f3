"""Hive imports where tables have replicas."""

import pytest

from tests.hadoop.conftest import hdfs, hive, warehouse  # noqa: F401

QUERY = "SELECT id, k FROM t ORDER BY id"


def import_and_reload(sql, hive, target, check):  # noqa: F811
    hive.create("(id bigint) PARTITIONED BY (k int) STORED AS PARQUET")
    for k in (1, 2):
        hive.folder.parquet(f"t/k={k}/f", id=[k, k + 10])
        hive.run(f"ALTER TABLE t ADD PARTITION (k = {k})")
    assert [sql.row(hive.into(target))["rows"] for _ in range(2)] == [4, 0]
    check([(1, 1), (2, 2), (11, 1), (12, 2)])
    hive.folder.parquet("t/k=2/f", id=[20, 21, 22, 23])
    sql.text(hive.into(f"{target} WHERE k = 2", "mode = 'replace_partitions'"))
    check([(1, 1), (11, 1), (20, 2), (21, 2), (22, 2), (23, 2)])


def on_all(cluster, name, servers):
    def check(wanted):
        cluster.sync(name)
        assert [server.tuples(QUERY) for server in servers] == [wanted] * len(servers)

    return check


@pytest.mark.slow
def test_on_cluster(sql, hive, cluster, shards, name):  # noqa: F811
    check = on_all(cluster, name, [*shards[0], *shards[1]])
    import_and_reload(sql, hive, "t ON CLUSTER shards", check)


@pytest.mark.slow
def test_through_the_balancer(cloud, hive, cluster, replicas, name):  # noqa: F811
    import_and_reload(cloud.sql, hive, "t", on_all(cluster, name, replicas))
