import itertools
import shutil
import threading

import pytest

from harness.minio import KEYS
from harness.released import upgrade
from harness.service import eventually

CHANGES = ("CREATE", "INSERT", "ALTER", "DROP", "RENAME", "EXCHANGE")
TABLE = "CREATE TABLE t (id UInt32, part UInt8) ENGINE = MergeTree PARTITION BY part ORDER BY id"
VIEW = "CREATE MATERIALIZED VIEW seen ENGINE = MergeTree ORDER BY id AS SELECT id FROM t"
OLD_ROWS = "INSERT INTO t VALUES (1000, 0), (1001, 2)"
SCENARIOS = {
    "append": ([TABLE, VIEW], "t", []),
    "create": ([], "t", []),
    "replace": ([TABLE, OLD_ROWS], "t WITH (mode = 'replace')", []),
    "replace partitions": ([TABLE, OLD_ROWS], "t WITH (mode = 'replace_partitions')", [1001]),
}


def csv(file):
    return "id,part\n" + "".join(f"{n},{n % 2}\n" for n in range(file * 10, file * 10 + 10))


def ids(sql, table="t"):
    return sql.value(f"SELECT arraySort(groupArray(id)) FROM {table}")


@pytest.mark.parametrize(
    "scenario",
    [pytest.param(name, marks=[pytest.mark.slow] * (name == "append")) for name in SCENARIOS],
)
def test_an_import_that_was_killed_after_any_step(
    clickhouse, db, folder, fault_proxy, released, scenario
):
    setup, rest, kept = SCENARIOS[scenario]
    for step in itertools.count():
        clickhouse.sql.text(f"DROP DATABASE {db} SYNC")
        clickhouse.sql.text(f"CREATE DATABASE {db}")
        shutil.rmtree(folder.path)
        for file in range(3):
            folder.write(f"{file}.csv", csv(file))
        gateway = released(batch_files=2)
        for statement in setup:
            gateway.sql.text(statement)
        steps, started, killed = itertools.count(), threading.Event(), threading.Event()

        def strike(query, step=step, steps=steps, gateway=gateway, events=(started, killed)):
            if query.startswith(CHANGES) and next(steps) == step:
                events[0].wait()
                gateway.kill()
                events[1].set()
                return True

        fault_proxy.after = strike
        job = gateway.sql.row(folder.into(rest) + " ASYNC")["job_id"]
        started.set()
        eventually(lambda k=killed, g=gateway, j=job: k.is_set() or f"{j}: done" in g.log())
        fault_proxy.after = lambda _: False
        upgrade(gateway)

        assert (step, gateway.sql.row(f"WAIT JOB {job}")["rows"]) == (step, 30)
        folder.write("3.csv", csv(3))
        assert (step, gateway.sql.row(folder.into())["rows"]) == (step, 10)
        assert (step, ids(gateway.sql)) == (step, [*range(40), *kept])
        if VIEW in setup:
            assert ids(gateway.sql, "seen") == [*range(40)]
        eventually(lambda g=gateway, j=job: not g.sql.text(f"SHOW TABLES LIKE '%{j[4:]}%'"))
        gateway.stop()
        if not killed.is_set():
            break
    assert step >= 3


def test_jobs_sources_labels_and_rejects_stay(minio, name, released):
    gateway = released()
    sql = gateway.sql
    minio.put(f"{name}/0.csv", csv(0).encode())
    minio.put(f"{name}-bad/0.csv", b"id,part\n1,1\nnine,1\n")
    labelled = f"IMPORT FROM lake '{name}/' INTO labelled WITH (label = 'once', mode = 'append')"
    for statement in (
        f"CREATE SOURCE lake TYPE s3 WITH (url = '{minio.url('')}', {KEYS})",
        TABLE,
        f"IMPORT FROM lake '{name}-bad/' INTO t WITH (max_bad_records = 1)",
        labelled,
        f"LINK TABLE linked FROM lake '{name}/*.csv'",
        f"SYNC TABLE running FROM lake '{name}/' WITH (interval = '1 hour')",
        f"SYNC TABLE paused FROM s3 '{minio.url(name)}/' COLUMNS (id) WITH ({KEYS})",
        "WAIT JOB running",
        "WAIT JOB paused",
        "PAUSE JOB paused",
    ):
        sql.text(statement)
    sql.error(f"IMPORT FROM lake '{name}-bad/' INTO refused WITH (schema = 'id UInt8, part UInt8')")
    questions = [
        "SELECT job_id, kind, source, target, rows, files, rejected, error, "
        "state IN ('queued', 'running') ? 'on' : state FROM chgate('SHOW JOBS') ORDER BY job_id",
        "SHOW JOB t REJECTS",
        "SHOW CREATE JOB paused",
        "SELECT name FROM chgate('SHOW SOURCES')",
        "SELECT * FROM linked ORDER BY id",
    ]
    answers = [sql.tuples(question) for question in questions]
    assert all(answers)

    upgrade(gateway)
    assert [sql.tuples(question) for question in questions] == answers
    minio.put(f"{name}/1.csv", csv(1).encode())
    sql.text(labelled)
    assert ids(sql, "labelled") == [*range(10)]
    sql.text("RESUME JOB paused")
    for table in ("running", "paused"):
        sql.text(f"WAIT JOB {table}")
        assert ids(sql, table) == [*range(20)]
        verified = sql.row(f"VERIFY TABLE {table}")
        assert (verified["checked"], verified["missing"], verified["extra"]) == (20, 0, 0)
