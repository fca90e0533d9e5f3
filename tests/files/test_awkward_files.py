"""Files that the server's own readers would misread without a word."""

import datetime
import io
import json

import fastavro
import pytest


def create(sql, columns):
    sql.text(f"CREATE TABLE t ({columns}) ENGINE = MergeTree ORDER BY ()")


@pytest.mark.parametrize("pattern", ["", "**/*.csv"])
@pytest.mark.parametrize("file_name", ["b.csv", "{b}.csv"])
def test_a_folder_loads_each_file_once(sql, folder, pattern, file_name):
    for number, path in enumerate(["a.csv", file_name, "k=x/c.csv", "k=y/d.csv"]):
        folder.write(path, f"id,v\n{number},2\n")
    assert sql.row(folder.into(pattern=pattern))["rows"] == 4
    assert sql.row(folder.into(pattern="a.csv"))["rows"] == 0
    assert sql.tuples("SELECT id, k FROM t ORDER BY id") == [
        (0, None),
        (1, None),
        (2, "x"),
        (3, "y"),
    ]


def test_a_quote_that_is_never_closed(sql, folder):
    folder.write("a.csv", "id,v\n" + "0,x\n" * 60 + '1,"a\n2,b\n3,c\n')
    assert "row 62" in str(sql.error(folder.into()))
    folder.write("a.csv", 'id,v\n1,"a\n2,b\n"\n')
    sql.text(folder.into("t SETTINGS format_csv_allow_double_quotes = 1"))
    assert sql.tuples("SELECT v FROM t") == [("a\n2,b\n",)]


def test_late_backslashes_in_tsv(sql, folder):
    plain = "id\tp\n" + "0\tx\n" * 60
    folder.write("a.tsv", plain + "1\ta\\tb\\\\n\\'\\0\n2\t\\N\n")
    sql.text(folder.into())
    assert sql.tuples("SELECT p FROM t WHERE id ORDER BY id") == [("a\tb\\n'\0",), (None,)]
    for cell in ["C:\\xyz", "dir\\"]:
        folder.write("a.tsv", f"{plain}1\t{cell}\n")
        assert "no escape" in str(sql.error(folder.into("u")))
    sql.text(folder.into("u WITH (format = 'TSVRawWithNames')"))
    assert sql.value("SELECT p FROM u WHERE id") == "dir\\"


def test_a_json_column_keeps_its_values(sql, folder):
    create(sql, "v JSON(t DateTime('UTC'), n UInt8)")
    kept = {"a": "2020-02-30", "b": [1.5, 1e21, -2], "c": {"d": 'x": "y', "e": True}, "n": 7}
    folder.write("a.jsonl", json.dumps({"v": kept | {"t": "2020-01-01T10:00:00Z", "z": None}}))
    sql.text(folder.into())
    assert sql.value("SELECT v FROM t") == kept | {"t": "2020-01-01 10:00:00"}


@pytest.mark.parametrize(
    "member",
    [
        '"h": [1.5, 9007199254740993]',
        '"h": [true, 2]',
        '"h": 12345678901234567890.123',
        '"f": 16777217',
        '"d": 1.239',
        '"t": "2020-01-01 10:00:00.5"',
    ],
)
def test_a_json_column_refuses_what_it_would_change(sql, folder, member):
    create(sql, "v JSON(f Float32, d Decimal(9, 2), t DateTime)")
    folder.write("a.jsonl", f'{{"v": {{{member}}}}}')
    assert "row 1, column v" in str(sql.error(folder.into()))


def test_a_renamed_column_keeps_its_spelling(sql, folder):
    create(sql, "id Int32, w String")
    folder.write("a.csv", "id,v\n1,1.10\n2,1e3\n")
    sql.text(folder.into("t COLUMNS (id, v AS w)"))
    assert sql.tuples("SELECT w FROM t ORDER BY id") == [("1.10",), ("1e3",)]


def test_a_field_that_a_nested_column_lacks_is_named(sql, folder):
    create(sql, "n Nested(a Int32)")
    folder.write("a.jsonl", '{"n": [{"a": 1, "c": 5}]}')
    assert "n.c" in sql.row(folder.into())["notes"]


def test_a_day_in_digits_is_not_taken_for_seconds(sql, folder):
    create(sql, "id Int32, at DateTime")
    folder.write("a.csv", "id,at\n1,20200101\n")
    assert "YYYYMMDDToDate" in str(sql.error(folder.into()))
    sql.text(folder.into("t COLUMNS (id, YYYYMMDDToDate(at) AS at)"))
    assert sql.value("SELECT at FROM t") == "2020-01-01 00:00:00"


def test_avro_times(sql, folder):
    def logical(name, base="long"):
        return {"type": base, "logicalType": name}

    noon = datetime.datetime(1970, 1, 2, 12, tzinfo=datetime.UTC).timestamp()
    columns = {
        "wall": (["null", logical("local-timestamp-millis")], int(noon) * 1000 + 5),
        "walls": ({"type": "array", "items": logical("local-timestamp-micros")}, [7]),
        "fine": (logical("timestamp-nanos"), 1_000_000_009),
        "clock": (logical("time-millis", "int"), 86_399_999),
        "either": (["int", "long"], 2**40),
    }
    fields = [{"name": name, "type": kind} for name, (kind, _) in columns.items()]
    out = io.BytesIO()
    row = {name: value for name, (_, value) in columns.items()}
    fastavro.writer(out, {"type": "record", "name": "r", "fields": fields}, [row])
    folder.write("a.avro", out.getvalue())
    sql.text(folder.into())
    assert sql.tuples("SELECT * FROM t") == [
        (
            "1970-01-02 12:00:00.005",
            ["1970-01-01 00:00:00.000007"],
            "1970-01-01 00:00:01.000000009",
            "23:59:59.999",
            2**40,
        )
    ]
