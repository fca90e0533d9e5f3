"""Statements in scripts: sent twice, and with query parameters."""

import datetime
import subprocess
import threading

import clickhouse_driver
import pytest

from harness.clickhouse import clickhouse_client
from harness.fault_proxy import FaultProxy
from harness.sql import quote


@pytest.fixture(autouse=True)
def days(folder):
    folder.write("a.csv", "day,tag\n2024-01-01,a\n2024-01-02,it's\n2024-01-03,b\n")


@pytest.fixture
def sync(folder, sql):
    yield f"SYNC TABLE t FROM {folder.source('*.csv')}"
    sql.text("DROP JOB IF EXISTS t")


def test_a_sync_sent_again_takes_its_tuning(sql, sync):
    job = sql.row(f"{sync} WITH (interval = '1 h', parallelism = 1)")["job_id"]
    assert sql.row(f"{sync} WITH (interval = '2 h') SETTINGS max_threads = 1")["job_id"] == job
    shown = sql.value("SHOW CREATE JOB t")
    assert "(interval = '2 h', parallelism = 1) SETTINGS max_threads = 1" in shown
    sql.text("PAUSE JOB t")
    again = sql.row(shown)
    assert (again["job_id"], again["state"]) == (job, "paused")


def test_a_sync_sent_again_restarts_after_a_failure(folder, sql, sync):
    job = sql.row(sync)["job_id"]
    sql.text("WAIT JOB t")
    sql.text("ALTER TABLE t ADD CONSTRAINT known CHECK tag != 'c'")
    folder.write(".partial", "day,tag\n2024-01-04,c\n").rename(folder.path / "b.csv")
    assert "known" in sql.error("WAIT JOB t").message
    assert sql.row("SHOW JOB t")["health"] == "failing"
    event = sql.rows("SHOW JOB t EVENTS")[-1]
    assert list(event) == ["time", "table", "level", "event", "detail"]
    assert (event["table"], event["level"], event["event"]) == (
        f"{sql.database}.t",
        "error",
        "failed",
    )
    assert "known" in event["detail"]
    sql.text("ALTER TABLE t DROP CONSTRAINT known")
    assert sql.row(sync)["job_id"] == job
    assert sql.row("WAIT JOB t")["health"] == "ok"
    assert sql.value("SELECT count() FROM t") == 4


def test_another_definition_needs_or_replace(folder, sql, sync):
    old = sql.row(sync)["job_id"]
    sql.text("WAIT JOB t")
    assert "SYNC OR REPLACE" in sql.error(f"{sync} WHERE tag = 'a'").message
    mistyped = f"SYNC OR REPLACE TABLE t FROM {folder.source('*.cvs')}"
    assert "No file with data" in sql.error(mistyped).message
    assert sql.row("WAIT JOB t")["job_id"] == old

    replacing = sync.replace("SYNC", "SYNC OR REPLACE") + " WHERE tag = 'a'"
    new = sql.row(replacing)["job_id"]
    assert sql.row(f"SHOW JOB {old}")["state"] == "cancelled"
    sql.text("WAIT JOB t")
    folder.write(".partial", "day,tag\n2024-01-04,a\n").rename(folder.path / "b.csv")
    assert sql.row(replacing)["job_id"] == new
    sql.text("WAIT JOB t")
    assert sql.tuples("SELECT day FROM t ORDER BY day") == [("2024-01-01",), ("2024-01-04",)]


@pytest.mark.parametrize("step", ["INSERT INTO", "EXCHANGE"])
def test_or_replace_through_a_crash(folder, fault_proxy, new_gateway, clickhouse, db, step):
    gateway = new_gateway(fault_proxy.url)
    sql, rest = gateway.sql, f"TABLE t FROM {folder.source('*.csv')}"
    sql.text(f"SYNC {rest}")
    sql.text("WAIT JOB t")
    reached, released = threading.Event(), threading.Event()

    def hold(query):
        if query.startswith(step) and "_stage" in query and "_chgate_ledger" not in query:
            reached.set()
            released.wait(200)

    fault_proxy.after = hold
    sql.text(f"SYNC OR REPLACE {rest} WHERE tag = 'a'")
    assert reached.wait(60)
    gateway.kill()
    released.set()
    assert clickhouse.sql.value(f"SELECT count() FROM {db}.t") == (1 if step == "EXCHANGE" else 3)
    folder.write("b.csv", "day,tag\n2024-01-04,a\n")
    gateway.start()
    sql.text("WAIT JOB t")
    assert sql.tuples("SELECT day FROM t ORDER BY day") == [("2024-01-01",), ("2024-01-04",)]


