"""VERIFY DATABASE."""

import pytest


@pytest.fixture
def filled(folder, sql):
    folder.write("a.csv", "n\n1\n2\n")
    folder.write("b.csv", "n\n3\n")
    sql.text(folder.into("a", "a.csv"))
    sql.text(folder.into("b", "b.csv"))
    sql.text("CREATE TABLE by_hand (n UInt8) ENGINE = Memory")


def verify(sql, rest=""):
    rows = sql.rows(f"VERIFY DATABASE {sql.database} {rest}")
    return {r["target"].split(".")[1]: (r["checked"], r["extra"], r["repaired"]) for r in rows}


def test_each_filled_table_is_compared_and_repaired(sql, filled):
    sql.text("INSERT INTO b VALUES (9)")
    assert verify(sql) == {"a": (2, 0, 0), "b": (1, 1, 0)}
    assert verify(sql, "REPAIR") == {"a": (2, 0, 0), "b": (1, 1, 1)}
    assert sql.tuples("SELECT n FROM b") == [(3,)]


def test_every_round_compares_anew(sql, db, filled):
    job = sql.row(f"VERIFY DATABASE {db} EVERY 1 DAY")["job_id"]
    assert "checked 3, missing 0, extra 0" in sql.row(f"WAIT JOB {job}")["notes"]
    sql.text("INSERT INTO b VALUES (9)")
    assert "checked 3, missing 0, extra 1" in sql.row(f"WAIT JOB {job}")["notes"]
    assert len(sql.rows(f"SHOW JOB {job} TABLES")) == 2
    assert sql.value(f"SHOW CREATE JOB {job}") == f"VERIFY DATABASE {db} EVERY 86400 SECOND"
    sql.text(f"DROP JOB {job}")


def test_a_table_that_cannot_be_compared_fails_it_after_the_others(sql, db, filled):
    sql.text("IMPORT FROM upload 'u.csv' INTO _uploaded", b"n\n1\n")
    assert "Not every table was verified" in sql.error(f"VERIFY DATABASE {db}").message
    assert [table["state"] for table in sql.rows(f"SHOW JOB {db} TABLES")] == ["done", "done"]


def test_a_database_that_no_job_filled(sql, db):
    assert "No job of yours" in sql.error(f"VERIFY DATABASE {db}").message
