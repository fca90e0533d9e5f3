"""What every source with a change log must do. Each test runs on each driver of drivers.py."""

import pytest

from harness.fault_proxy import FaultProxy
from tests.mongo.documents import differences, until_failed
from tests.sync.crashes import Crashes
from tests.sync.drivers import assert_mirrors, make_rows, play

pytestmark = pytest.mark.xdist_group("sync")
ODD = "it's \\ 'odd', too"


@pytest.fixture
def crashes(source, clickhouse, new_gateway):
    with FaultProxy(clickhouse.port) as proxy:
        crashes = Crashes(proxy, new_gateway)
        yield crashes
        crashes.gateway.stop()


def change_key(source, old, new):
    (row,) = (row for row in source.rows("t") if (row["region"], row["n"]) == old)
    with source.transaction():
        source.delete("t", old)
        source.insert("t", [{"region": new[0], "n": new[1], "v": row["v"], "note": row["note"]}])


def test_an_import_has_every_row_and_leaves_nothing_at_the_source(sql, source):
    source.create("t", make_rows(range(300)))
    assert sql.row(f"IMPORT FROM {source('t')} INTO t")["rows"] == 600
    assert_mirrors(sql, "t", source)
    assert differences(sql, "t") == (0, 0, 0)
    assert not source.provisioned()


def test_each_kind_of_change_arrives(sql, source):
    source.create("t", make_rows(range(200)))
    source.update("t", ("eu", 3), note="long " * 100)
    sql.text(f"SYNC TABLE t FROM {source('t')}")
    sql.text("WAIT JOB t")
    with source.transaction():
        source.update("t", ("eu", 1), v=-1)
        source.update("t", ("eu", 1), v=-2)
        source.delete("t", (ODD, 1))
        source.delete("t", ("eu", 2))
        source.insert("t", make_rows([2], ["eu"]))
    source.update("t", ("eu", 3), v=None)
    change_key(source, ("eu", 4), ("us", 4))
    source.update("t", ("eu", 5), extra=7)
    sql.text("WAIT JOB t")
    assert_mirrors(sql, "t", source, columns=("region", "n", "v", "note", "extra"))
    assert differences(sql, "t") == (0, 0, 0)


def test_a_truncation_and_a_new_column_reach_the_old_rows(sql, source):
    source.create("t", make_rows(range(20)))
    sql.text(f"SYNC TABLE t FROM {source('t')}")
    sql.text("WAIT JOB t")
    source.truncate("t")
    source.insert("t", make_rows(range(15, 25)))
    sql.text("WAIT JOB t")
    assert_mirrors(sql, "t", source)
    source.add_column("t", "rank", 9)
    sql.text("WAIT JOB t")
    assert sql.tuples("SELECT rank, count() FROM t GROUP BY rank") == [(9, 20)]


def test_where_columns_and_other_keys_follow_changes(sql, source):
    source.create("t", make_rows(range(50)))
    columns = ", ".join(dict.fromkeys([*source.key.split(", "), "region", "n", "v"]))
    sql.text(
        f"SYNC TABLE t FROM {source('t')} COLUMNS ({columns}, length(note) AS size) "
        "WHERE v % 2 = 0 PARTITION BY size WITH (immutable = ['note'])"
    )
    sql.text("WAIT JOB t")
    play(source, 1)
    sql.text("WAIT JOB t")
    assert_mirrors(sql, "t", source, columns=("region", "n", "v"), where=lambda r: r["v"] % 2 == 0)
    refused = sql.error(f"SYNC TABLE u FROM {source('t')} COLUMNS (v)")
    assert f"leaves out {source.key.split(', ')[0]}" in refused.message


@pytest.mark.parametrize("engine", ["ReplacingMergeTree", "MergeTree"])
def test_repair_mends_rows_by_their_keys(sql, source, engine):
    source.create("t", make_rows(range(30)))
    sql.text(f"SYNC TABLE t FROM {source('t')} ENGINE = {engine}")
    sql.text("WAIT JOB t")
    stored = "t" if engine == "MergeTree" else "t_versions"
    sql.text(f"ALTER TABLE {stored} DELETE WHERE n = 1, UPDATE v = 0 WHERE n = 2", mutations_sync=1)
    assert differences(sql, "t", "REPAIR") == (2, 0, 2)
    assert differences(sql, "t") == (0, 0, 0)
    assert_mirrors(sql, "t", source)


