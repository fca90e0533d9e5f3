"""Google's errors, lost replies, crashes and CANCEL."""

import threading

import pytest

from harness.bigquery_front import CUT, failure
from harness.fault_proxy import FaultProxy
from harness.service import eventually

BILLED = "query = 'SELECT * FROM src'"


def fail_jobs(front, reason, count):
    def after(call, reply):
        if call.method in ("jobs.insert", "jobs.get"):
            job = reply["jobReference"].get("jobId")
            if job in list(front.jobs)[:count]:
                reply["status"]["errorResult"] = {"reason": reason, "message": "It broke"}

    front.after = after


def test_passing_errors_are_retried_at_every_step(sql, bq, front, way):
    bq.numbers(30)
    front.page_size, front.job_seconds = 10, 0.2
    faults = [
        failure(403, "rateLimitExceeded"),
        (502, b"<html>Bad gateway</html>"),
        failure(500, "internalError"),
        (429, b""),
        CUT,
    ]
    front.before = lambda _: len(front.calls) % 2 and faults[len(front.calls) // 2 % len(faults)]
    sql.row(bq.into(options=BILLED, way=way))
    assert (sql.value("SELECT sum(id) FROM t"), len(front.jobs)) == (465, 1)


@pytest.mark.parametrize(
    ("method", "reason", "wanted"),
    [
        ("tables.get", "accessDenied", "needs bigquery.tables.get"),
        ("jobs.insert", "accessDenied", "needs bigquery.jobs.create in project acme-prod"),
        ("jobs.insert", "quotaExceeded", "(quotaExceeded)"),
    ],
)
def test_a_lasting_error_is_not_retried_and_says_what_is_missing(
    sql, bq, front, method, reason, wanted
):
    bq.numbers(1)
    front.before = lambda call: call.method == method and failure(403, reason, "Google's words")
    message = sql.error(bq.into()).message
    assert "Google's words" in message
    assert wanted in message
    assert len(front.calls_to(method)) == 1


def test_a_job_that_may_not_write_names_the_permissions_and_can_resume(sql, bq, front):
    bq.numbers(3)
    fail_jobs(front, "accessDenied", 1)
    assert "bigquery.tables.export, storage.objects.create" in sql.error(bq.into()).message
    eventually(lambda: not bq.leftovers())
    sql.text("RESUME JOB t")
    assert sql.row("WAIT JOB t")["rows"] == 3


def test_a_job_that_broke_inside_google_runs_again_a_few_times(sql, bq, front, way):
    bq.numbers(3)
    fail_jobs(front, "backendError", 2)
    assert sql.row(bq.into(options=BILLED, way=way))["rows"] == 3
    assert (len(front.jobs), bq.leftovers()) == (3, [])
    front.reset()
    fail_jobs(front, "backendError", 100)
    assert "It broke" in sql.error(bq.into("u", BILLED, way)).message
    assert len(front.jobs) == 4


def test_warnings_are_no_failure(sql, bq, front):
    bq.numbers(1)
    front.after = lambda _, reply: reply.get("status", {}).update(errors=[{"reason": "invalid"}])
    assert sql.row(bq.into())["rows"] == 1


def test_a_lost_reply_starts_no_second_job(sql, bq, front):
    bq.numbers(3)
    front.after = lambda call, _: CUT if call.method == "jobs.insert" else None
    unseen = [failure(404, "notFound")]
    front.before = lambda call: call.method == "jobs.get" and unseen and unseen.pop()
    assert sql.row(bq.into())["rows"] == 3
    assert (len(front.calls_to("jobs.insert")), len(front.jobs)) == (2, 1)


def test_a_crash_at_any_step_exports_once_and_loads_once(new_gateway, clickhouse, bq, front, way):
    bq.numbers(100)
    front.shards = 3
    steps = ["jobs.insert", "jobs.get", "INSERT INTO", "RENAME TABLE"]
    is_up = threading.Event()  # As the test sees it. A job may reach its next step sooner.

    def crash_after(step):
        if steps and steps[0] in step and front.jobs:
            is_up.wait(60)
            is_up.clear()
            gateway.kill()
            steps.pop(0)
            return CUT
        return None

    with FaultProxy(clickhouse.port) as wire:
        gateway = new_gateway(wire.url)
        front.after = lambda call, _: crash_after(call.method)
        wire.after = crash_after
        job = gateway.sql.row(bq.into(options=BILLED, way=way) + " ASYNC")
        for left in reversed(range(len(steps))):
            is_up.set()
            eventually(lambda left=left: len(steps) == left)
            gateway.start()
        assert gateway.sql.row(f"WAIT JOB {job['job_id']}")["rows"] == 100
        assert gateway.sql.tuples("SELECT count(), sum(id) FROM t") == [(100, 5050)]
        assert (len(front.jobs), bq.leftovers(), gateway.sql.tables()) == (1, [], ["t"])


def test_cancel_stops_the_bigquery_job_and_removes_what_it_wrote(sql, bq, front, way):
    bq.numbers(10)
    front.job_seconds, front.shards = 1e9, 2
    sql.row(bq.into(options=BILLED, way=way) + " ASYNC")
    eventually(lambda: front.calls_to("jobs.get"))
    assert len(bq.leftovers()) == (2 if way == "staged" else 0)
    assert sql.row("CANCEL JOB t")["state"] == "cancelled"
    eventually(lambda: sql.row("SHOW JOB t")["phase"] == "")
    assert [job.is_cancelled for job in front.jobs.values()] == [True]
    assert (bq.leftovers(), sql.text("SHOW TABLES")) == ([], "")


def test_cancel_finds_a_job_whose_start_was_still_on_its_way(sql, bq, front):
    bq.numbers(10)
    front.job_seconds = 1e9

    def hold_the_start(call):
        if call.method == "jobs.insert":
            eventually(lambda: front.calls_to("jobs.cancel"))
        elif call.method == "jobs.cancel" and len(front.calls_to("jobs.cancel")) == 1:
            return failure(404, "notFound")
        elif call.method == "jobs.cancel":
            eventually(bq.leftovers)
        return None

    front.before = hold_the_start
    sql.row(bq.into() + " ASYNC")
    eventually(lambda: front.calls_to("jobs.insert"))
    sql.text("CANCEL JOB t")
    eventually(lambda: sql.row("SHOW JOB t")["phase"] == "")
    assert ([job.is_cancelled for job in front.jobs.values()], bq.leftovers()) == ([True], [])


def test_pause_keeps_the_bigquery_job(sql, bq, front):
    bq.numbers(10)
    front.job_seconds = 1e9
    sql.row(bq.into() + " ASYNC")
    eventually(lambda: front.calls_to("jobs.get"))
    sql.text("PAUSE JOB t")
    front.job_seconds = 0
    sql.text("RESUME JOB t")
    assert (sql.row("WAIT JOB t")["rows"], len(front.jobs)) == (10, 1)


def test_a_missing_file_fails_the_import(sql, bq, front):
    bq.numbers(10)
    write = front.write
    front.write = lambda *arguments: write(*arguments) + 1
    assert "BigQuery wrote 2 files" in sql.error(bq.into()).message
    eventually(lambda: not bq.leftovers())


@pytest.mark.parametrize("options", ["", BILLED])
def test_missing_rows_fail_the_import(sql, bq, front, options, way):
    bq.numbers(10)

    def claim_eleven(_, reply):
        counts = reply.get("statistics", {}).get("query", {}).get("exportDataStatistics", {})
        for holder in [reply, counts]:
            holder.update(
                (key, "11") for key in ["numRows", "totalRows", "rowCount"] if key in holder
            )

    front.after = claim_eleven
    assert " 11 rows" in sql.error(bq.into(options=options, way=way)).message
    eventually(lambda: sql.text("SHOW TABLES") == "")


def test_a_table_that_grows_during_the_extract_is_said_to_be_uncounted(sql, bq, front):
    bq.numbers(10)
    front.before = lambda call: call.method == "jobs.insert" and bq.run("INSERT @src VALUES (11)")
    job = sql.row(bq.into())
    assert (job["rows"], "could not be checked" in job["notes"]) == (11, True)


def test_a_schema_that_changes_under_the_read_is_read_anew(sql, bq, front, way):
    bq.numbers(2)
    changes = ["ALTER TABLE @src ADD COLUMN added STRING"]
    front.before = lambda call: call.method != "tables.get" and changes and bq.run(changes.pop())
    assert sql.row(bq.into(way=way))["rows"] == 2
    assert (list(sql.types("t")), bq.leftovers()) == (["id", "added"], [])
