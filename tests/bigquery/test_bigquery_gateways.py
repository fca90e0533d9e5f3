"""What a sync has read is kept with its table, not with its gateway."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.bigquery.test_bigquery_sync import ids


def test_two_gateways_load_each_row_once(new_gateway, bq):
    bq.run("CREATE TABLE @src (id INT64)")
    clients = [new_gateway().sql for _ in range(2)]
    for sql in clients:
        sql.row(bq.sync("cursor = 'id', lookback = 1", way="paged"))
        assert ids(sql) == []  # The emulator's pages are no snapshot, so no round may be running.
    with ThreadPoolExecutor() as pool:
        for top in (3, 6, 9):
            bq.run(f"INSERT @src VALUES ({top - 2}), ({top - 1}), ({top})")
            assert list(pool.map(ids, clients)) == [[*range(1, top + 1)]] * 2


def test_a_lost_state_folder_repeats_nothing(new_gateway, bq):
    bq.numbers(5)
    statement = bq.sync("cursor = 'id', lookback = 1")
    first = new_gateway()
    first.sql.row(statement)
    assert ids(first.sql) == [1, 2, 3, 4, 5]
    first.kill()
    bq.run("ALTER TABLE @src ADD COLUMN added INT64", "INSERT @src VALUES (6, 0)")
    sql = new_gateway().sql
    sql.row(statement)
    assert ids(sql) == [1, 2, 3, 4, 5, 6]
    other = new_gateway().sql
    other.row(bq.sync("cursor = 'id'", "WHERE id > 0"))
    assert "might load a second time" in other.error("WAIT JOB t").message


@pytest.mark.parametrize("is_in_round", [False, True])
def test_a_restored_state_folder_repeats_nothing(new_gateway, bq, front, tmp_path, is_in_round):
    bq.numbers(3)
    gateway = new_gateway()
    sql, state, backup = gateway.sql, gateway.folder / "state", tmp_path / "backup"
    sql.row(bq.sync("cursor = 'id', lookback = 1", way="paged"))
    assert ids(sql) == [1, 2, 3]
    bq.run("INSERT @src VALUES (4)")

    def back_up(call):
        if call.method == "jobs.insert" and not backup.exists():
            shutil.copytree(state, backup)

    if is_in_round:
        front.before = back_up
    else:
        sql.text("PAUSE JOB t")
        shutil.copytree(state, backup)
        sql.text("RESUME JOB t")
    assert ids(sql) == [1, 2, 3, 4]
    bq.run("INSERT @src VALUES (5), (6), (7)")
    assert ids(sql) == [*range(1, 8)]
    gateway.kill()
    shutil.rmtree(state)
    shutil.copytree(backup, state)
    bq.run("INSERT @src VALUES (8)")
    gateway.start()
    if not is_in_round:
        sql.text("RESUME JOB t")
    assert ids(sql) == [*range(1, 9)]
