"""Random documents, and the judge of whether a table holds them, field by field."""

import json
import math
import random
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import bson
from bson import (
    Binary,
    Code,
    CodecOptions,
    DatetimeConversion,
    DatetimeMS,
    Decimal128,
    Int64,
    MaxKey,
    MinKey,
    ObjectId,
    Regex,
    Timestamp,
    json_util,
)

from harness.service import eventually
from harness.sql import quote

EXACT = CodecOptions(datetime_conversion=DatetimeConversion.DATETIME_MS)
CANONICAL = json_util.CANONICAL_JSON_OPTIONS.with_options(
    datetime_conversion=DatetimeConversion.DATETIME_MS
)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
ODD_NAMES = ["a.b", "", " ", "`", "'", "\\", "null", "size0", "_version", "_rest", "ü", "F1", "1"]
ODD_NAMES += ["_partition_id", "_chgate_row", "key", "doc"]
ODD_IDS = [
    *(MinKey(), None, -1, 0, 1, 1.5, Int64(2**62), Decimal128("2.5"), float("inf"), "", "1", "a"),
    *("true", "{", '"1"', "a\0b", "0123456789abcdef01234567", {"a": 1}, {"a": "1"}, {}, b"\xff"),
    *(Binary.from_uuid(uuid.UUID(int=7)), ObjectId("0123456789abcdef01234567"), False, True),
    *(DatetimeMS(5), Timestamp(5, 1), MaxKey()),
]


@dataclass
class Source:
    """source.orders is a collection, and source("orders") its FROM clause."""

    deployment: object
    database: object

    def __call__(self, collection="", options=""):
        path = self.database.name + (f".{collection}" if collection else "")
        return f"mongo {quote(self.deployment.uri(path) + options)}"

    def now(self):
        """The second of the newest write. The server's clock lags behind the machine's."""
        return self.database.command("ping")["operationTime"].as_datetime()

    def __getattr__(self, collection):
        return self.database.get_collection(collection, codec_options=EXACT)


def until_failed(sql, job):
    """The error with which the job stops by itself."""
    eventually(lambda: sql.row(f"SHOW JOB {job}")["state"] == "failed", what="a failure")
    return sql.row(f"SHOW JOB {job}")["error"]


def drop_jobs(sql):
    for job in sql.rows("SHOW JOBS"):
        if job["target"].split(".")[0] == sql.database:
            sql.text(f"DROP JOB {job['job_id']}")


def differences(sql, table, more=""):
    row = sql.row(f"VERIFY TABLE {table} {more}")
    return row["missing"], row["extra"], row["different"]


class Generator:
    """Each field name has a usual type, which a share of its values departs from."""

    def __init__(self, seed, oddness=0.1):
        self.random = random.Random(seed)
        self.seed = seed
        self.oddness = oddness

    def scalar(self, kind):
        pick = self.random.choice
        return [
            lambda: self.random.randint(-1000, 1000),
            lambda: Int64(pick([5, 2**53 + 1, -(2**63), 2**63 - 1])),
            lambda: pick([self.random.random(), 1.0, -0.0, 1e300, math.nan, -math.inf]),
            lambda: Decimal128(pick(["1.10", "-7", "1E+30", "1E-30", "NaN", "9" * 34, "1E+99"])),
            lambda: pick(["", "1", "2024-01-01 00:00:00", "a\0'\"\\\n", "日本", "x" * 200]),
            lambda: ObjectId(self.random.randbytes(12)),
            lambda: pick([True, False]),
            lambda: DatetimeMS(pick([0, -1, 1700000000123, 253402300799999, 2**60, -(2**50)])),
            lambda: self.random.randbytes(5),
            lambda: Binary.from_uuid(uuid.UUID(int=self.random.getrandbits(128))),
            lambda: pick([Regex("a+", "i"), Timestamp(9, 9), MinKey(), Code("f", {"x": 1})]),
            lambda: Binary(b"abc", 128),
            lambda: None,
        ][kind]()

    def value(self, path, depth):
        odd = self.random.random() < self.oddness
        chooser = self.random if odd else random.Random(f"{self.seed}{path}")
        kind = chooser.randrange(19 if depth < 3 else 13)
        if kind < 13:
            return self.scalar(kind)
        if kind < 16:
            return self.fields(path, depth + 1, 4)
        return [self.value(path + "[]", depth + 1) for _ in range(self.random.randrange(4))]

    def fields(self, path, depth, width):
        names = [f"f{n}" for n in range(width) if self.random.random() < 0.7]
        if self.random.random() < self.oddness:
            names.append(self.random.choice(ODD_NAMES))
        self.random.shuffle(names)
        return {name: self.value(f"{path}.{name}", depth) for name in names}

    def document(self, key, width=14):
        return {"_id": key, **self.fields("", 0, width)}


