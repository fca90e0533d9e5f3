"""A link reads a value right, or fails and names its field."""

import json
import uuid
from datetime import datetime

import pytest
from bson import Binary, DatetimeMS, Decimal128, Timestamp

from tests.mongo.documents import link_is_refused

pytestmark = pytest.mark.xdist_group("mongo")
MOMENT = datetime(2024, 1, 2, 3, 4, 5, 678000)


def assert_only_these_fail(sql, fields):
    for field in fields:
        assert f"column {field} of" in sql.error(f"SELECT {field} FROM t").message
    sql.text(f"SELECT * EXCEPT ({', '.join(fields)}) FROM t")


def test_fields_that_the_engine_cannot_read_stay_and_fail(sql, source):
    if link_is_refused(sql, source("c")):
        return
    unreadable = {
        "mixed": ("a", 1e-9),
        "dated": ("a", MOMENT),
        "huge": (2**60 + 1, 0.5),
        "flagged": (0.5, True),
        "log": ({"n": 1}, {"at": MOMENT}),
        "items": ([], [{"price": Decimal128("1.25")}]),
        "stamp": (None, Timestamp(5, 1)),
    }
    readable = {"code": (7, "007"), "real": (1, 1e-9), "shape": ("a", {"x": 1e-9})}
    pairs = {**unreadable, **readable}
    source.c.insert_many({"_id": n, **{name: pairs[name][n] for name in pairs}} for n in range(2))
    notes = sql.row(f"LINK TABLE t FROM {source('c')}")["notes"]
    assert notes.endswith("fails: " + ", ".join(unreadable))
    assert_only_these_fail(sql, unreadable)

    sql.text(f"LINK TABLE t FROM {source('c')} WITH (exclude_fields = {list(unreadable)})")
    first, second = sql.tuples("SELECT * FROM t ORDER BY _id")
    assert first == (0, "7", 1, "a")
    assert (*second[:3], json.loads(second[3])) == (1, "007", 1e-9, {"x": 1e-9})
    error = sql.error(f"LINK TABLE u FROM {source('c')} WITH (exclude_fields = 'log.at')")
    assert "cannot leave out only log.at" in error.message


def test_values_that_come_later_are_never_rounded(sql, source):
    if link_is_refused(sql, source("c")):
        return
    pairs = {
        "tiny": (1, 1e-9),
        "code": (1, "007"),
        "flag": (True, 1),
        "money": (Decimal128("1.25"), 1.2500001),
        "real": (0.5, 2**53 + 1),
        "text": ("a", 0.1234567),
        "texts": ([["a"]], [["a", MOMENT]]),
        "log": ({"n": 1}, {"at": MOMENT}),
        "at": (MOMENT, DatetimeMS(2**60)),
        "spelled": ("2024-01-02 03:04:05", MOMENT),
    }
    key = uuid.UUID(int=1)
    source.c.insert_one({"_id": Binary.from_uuid(key), **{name: pairs[name][0] for name in pairs}})
    assert sql.row(f"LINK TABLE t FROM {source('c')}")["notes"] == ""
    row = sql.row("SELECT * FROM t")
    assert (row["_id"], row["spelled"]) == (str(key), "2024-01-02 03:04:05")
    later = {name: pairs[name][1] for name in pairs}
    source.c.insert_one({"_id": Binary.from_uuid(uuid.UUID(int=2)), **later})
    assert_only_these_fail(sql, pairs)


def test_an_empty_collection(sql, source):
    if link_is_refused(sql, source("c")):
        return
    source.database.create_collection("c")
    sql.text(f"LINK TABLE t FROM {source('c')}")
    key = source.c.insert_one({}).inserted_id
    assert sql.tuples("SELECT * FROM t") == [(str(key),)]


@pytest.mark.parametrize("later", ["007", "1e3", True])
def test_text_and_flags_are_never_read_as_numbers(sql, source, later):
    if link_is_refused(sql, source("c")):
        return
    source.c.insert_one({"_id": 1, "real": 0.5, "reals": [0.5], "whole": 1, "other": 0.5})
    sql.text(f"LINK TABLE t FROM {source('c')}")
    source.c.insert_one({"_id": 2, "real": -3, "reals": [None, 1e300], "other": float("inf")})
    assert sql.tuples("SELECT real, reals FROM t ORDER BY _id") == [
        (0.5, [0.5]),
        (-3, [None, 1e300]),
    ]
    source.c.insert_one({"_id": 3, "real": later, "reals": [1.5, later], "whole": later})
    assert_only_these_fail(sql, ["real", "reals", "whole"])
