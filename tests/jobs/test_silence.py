"""A silent way to ClickHouse is noticed, and a slow query is not taken for one."""

import threading

import pytest

from harness.balancer import Balancer
from harness.service import eventually

pytestmark = pytest.mark.needs("cancelling")

PUBLISHES = "MOVE PARTITION"


@pytest.fixture
def table(sql, folder):
    sql.text("CREATE TABLE t (id Int64) ENGINE = MergeTree ORDER BY id")
    folder.write("a.csv", "id\n1\n2\n")


@pytest.fixture
def silence():
    """Call it to block until the test is over."""
    over = threading.Event()
    yield over.wait
    over.set()


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("statement", ["a.csv", PUBLISHES])
def test_a_silent_connection_is_retried(
    sql, table, folder, fault_proxy, new_gateway, silence, statement, moment
):
    struck = []

    def strike(query):
        if struck or statement not in query:
            return False
        struck.append(query)
        return silence()

    setattr(fault_proxy, moment, strike)
    gateway = new_gateway(fault_proxy.url, silence_seconds=2)
    assert gateway.sql.row(folder.into(pattern="a.csv"))["rows"] == 2
    assert "No sign of life" in gateway.log()
    assert sql.tuples("SELECT id FROM t ORDER BY id") == [(1,), (2,)]


@pytest.mark.parametrize("how", ["cancel", "terminate"])
def test_a_silent_publish_can_be_stopped(
    sql, table, folder, fault_proxy, new_gateway, silence, how
):
    struck = []

    def strike(query):
        if struck or PUBLISHES not in query:
            return False
        struck.append(query)
        return silence()

    fault_proxy.before = strike
    gateway = new_gateway(fault_proxy.url, silence_seconds=3600)
    job = gateway.sql.row(folder.into("t ASYNC"))["job_id"]
    eventually(lambda: struck)
    if how == "cancel":
        assert gateway.sql.row(f"CANCEL JOB {job}")["state"] == "cancelled"
    else:
        gateway.stop()
        gateway.start()
    gateway.sql.text(folder.into() if how == "cancel" else f"WAIT JOB {job}")
    assert sql.tuples("SELECT id FROM t ORDER BY id") == [(1,), (2,)]


def test_a_slow_query_outlasts_every_limit(sql, folder, clickhouse, new_gateway):
    """The balancer holds headers back, takes 4 kB of them and cuts what is silent."""
    folder.parquet("a.parquet", {"id": list(range(60))})
    sql.text(
        "CREATE TABLE t (id Int64, slow UInt8 MATERIALIZED sleepEachRow(0.1)) "
        "ENGINE = MergeTree ORDER BY id"
    )
    with Balancer([clickhouse], idle_seconds=5, lag=0) as balancer:
        gateway = new_gateway(balancer.url, silence_seconds=3, keepalive_seconds=1)
        job = gateway.sql.row(
            folder.into() + " SETTINGS max_block_size = 1, input_format_parquet_max_block_size = 1,"
            " min_insert_block_size_rows = 1, max_threads = 1, max_insert_threads = 1"
        )
        assert (job["rows"], balancer.bad_gateways) == (60, 0)
    assert job["elapsed_seconds"] > 5
    assert "will retry" not in gateway.log()
