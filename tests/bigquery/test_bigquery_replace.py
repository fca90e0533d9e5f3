"""SYNC OR REPLACE by a cursor."""

import pytest


@pytest.mark.parametrize("options", ["cursor = 'id'", "cursor = 'id', key = 'id'"])
def test_a_new_definition_copies_anew(sql, bq, options):
    bq.numbers(5)
    sql.text(bq.sync(options))
    sql.text("WAIT JOB t")
    narrower = bq.sync(options, "WHERE id > 3")
    assert "SYNC OR REPLACE" in sql.error(narrower).message
    sql.text(narrower.replace("SYNC", "SYNC OR REPLACE"))
    sql.text("WAIT JOB t")
    bq.run("INSERT @src VALUES (6)")
    sql.text("WAIT JOB t")
    assert sql.tuples("SELECT id FROM t ORDER BY id") == [(4,), (5,), (6,)]
    sql.text("CANCEL JOB t")