def is_blank(stored):
    if isinstance(stored, dict):
        return all(is_blank(inner) for inner in stored.values())
    return stored is None or stored == []


def same_bson(a, b):
    return bson.encode({"v": a}, codec_options=EXACT) == bson.encode({"v": b}, codec_options=EXACT)


def holds_scalar(stored, value):
    if isinstance(value, bool | str):
        if stored == value and type(stored) is type(value):
            return True
    elif isinstance(value, int | float | Decimal128) and not str(stored).startswith("{"):
        if isinstance(value, float):
            return repr(float(stored)) == repr(value)
        exact = value.to_decimal() if isinstance(value, Decimal128) else Decimal(value)
        return Decimal(str(stored)) == exact
    elif isinstance(value, ObjectId) and stored == str(value):
        return True
    elif isinstance(value, DatetimeMS) and stored[0] != "{":
        return datetime.fromisoformat(stored + "Z") == EPOCH + timedelta(milliseconds=int(value))
    elif type(value) is bytes and stored.encode(errors="surrogateescape") == value:
        return True
    elif isinstance(value, Binary) and value.subtype == 4 and stored[0] != "{":
        return stored == str(value.as_uuid())
    return same_bson(json_util.loads(stored, json_options=CANONICAL), value)


def holds(stored, value):
    """Null and an absent field read alike."""
    if value is None or stored is None:
        return is_blank(stored) and is_blank(value)
    if isinstance(value, dict) and isinstance(stored, dict):
        return all(holds(stored.get(name), value.get(name)) for name in {*stored, *value})
    if isinstance(value, list) and isinstance(stored, list):
        return len(stored) == len(value) and all(map(holds, stored, value))
    return holds_scalar(stored, value)


def read_rows(sql, query):
    body = sql.raw(
        query,
        default_format="JSONEachRow",
        output_format_json_quote_decimals=1,
        output_format_json_quote_denormals=1,
        output_format_json_quote_64bit_floats=1,
    )
    return [json.loads(line) for line in body.decode(errors="surrogateescape").split("\n")[:-1]]


def assert_equal(sql, table, collection, where=None):
    """For collections whose ids are integers, strings or ObjectIds, and all of one type."""
    rows = read_rows(sql, f"SELECT * FROM {table}")
    documents = {str(document.pop("_id")): document for document in collection.find(where)}
    assert sorted(str(row["_id"]) for row in rows) == sorted(documents)
    for row in rows:
        key = str(row.pop("_id"))
        rest = json_util.loads(row.pop("_rest") or "{}", json_options=CANONICAL)
        document = documents[key]
        for name in {*row, *document, *rest}:
            if name in rest:
                assert same_bson(rest[name], document[name]), (key, name)
            else:
                assert holds(row.get(name), document.get(name)), (key, name, row, document)


def link_is_refused(sql, location):
    """True on a server without the MongoDB engine, once the refusal has been checked."""
    if sql.rows("SELECT 1 FROM system.table_engines WHERE name = 'MongoDB'"):
        return False
    message = sql.error(f"LINK TABLE t FROM {location}").message
    assert "built without the MongoDB table engine" in message
    assert not {"t", "t_source"} & set(sql.tables())
    return True
