"""What COLUMNS, WHERE and exclude_fields let through, and what they must not lose."""

import pytest
from bson import Decimal128

from tests.mongo.documents import differences, until_failed

pytestmark = pytest.mark.xdist_group("mongo")


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        ("COLUMNS (* EXCEPT (card)) WITH (layout = 'document')", "exclude_fields"),
        ("COLUMNS (* EXCEPT (Card))", "mean card"),
        ("COLUMNS (* EXCEPT (crad))", "mean card"),
        ("COLUMNS (* REPLACE ('***' AS Card))", "Did you mean card"),
        ("WITH (exclude_fields = ['Card'])", "spelled card"),
        ("WITH (exclude_fields = ['people.SSN'])", "spelled people.ssn"),
        ("COLUMNS (_id, cityHash64(card) AS card, card AS copy)", "Document 3"),
    ],
)
def test_what_would_store_a_withheld_field_is_refused(sql, source, rest, reason):
    cards = enumerate(["4111", "4112", 4113], 1)
    source.c.insert_many({"_id": n, "card": card, "people": [{"ssn": 1}]} for n, card in cards)
    assert reason in sql.error(f"IMPORT FROM {source('c')} INTO t {rest}").message


def test_one_of_two_spellings_can_be_left_out(sql, source):
    source.c.insert_one({"_id": 1, "a": 1, "A": 2, "b": 3, "B": 4})
    rest = "COLUMNS (* EXCEPT (A)) WITH (exclude_fields = ['B'])"
    assert sql.row(f"IMPORT FROM {source('c')} INTO t {rest}")["notes"] == ""
    assert sql.tuples("SELECT * FROM t") == [(1, 1, 3, "")]


def test_a_rare_field_is_not_taken_for_a_misspelling(sql, source):
    source.c.insert_many({"_id": n, "cart": n} for n in range(1100))
    source.c.update_one({"_id": 550}, {"$set": {"card": "4111"}})
    assert sql.row(f"IMPORT FROM {source('c')} INTO t COLUMNS (* EXCEPT (card))")["notes"] == ""
    assert list(sql.types("t")) == ["_id", "cart", "_rest"]


def test_a_name_that_no_document_has_is_noted(sql, source):
    source.c.insert_one({"_id": 1, "card": "4111"})
    shape = "COLUMNS (* EXCEPT (pin))"
    assert "has had: pin" in sql.row(f"IMPORT FROM {source('c')} INTO t {shape}")["notes"]
    sql.text(f"SYNC TABLE u FROM {source('c')} {shape}")
    assert "has had: pin" in sql.row("WAIT JOB u TIMEOUT 60")["notes"]
    source.c.insert_one({"_id": 2, "pin": 7})
    assert "pin" not in sql.row("WAIT JOB u TIMEOUT 60")["notes"]
    assert list(sql.types("u")) == ["_id", "card", "_rest"]


def test_replace_masks_a_field(sql, source):
    source.c.insert_one({"_id": 1, "card": "4111", "n": 1})
    shape = "COLUMNS (* REPLACE ('***' AS card, 0 AS pin))"
    sql.text(f"IMPORT FROM {source('c')} INTO t {shape}")
    assert sql.tuples("SELECT * FROM t") == [(1, "***", 1, 0, "")]
    sql.text(f"SYNC TABLE u FROM {source('c')} {shape}")
    sql.text("WAIT JOB u TIMEOUT 60")
    source.c.insert_one({"_id": 2, "card": 4112, "pin": "77"})
    sql.text("WAIT JOB u TIMEOUT 60")
    assert sql.tuples("SELECT card, pin, _rest FROM u") == [("***", 0, "")] * 2
    assert differences(sql, "u") == (0, 0, 0)


def test_where_does_not_judge_a_value_that_does_not_fit(sql, source):
    values = enumerate([5, Decimal128("7.5"), 9.5], 1)
    source.c.insert_many({"_id": n, "a": a, "p": {"a": a, "b": n}} for n, a in values)
    start = f"IMPORT FROM {source('c')} INTO t"
    for shape in ["COLUMNS (_id) WHERE a > 1", "WHERE a > 1", "WHERE p.a > 1"]:
        message = sql.error(f"{start} {shape}").message
        assert "Document 2" in message
        assert "7.5" in message
    assert sql.row(f"{start} WHERE p.b > 1")["rows"] == 2
    assert sql.row(f"{start}2 WHERE a > 6 OR JSONHas(_rest, 'a')")["rows"] == 2


def test_a_sync_keeps_a_row_that_where_cannot_judge(sql, source):
    source.c.insert_one({"_id": 1, "a": 9.5})
    sql.text(f"SYNC TABLE t FROM {source('c')} WHERE a > 1")
    sql.text("WAIT JOB t TIMEOUT 60")
    source.c.update_one({"_id": 1}, {"$set": {"a": Decimal128("7.5")}})
    assert "WHERE cannot test it" in until_failed(sql, "t")
    assert sql.tuples("SELECT _id FROM t") == [(1,)]


def test_equal_numbers_are_one_id(sql, source, capture):
    forms = [
        (Decimal128("2.50"), Decimal128("2.5")),
        (1.5, Decimal128("1.5")),
        (Decimal128("-0.10"), Decimal128("-0.1000")),
        (Decimal128("1E+20"), 1e20),
        (Decimal128("Infinity"), float("inf")),
        ({"k": 0.25}, {"k": Decimal128("0.250")}),
        (-0.1, -0.1),
    ]
    source.c.insert_many({"_id": old, "n": 0} for old, _ in forms)
    sql.text(f"SYNC TABLE t FROM {source('c')} WITH ({capture})")
    sql.text("WAIT JOB t TIMEOUT 60")
    for n, (old, new) in enumerate(forms, 1):
        source.c.replace_one({"_id": old}, {"_id": new, "n": n})
    sql.text("WAIT JOB t TIMEOUT 60")
    assert sql.tuples("SELECT n FROM t ORDER BY n") == [(n + 1,) for n in range(len(forms))]
    assert differences(sql, "t") == (0, 0, 0)


def test_an_append_types_the_fields_that_were_blank(sql, source):
    source.c.insert_one({"_id": 1, "z": None, "l": [], "s": "x"})
    sql.text(f"IMPORT FROM {source('c')} INTO t")
    source.c.delete_many({})
    source.c.insert_one({"_id": 2, "z": 4, "l": [1], "s": 5})
    sql.text(f"IMPORT FROM {source('c')} INTO t WITH (mode = 'append')")
    assert sql.tuples("SELECT _id, z, l, s, _rest FROM t ORDER BY _id") == [
        (1, None, [], "x", ""),
        (2, 4, [1], None, '{"s":{"$numberInt":"5"}}'),
    ]
