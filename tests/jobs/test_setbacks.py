"""Jobs through crashes, limits that pass, and a long life."""

import ctypes
import os
import resource
import signal
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

from harness.clickhouse import LTS, ClickHouse
from harness.gateway import Gateway
from harness.service import eventually
from harness.sql import quote


@pytest.fixture(autouse=True)
def one_file(folder):
    folder.write("a.csv", "n\n1\n2\n")


def start_sync(sql, folder, table="t"):
    job = sql.row(f"SYNC TABLE {table} FROM {folder.source('*.csv')} WITH (interval = '1 h')")
    sql.text(f"WAIT JOB {table}")
    return job["job_id"]


def crash(gateway, thread=None):
    resource.prlimit(gateway.pid, resource.RLIMIT_CORE, (0, 0))
    assert ctypes.CDLL(None).tgkill(gateway.pid, thread or gateway.pid, signal.SIGSEGV) == 0
    assert gateway.process.wait(60) != 0
    gateway.start()


def thread_of(gateway, job):
    """A job's thread bears its id as its name."""
    for task in os.listdir(f"/proc/{gateway.pid}/task"):
        with suppress(OSError):
            if Path(f"/proc/{gateway.pid}/task/{task}/comm").read_text().strip() == job[4:]:
                return int(task)
    return None


def test_three_crashes_in_a_row_pause_the_jobs_that_ran(folder, new_gateway):
    gateway = new_gateway()
    sql = gateway.sql
    start_sync(sql, folder)
    crash(gateway)
    crash(gateway)
    sql.text("WAIT JOB t")
    gateway.crash_and_restart()  # Being killed is no crash, and ends the row.
    for _ in range(3):
        assert sql.row("WAIT JOB t")["state"] == "running"
        crash(gateway)
    job = sql.row("SHOW JOB t")
    assert (job["state"], job["health"]) == ("paused", "failing")
    assert "crashed 3 times in a row" in sql.error("WAIT JOB t").message
    folder.write("b.csv", "n\n3\n")
    sql.text("RESUME JOB t")
    assert sql.row("WAIT JOB t")["health"] == "ok"
    assert sql.value("SELECT sum(n) FROM t") == 6


def test_crashes_on_one_jobs_thread_pause_only_that_job(folder, new_gateway):
    gateway = new_gateway()
    guilty = start_sync(gateway.sql, folder)
    start_sync(gateway.sql, folder, "innocent")
    for _ in range(3):
        gateway.sql.text("WAIT JOB t")
        crash(gateway, eventually(lambda: thread_of(gateway, guilty)))
    assert [job["state"] for job in gateway.sql.rows("SHOW JOBS")] == ["paused", "running"]


def assert_waits_then_carries_on(sql, folder, cause, lift):
    folder.write("b.csv", "n\n3\n")
    eventually(lambda: cause in sql.error("WAIT JOB t TIMEOUT 0.1").message)
    job = sql.row("SHOW JOB t")
    assert (job["state"], job["health"]) == ("running", "failing")
    assert any(
        e["event"] == "retry" and cause in e["detail"] for e in sql.rows("SHOW JOB t EVENTS")
    )
    lift()
    assert sql.row("WAIT JOB t")["health"] == "ok"
    assert sql.tuples("SELECT n FROM t ORDER BY n") == [(1,), (2,), (3,)]


def test_a_sync_outlasts_a_quota_and_an_import_fails(folder, tmp_path):
    # The embedded engine cannot create users or quotas while it runs.
    with (
        ClickHouse(tmp_path / "clickhouse", version=LTS) as server,
        Gateway(tmp_path / "chgate", server.url) as gateway,
    ):
        sql = gateway.sql
        sql.text("CREATE USER limited IDENTIFIED BY 'secret'")
        sql.text("GRANT CURRENT GRANTS ON *.* TO limited")
        limited = sql.login("limited", "secret")
        start_sync(limited, folder)
        sql.text("CREATE QUOTA q FOR INTERVAL 100 YEAR MAX query_inserts = 1 TO limited")
        sql.text("CREATE TABLE spent (n UInt8) ENGINE = Null")
        limited.text("INSERT INTO spent SELECT 1")
        assert limited.error(folder.into("other")).code == 201
        assert_waits_then_carries_on(sql, folder, "Quota", lambda: sql.text("DROP QUOTA q"))