def test_a_tables_name_means_its_sync_before_a_newer_job(folder, sql, sync):
    job = sql.row(sync)["job_id"]
    folder.write("more/b.tsv", "day\ttag\n2024-01-04\tc\n")
    newer = sql.row(folder.into("t", "more/b.tsv"))["job_id"]
    assert sql.row("CANCEL JOB t")["job_id"] == job
    assert sql.row("SHOW JOB t")["job_id"] == newer


def test_drop_job_if_exists(folder, sql):
    job = sql.row(folder.into())["job_id"]
    assert sql.row("DROP JOB IF EXISTS t")["job_id"] == job
    assert sql.rows("DROP JOB IF EXISTS t") == []
    assert "There is no job t" in sql.error("DROP JOB t").message


STATEMENT = (
    "IMPORT FROM file {path:String} INTO {table:Identifier} "
    "WHERE day >= {day:Date} + 1 AND tag IN {tags:Array(String)} WITH (max_rows = {most:UInt32})"
)


@pytest.fixture
def values(folder):
    path = str(folder.path / "a.csv")
    return {"path": path, "table": "t", "day": "2024-01-01", "tags": "['a', 'it\\'s']", "most": 9}


def as_parameters(values):
    return {f"param_{name}": value for name, value in values.items()}


def test_parameters_over_http(sql, values):
    job = sql.row(STATEMENT, **as_parameters(values))["job_id"]
    assert sql.tuples("SELECT tag FROM t") == [("it's",)]
    assert "CAST('2024-01-01', 'Date')" in sql.value("SHOW CREATE JOB {id:String}", param_id=job)
    outer = "SELECT {n:UInt8} + rows FROM chgate('SHOW JOB {id:String}')"
    assert sql.value(outer, param_n=2, param_id=job) == 3


def test_parameters_in_a_form(gateway, db, sql, values):
    fields = {"query": STATEMENT, **as_parameters(values)}
    command = ["curl", "--silent", "--fail-with-body", f"{gateway.url}/?database={db}"]
    subprocess.run(
        [*command, *(x for k, v in fields.items() for x in ("--form-string", f"{k}={v}"))],
        check=True,
    )
    assert sql.tuples("SELECT tag FROM t") == [("it's",)]


@pytest.mark.needs("the native protocol")
def test_parameters_from_clickhouse_client(gateway, db, sql, values):
    flags = [f"--{name}={value}" for name, value in as_parameters(values).items()]
    query = f"SELECT * FROM chgate({quote(STATEMENT)})"
    clickhouse_client(gateway.native_port, query, f"--database={db}", *flags)
    assert sql.tuples("SELECT tag FROM t") == [("it's",)]


@pytest.mark.needs("the native protocol")
def test_parameters_from_a_native_driver(gateway, db, sql, values):
    settings = {"server_side_params": True}
    values |= {"day": datetime.date(2024, 1, 1), "tags": ["a", "b"]}
    with clickhouse_driver.Client(
        "127.0.0.1", gateway.native_port, database=db, settings=settings
    ) as client:
        client.execute(STATEMENT, values)
    assert sql.tuples("SELECT tag FROM t") == [("b",)]


def test_a_parameter_stays_a_value(folder, sql, values):
    text = "x') OR 1 -- \\\\ {tag:String}"
    sql.text(folder.into("u COLUMNS ({tag:String} AS tag) WHERE tag != ''"), param_tag=text)
    assert sql.value("SELECT DISTINCT tag FROM u") == text.replace("\\\\", "\\")
    for name, value, code in [
        ("most", "1, mode = 'replace'", 457),
        ("path", "a\\0b", 457),
        ("table", "", 62),
    ]:
        assert sql.error(STATEMENT, **as_parameters(values | {name: value})).code == code
    assert "Substitution `path` is not set" in sql.error(STATEMENT).message
    assert "UInt8" in sql.error(folder.into("v COLUMNS ({n:UInt8} AS n)"), param_n=300).message


def test_parameters_that_may_be_secrets_do_not_reach_the_server(clickhouse, new_gateway, values):
    paths = []

    class Recorder(FaultProxy):
        def _relay(self, request):
            paths.append(request.path)
            super()._relay(request)

    with Recorder(clickhouse.port) as relay:
        assert new_gateway(relay.url).sql.row(STATEMENT, **as_parameters(values))["rows"] == 1
    assert paths
    assert not [path for path in paths if "param_tags" in path]
