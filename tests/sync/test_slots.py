"""What the engine owes a source that keeps changes for it, as the scripted one does."""

import threading

import pytest

from harness.fault_proxy import FaultProxy
from harness.service import eventually
from tests.mongo.documents import until_failed
from tests.sync.conftest import PROGRAM
from tests.sync.crashes import Crashes
from tests.sync.drivers import assert_mirrors, make_rows

pytestmark = pytest.mark.xdist_group("sync")


@pytest.fixture
def source(scripted):
    scripted.create("t", make_rows(range(120)))
    return scripted


def test_the_shipped_program_has_no_scripted_source(source, new_gateway):
    assert "scripted" in new_gateway().sql.error(f"SYNC TABLE t FROM {source('t')}").message


def test_only_a_stored_job_provisions_and_only_its_end_releases(sql, source):
    sql.text(f"EXPLAIN SYNC TABLE t FROM {source('t')}")
    sql.error(f"SYNC TABLE t FROM {source('t')} COLUMNS (v)")
    assert not source.provisioned()
    jobs = [sql.row(f"SYNC TABLE {table} FROM {source('t')}")["job_id"] for table in "ab"]
    for job in jobs:
        sql.text(f"WAIT JOB {job}")
    sql.text("PAUSE JOB a")
    assert source.provisioned() == set(jobs)
    sql.text("CANCEL JOB a")
    eventually(lambda: source.provisioned() == {jobs[1]}, what="the release")


def test_an_idle_sync_acknowledges_the_changes_of_other_tables(sql, source):
    job = sql.row(f"SYNC TABLE t FROM {source('t')}")["job_id"]
    sql.text("WAIT JOB t")
    source.create("other", make_rows(range(3)))
    eventually(lambda: source.slots[job].confirmed == len(source.log), what="an acknowledgement")


def test_a_held_up_sync_gives_signs_of_life_but_acknowledges_nothing(
    source, clickhouse, new_gateway
):
    held, released, calls = threading.Event(), threading.Event(), []
    with FaultProxy(clickhouse.port) as proxy:
        gateway = new_gateway(proxy.url, program=PROGRAM)
        job = gateway.sql.row(f"SYNC TABLE t FROM {source('t')}")["job_id"]
        gateway.sql.text("WAIT JOB t")
        proxy.before = lambda sql: (
            sql.startswith("INSERT") and (held.set() or not released.wait(100))
        )
        source.update("t", ("eu", 1), v=-1)
        assert held.wait(60)
        source.after = calls.append
        eventually(lambda: calls.count("acknowledge") >= 2, what="acknowledgements")
        assert source.slots[job].confirmed < len(source.log)
        released.set()
        gateway.sql.text("WAIT JOB t")
        assert_mirrors(gateway.sql, "t", source)
        gateway.stop()


@pytest.mark.parametrize("loss", ["slot", "log"])
def test_a_lost_slot_or_another_log_stops_the_job_until_resync(sql, source, loss):
    sql.text(f"SYNC TABLE t FROM {source('t')}")
    sql.text("WAIT JOB t")
    sql.text("PAUSE JOB t")
    source.delete("t", ("eu", 1))
    if loss == "slot":
        source.slots.clear()
    else:
        source.identity = "second"
    sql.text("RESUME JOB t")
    assert "RESYNC" in until_failed(sql, "t")
    sql.text("ALTER JOB t RESYNC")
    sql.text("WAIT JOB t")
    assert_mirrors(sql, "t", source)


def test_a_crash_after_each_call_to_the_source_loses_nothing(source, clickhouse, new_gateway):
    with FaultProxy(clickhouse.port) as proxy:
        crashes = Crashes(proxy, new_gateway)
        proxy.before = proxy.after = lambda _: False
        crashes.sql.text(f"SYNC TABLE t FROM {source('t')}")
        crashes.sql.text("PAUSE JOB t")
        crashes.sql.text("ALTER JOB t RESYNC")

        def change_and_crash(call):
            if crashes.step(call):
                source.delete("t", ("eu", len(crashes.steps)))

        def resume():
            source.after = change_and_crash
            crashes.sql.text("RESUME JOB t")

        crashes.through(resume, "WAIT JOB t TIMEOUT 100")
        source.after = lambda _: None
        crashes.sql.text("WAIT JOB t")
        assert set(crashes.steps) >= {"provision", "split", "scan", "read", "acknowledge"}
        assert_mirrors(crashes.sql, "t", source)
        crashes.gateway.stop()


@pytest.mark.parametrize("engine", ["ReplacingMergeTree", "MergeTree"])
def test_a_transaction_larger_than_a_batch_outlasts_a_crash(
    source, clickhouse, new_gateway, engine
):
    source.change_bytes = 30_000
    with FaultProxy(clickhouse.port) as proxy:
        crashes = Crashes(proxy, new_gateway)
        crashes.sql.text(f"SYNC TABLE t FROM {source('t')} ENGINE = {engine}")
        crashes.sql.text("WAIT JOB t")
        crashes.through(
            lambda: source.insert("t", make_rows(range(200, 2700))), "WAIT JOB t TIMEOUT 100"
        )
        assert any(step.startswith("after INSERT") and "`region`" in step for step in crashes.steps)
        assert_mirrors(crashes.sql, "t", source)
        crashes.gateway.stop()