@pytest.mark.parametrize(
    ("code", "name_of_code", "text"),
    [
        (159, "TIMEOUT_EXCEEDED", "Timeout exceeded: elapsed 1000.2 ms, maximum: 1000 ms"),
        (243, "NOT_ENOUGH_SPACE", "Cannot reserve 1.00 MiB, not enough space"),
    ],
)
def test_a_sync_outlasts_a_time_limit_or_a_full_disk(
    folder, fault_proxy, new_gateway, code, name_of_code, text
):
    sql = new_gateway(fault_proxy.url).sql
    start_sync(sql, folder)
    body = f"Code: {code}. DB::Exception: {text}. ({name_of_code}) (version 26.7.1.1)\n"
    fault_proxy.last_words = (
        f"HTTP/1.1 500 Error\r\nX-ClickHouse-Exception-Code: {code}\r\n"
        f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n{body}"
    ).encode()
    fault_proxy.before = lambda query: query.startswith("INSERT")
    assert_waits_then_carries_on(
        sql, folder, text, lambda: setattr(fault_proxy, "before", lambda _: False)
    )


def test_old_jobs_go_while_labels_and_history_stay(folder, new_gateway):
    gateway = new_gateway()
    sql = gateway.sql
    labelled = folder.into("t WITH (label = 'first', mode = 'append')")
    first = sql.row(labelled)["job_id"]
    sql.text(folder.into("u"))
    last = sql.row(folder.into("t"))["job_id"]
    gateway.stop()
    with closing(sqlite3.connect(gateway.state_dir / "state.db")) as store, store:
        columns = [row[1] for row in store.execute("PRAGMA table_info(job)")]
        changed = {"number": "NULL", "id": "'job_copy' || i", "ended": "ended + i / 1e6"}
        store.execute(
            "WITH RECURSIVE copy(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM copy LIMIT 100000) "
            f"INSERT INTO job SELECT {', '.join(changed.get(c, c) for c in columns)} "
            "FROM job, copy WHERE id = ?",
            [last],
        )
    gateway.start()
    assert sql.value("SELECT count() FROM chgate('SHOW JOBS')") == 1000
    assert sql.row(labelled)["job_id"] == first
    assert sql.row(folder.into("u"))["rows"] == 0
    assert sql.row("VERIFY TABLE u")["checked"] == 2
    assert sql.value("SELECT (SELECT count() FROM t) + (SELECT count() FROM u)") == 4
    gateway.stop()
    with closing(sqlite3.connect(gateway.state_dir / "state.db")) as store:
        assert store.execute("SELECT count() FROM job").fetchone()[0] < 1010


def test_a_checkpoint_of_a_newer_release_is_refused(folder, new_gateway):
    gateway = new_gateway()
    start_sync(gateway.sql, folder)
    gateway.stop()
    with closing(sqlite3.connect(gateway.state_dir / "state.db")) as store, store:
        store.execute("UPDATE job SET checkpoint = json_set(checkpoint, '$.version', 99)")
    gateway.start()
    assert "newer release" in gateway.sql.error("WAIT JOB t").message


def test_a_source_in_use_cannot_be_dropped(folder, sql, name):
    sql.text(f"CREATE SOURCE {name} TYPE file WITH (url = {quote(folder.path)})")
    job = sql.row(f"SYNC TABLE t FROM {name} '*.csv'")["job_id"]
    assert f"in use by job {job}" in sql.error(f"DROP SOURCE {name}").message
    sql.text("PAUSE JOB t")
    assert "which is paused" in sql.error(f"DROP SOURCE IF EXISTS {name}").message
    sql.text("CANCEL JOB t")
    assert sql.row(f"DROP SOURCE {name}")["name"] == name
