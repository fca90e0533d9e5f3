"""Two gateways, and state folders that are restored or lost. Each test runs on each source."""

import shutil
import threading

import pytest

from harness.fault_proxy import FaultProxy
from harness.service import eventually
from harness.sql import quote
from tests.mongo.documents import until_failed
from tests.sync.conftest import PROGRAM
from tests.sync.drivers import assert_mirrors, make_rows, play

pytestmark = pytest.mark.xdist_group("sync")
WAIT = "WAIT JOB t TIMEOUT 60"


@pytest.fixture
def start(source, new_gateway):
    """Its gateways stop before the source does."""
    source.create("t", make_rows(range(60)))
    return lambda *upstream, **settings: new_gateway(*upstream, program=PROGRAM, **settings)


def appending(source):
    return f"SYNC TABLE t FROM {source('t')} ENGINE = MergeTree"


def test_an_insert_of_the_former_gateway_cannot_land_late(source, start, clickhouse):
    held, released = threading.Event(), threading.Event()
    with FaultProxy(clickhouse.port) as proxy:
        former = start(proxy.url).sql
        former.text(appending(source))
        former.text(WAIT)
        proxy.before = lambda sql: "input(" in sql and (held.set() or not released.wait(60))
        source.insert("t", make_rows([100]))
        assert held.wait(60)
        latter = start().sql
        latter.text(appending(source))
        latter.text(WAIT)
        released.set()
        assert "one writer" in until_failed(former, "t")
        source.insert("t", make_rows([101]))
        latter.text(WAIT)
        assert_mirrors(latter, "t", source)


@pytest.mark.parametrize("state", ["restored", "copied", "lost"])
def test_appends_arrive_once_whatever_the_state_folder(source, start, tmp_path, state):
    first, backup = start(), tmp_path / "backup"
    first.sql.text(appending(source))
    first.sql.text(WAIT)
    first.stop()
    if state != "lost":
        shutil.copytree(first.state_dir, backup)
    first.start()
    source.insert("t", make_rows(range(100, 110)))
    first.sql.text(WAIT)
    if state != "copied":
        first.kill()
    second = start(state_dir=backup).sql
    second.text(appending(source))
    second.text(WAIT)
    source.insert("t", make_rows(range(110, 120)))
    second.text(WAIT)
    if state == "copied":
        assert "one writer" in until_failed(first.sql, "t")
    assert_mirrors(second, "t", source)


def test_an_import_on_a_second_gateway_repeats_nothing(source, start):
    statement = f"IMPORT FROM {source('t')} INTO t"
    start().sql.text(statement)
    second = start().sql
    assert "mode" in second.error(statement).message
    assert_mirrors(second, "t", source)


def test_of_two_gateways_that_keep_versions_one_gives_way(source, start):
    both = [start().sql, start().sql]
    for sql in both:
        sql.text(f"SYNC TABLE t FROM {source('t')}")
        sql.text(WAIT)

    def running():
        source.update("t", ("eu", 1), v=len(source.rows("t")))
        source.insert("t", make_rows([len(source.rows("t"))], ["more"]))
        found = [sql for sql in both if sql.row("SHOW JOB t")["state"] != "failed"]
        return found if len(found) == 1 else []

    (survivor,) = eventually(running, what="one job to stop")
    survivor.text(WAIT)
    assert_mirrors(survivor, "t", source)


def test_an_older_copy_in_the_tables_place_is_copied_anew(source, start):
    sql = start().sql
    sql.text(f"SYNC TABLE t FROM {source('t')}")
    sql.text(WAIT)
    tables = "system.tables WHERE database = currentDatabase()"
    comment = sql.value(f"SELECT comment FROM {tables} AND name = 't_versions'")
    sql.text(f"CREATE TABLE older AS t_versions COMMENT {quote(comment)}")
    sql.text("INSERT INTO older SELECT * FROM t_versions")
    play(source, 1)
    sql.text(WAIT)
    sql.text("EXCHANGE TABLES older AND t_versions")
    sql.text(WAIT)
    assert_mirrors(sql, "t", source)