def test_a_table_that_only_grows_stops_at_an_update(sql, source):
    source.create("t", make_rows(range(5)))
    sql.text(f"SYNC TABLE t FROM {source('t')} ENGINE = MergeTree")
    sql.text("WAIT JOB t")
    source.update("t", ("eu", 1), v=5)
    assert "was updated" in until_failed(sql, "t")
    sql.text("ALTER JOB t RESYNC")
    sql.text("WAIT JOB t")
    assert_mirrors(sql, "t", source)


def test_appends_arrive_where_a_count_of_nothing_would_be_null(sql, source):
    source.create("t", make_rows(range(5)))
    setting = "empty_result_for_aggregation_by_empty_set = 1"
    sql.text(f"SYNC TABLE t FROM {source('t')} ENGINE = MergeTree SETTINGS {setting}")
    sql.text("WAIT JOB t")
    assert_mirrors(sql, "t", source)


def test_tables_join_and_leave_a_database_sync(sql, source, db):
    source.create("t", make_rows(range(5)))
    job = sql.row(f"SYNC DATABASE {db} FROM {source()}")["job_id"]
    sql.text(f"WAIT JOB {job}")
    source.create("later", make_rows(range(3)))
    sql.text(f"WAIT JOB {job}")
    sql.text(f"ALTER JOB {job} DROP TABLE t")
    for table in ("t", "later"):
        source.update(table, ("eu", 1), v=50)
    sql.text(f"WAIT JOB {job}")
    assert_mirrors(sql, "later", source, "later")
    assert sql.value("SELECT max(v) FROM t") == 4
    sql.text(f"ALTER JOB {job} ADD TABLE t")
    sql.text(f"WAIT JOB {job}")
    assert_mirrors(sql, "t", source)
    sql.text(f"DROP JOB {job}")
    assert not source.provisioned()


def test_a_sync_outlasts_a_crash_at_each_step(source, crashes):
    sql, wait = crashes.sql, "WAIT JOB t TIMEOUT 100"
    source.create("t", make_rows(range(150)))
    sql.text(f"SYNC TABLE t FROM {source('t')}")

    def refill():
        source.truncate("t")
        source.insert("t", make_rows(range(120)))

    def widen():
        source.update("t", ("eu", 110), extra=1)
        play(source, 3)

    for change in (
        lambda: play(source, 2),
        refill,
        widen,
        lambda: source.add_column("t", "rank", 1),
    ):
        crashes.through(change, wait)
        assert_mirrors(sql, "t", source)
    assert sql.value("SELECT sum(rank) FROM t") == len(source.rows("t"))
    assert {step.split()[1] for step in crashes.steps} >= {
        "CREATE",
        "INSERT",
        "EXCHANGE",
        "DROP",
        "ALTER",
    }


def test_appends_outlast_a_crash_at_each_step(source, crashes):
    sql, wait = crashes.sql, "WAIT JOB t TIMEOUT 100"
    source.create("t", make_rows(range(300)))
    sql.text(f"SYNC TABLE t FROM {source('t')} ENGINE = MergeTree")
    for first in (300, 400):
        crashes.through(lambda: source.insert("t", make_rows(range(first, first + 100))), wait)  # noqa: B023
        assert_mirrors(sql, "t", source)
    assert len(crashes.steps) >= 4


def test_an_import_outlasts_a_crash_at_each_step(source, crashes):
    source.create("t", make_rows(range(300)))
    statement = f"IMPORT FROM {source('t')} INTO t ASYNC"
    crashes.through(lambda: crashes.sql.text(statement), "WAIT JOB t TIMEOUT 100")
    assert_mirrors(crashes.sql, "t", source)
    assert len(crashes.steps) >= 6
