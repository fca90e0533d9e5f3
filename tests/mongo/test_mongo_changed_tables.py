"""Tables and views that change under a sync, by a user's hand or by what documents bring."""

import pytest

from tests.mongo.documents import differences, until_failed

pytestmark = pytest.mark.xdist_group("mongo")


def start(sql, source, rest=""):
    source.c.insert_one({"_id": 1, "a": 7, "b": "x"})
    sql.text(f"SYNC TABLE t FROM {source('c')} {rest}")
    sql.text("WAIT JOB t TIMEOUT 60")


def settled(sql, columns):
    sql.text("WAIT JOB t TIMEOUT 60")
    return sql.tuples(f"SELECT {columns} FROM t ORDER BY _id")


def take_the_name(sql):
    sql.text("RENAME TABLE t TO nice")
    sql.text("CREATE TABLE t ENGINE = MergeTree ORDER BY _id AS SELECT 42 AS _id")


def test_a_table_in_the_views_place_is_left_alone(sql, source):
    start(sql, source)
    take_the_name(sql)
    source.c.insert_one({"_id": 2, "a": 1.5})
    assert "no longer the view" in until_failed(sql, "t")
    assert sql.tuples("SELECT * FROM t") == [(42,)]

    sql.text("DROP TABLE t")
    sql.text("RESUME JOB t")
    assert "renamed to" in sql.error("WAIT JOB t TIMEOUT 60").message
    assert sql.tuples("SELECT a FROM nice") == [(7,)]
    sql.text("RENAME TABLE nice TO t")
    sql.text("RESUME JOB t")
    assert settled(sql, "a") == [(7,), (1.5,)]


def test_resync_keeps_the_rows_of_a_table_that_took_the_name(sql, source):
    start(sql, source, "ENGINE = MergeTree")
    take_the_name(sql)
    sql.text("ALTER JOB t RESYNC")
    assert "would remove them" in until_failed(sql, "t")
    assert sql.tuples("SELECT * FROM t") == [(42,)]


@pytest.mark.parametrize("rest", ["", "WHERE a > 0"])
def test_a_narrowed_column_takes_no_wrong_value(sql, source, rest):
    start(sql, source, rest)
    sql.text("ALTER TABLE t_versions MODIFY COLUMN a Nullable(UInt8)")
    source.c.insert_one({"_id": 2, "a": 300})
    assert "300" in until_failed(sql, "t")
    assert sql.tuples("SELECT a FROM t") == [(7,)]
    sql.text("ALTER TABLE t_versions MODIFY COLUMN a Nullable(Int64)")
    sql.text("ALTER JOB t RESYNC")
    assert settled(sql, "a") == [(7,), (300,)]


def test_a_truncated_table_is_copied_anew(sql, source):
    start(sql, source)
    sql.text("TRUNCATE TABLE t_versions")
    assert settled(sql, "_id") == [(1,)]
    sql.text("TRUNCATE TABLE t_versions")
    source.c.insert_one({"_id": 2})
    assert settled(sql, "_id") == [(1,), (2,)]


def test_a_dropped_column_is_copied_anew(sql, source):
    start(sql, source)
    sql.text("PAUSE JOB t")
    sql.text("ALTER TABLE t_versions DROP COLUMN b")
    assert "was dropped" in sql.error("VERIFY TABLE t").message
    sql.text("RESUME JOB t")
    assert settled(sql, "b") == [("x",)]
    assert differences(sql, "t") == (0, 0, 0)


def test_computed_columns_agree_after_their_field_widens(sql, source):
    start(sql, source, "COLUMNS (_id, hex(a) AS h)")
    source.c.insert_many([{"_id": 2, "a": 1.5}, {"_id": 3, "a": 7}])
    first, _, last = settled(sql, "h")
    assert first == last


def test_a_sort_key_widens(sql, source):
    start(sql, source, "ORDER BY a WITH (immutable = ['a'])")
    source.c.insert_one({"_id": 2, "a": 1.5})
    assert settled(sql, "a, b") == [(7, "x"), (1.5, None)]


def test_array_join_is_refused(sql, source):
    source.c.insert_one({"_id": 1, "l": [1, 2, 3]})
    statement = f"SYNC TABLE t FROM {source('c')}"
    assert "one row" in sql.error(f"{statement} COLUMNS (_id, arrayJoin(l) AS x)").message
    sql.text(f"{statement} WHERE _id IN (SELECT arrayJoin([1, 2]))")


def test_a_field_that_clashes_with_a_constant_is_named(sql, source):
    start(sql, source, "COLUMNS (*, 'eu' AS region)")
    source.c.insert_one({"_id": 2, "region": "us"})
    assert "two columns named region" in until_failed(sql, "t")
