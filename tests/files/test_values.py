"""Inputs that hand-written SQL stores wrongly without a word."""

import datetime
import decimal
import json
import re

import fastavro
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pytest

from harness.clickhouse import FAR_TIME_REFUSAL, HAS_FAR_TIMES

UTC = datetime.UTC


def table(sql, columns):
    sql.text(
        f"CREATE OR REPLACE TABLE t ({columns}) ENGINE = MergeTree ORDER BY tuple()",
        enable_time_time64_type=1,
    )


def column(sql, expression="v"):
    return [value for (value,) in sql.tuples(f"SELECT {expression} FROM t ORDER BY ALL")]


@pytest.mark.parametrize(
    ("file", "content", "target", "shown"),
    [
        ("a.parquet", [1, 300], "UInt8", "300"),
        ("a.csv", "v\n1\n300\n", "UInt8", "300"),
        ("a.json", '{"v":1}\n{"v":99999999999999999999}', "Int64", "99999999999999999999"),
        ("a.parquet", [datetime.datetime(1960, 1, 1)], "DateTime", "1960-01-01"),
        ("a.parquet", [datetime.datetime(9999, 1, 1)], "DateTime", "9999-01-01"),
        ("a.parquet", [datetime.date(1960, 1, 1)], "Date", "1960-01-01"),
        ("a.parquet", [datetime.date(1, 1, 1)], "Date32", "0001-01-01"),
        ("a.csv", "v\n2020-01-01 00:00:00.5\n", "DateTime", "2020-01-01 00:00:00.5"),
        ("a.csv", "v\n2020-02-30\n", "Date", "2020-02-30"),
        ("a.csv", "v\n2024-03-10 02:30:00\n", "DateTime('America/New_York')", "2024-03-10 02:30"),
        ("a.csv", "v\n1.239\n", "Decimal(9, 2)", "1.239"),
        ("a.csv", "v\n1\nabc\n", "Float64", "abc"),
        ("a.csv", "v\nred\nblue\n", "Enum8('red' = 1)", "blue"),
        ("a.csv", "v\nzzzzzzzz-0000-0000-0000-000000000000\n", "UUID", "zzzzzzzz"),
        ("a.csv", "v\n1.2.3.400\n", "IPv4", "1.2.3.400"),
        ("a.csv", "v\nabcd\n", "FixedString(3)", "abcd"),
        ("a.csv", 'v\n"[1,300]"\n', "Array(UInt8)", "[1,300]"),
        ("a.parquet", [[1], [2, 300]], "Array(UInt8)", "[2,300]"),
        ("a.parquet", [{"a": 300}], "Tuple(a UInt8)", "(300)"),
        ("a.json", '{"v":{"k":300}}', "Map(String, UInt8)", "300"),
    ],
)
def test_a_value_that_does_not_fit_is_named(sql, folder, file, content, target, shown):
    if isinstance(content, str):
        folder.write(file, content)
    else:
        folder.parquet(file, {"v": content})
    table(sql, f"v {target}")
    message = sql.error(folder.into()).message
    assert f"{folder.path}/{file}, row " in message
    assert "column v: the value '" in message
    assert shown in message
    assert column(sql) == []
    assert sql.tables() == ["t"]


def test_text_reaches_the_rarer_types(sql, folder):
    folder.write(
        "a.csv",
        "e,u,ip,list,pairs,flag,clock,zip,price\n"
        "red,61F0C404-5CB3-11E7-907B-A6006AD3DBA0,10.0.0.1,"
        "\"[1, 2]\",{'a':1},yes,10:30:00,007,1.50\n",
    )
    table(
        sql,
        "e Enum8('red' = 5), u UUID, ip IPv4, list Array(UInt8), pairs Map(String, UInt8),"
        " flag Bool, clock Time, zip UInt8, price LowCardinality(String)",
    )
    sql.text(folder.into())
    uuid = "61f0c404-5cb3-11e7-907b-a6006ad3dba0"
    assert sql.tuples("SELECT * FROM t") == [
        ("red", uuid, "10.0.0.1", [1, 2], {"a": 1}, True, "10:30:00", 7, "1.50")
    ]


def test_out_of_range_on_request(sql, folder):
    years = [
        datetime.datetime(year, 1, 1, 0, 0, 0, micro)
        for year, micro in ((1960, 0), (2020, 0), (9999, 5))
    ]
    folder.parquet("a.parquet", {"n": [-1, 5, 300], "at": years})
    table(sql, "n Nullable(UInt8), at Nullable(DateTime('UTC'))")
    notes = sql.row(folder.into("t WITH (out_of_range = 'clamp')"))["notes"]
    if HAS_FAR_TIMES:
        assert notes == "2 out-of-range values clamped in n; 2 out-of-range values clamped in at"
    else:  # The year 9999 is clamped to what the server shows, and then to the column.
        assert notes == "3 out-of-range values clamped in at; 2 out-of-range values clamped in n"
    assert column(sql, "(n, at)") == [
        [0, "1970-01-01 00:00:00"],
        [5, "2020-01-01 00:00:00"],
        [255, "2106-02-07 06:28:15"],
    ]
    notes = sql.row(folder.into("t WITH (out_of_range = 'null', mode = 'replace')"))["notes"]
    assert "2 out-of-range values made NULL in n" in notes
    assert column(sql, "n") == [5, None, None]


def test_columns_may_round_and_where_may_excuse(sql, folder):
    folder.write("a.csv", "n,at\n1,2020-01-01 00:00:00.5\n300,2020-01-01 00:00:00.5\n")
    table(sql, "n UInt8, at DateTime('UTC')")
    sql.text(folder.into("t COLUMNS (n, toStartOfSecond(at) AS at) WHERE n < 256"))
    assert sql.tuples("SELECT * FROM t") == [(1, "2020-01-01 00:00:00")]


def test_nulls(sql, folder):
    folder.parquet("a.parquet", {"v": [1, None, None]})
    table(sql, "v UInt8")
    assert "row 2, column v: the value NULL" in sql.error(folder.into()).message
    notes = sql.row(folder.into("t WITH (nulls = 'default')"))["notes"]
    assert (column(sql), notes) == ([0, 0, 1], "2 NULLs replaced by the default in v")
    table(sql, "v UInt8 DEFAULT 9")
    notes = sql.row(folder.into())["notes"]
    assert (column(sql), notes) == ([1, 9, 9], "2 NULLs replaced by the default in v")
    table(sql, "v Nullable(UInt8), unfed String")
    assert "Nothing fills column unfed" in sql.error(folder.into()).message


def test_an_empty_cell_is_null_only_where_null_fits(sql, folder):
    folder.write("a.csv", 'a,b,c\n,,""\n')
    folder.write("b.csv", 'a,b,c\n,,x\n,"",\\N\n ,y,\n')
    table(sql, "a String, b Nullable(String), c Nullable(String)")
    sql.text(folder.into())
    assert sql.tuples("SELECT * FROM t ORDER BY ALL") == [
        ("", "", None),
        ("", None, "x"),
        (" ", "y", None),
    ]


def test_a_float_is_a_decimal_only_if_no_real_digit_is_lost(sql, folder):
    folder.parquet("a.parquet", {"v": [19.99, 0.1 + 0.2, 0.1 + 0.7, 0.9 - 1, 1e15]})
    table(sql, "v Decimal(20, 2)")
    assert not sql.row(folder.into())["notes"]
    assert column(sql, "toString(v)") == ["-0.1", "0.3", "0.8", "1000000000000000", "19.99"]
    for value in (0.123, 1234567890123.456):
        folder.parquet("b.parquet", {"v": [value]})
        message = sql.error(folder.into()).message
        assert f"b.parquet, row 1, column v: the value '{value}' has more decimal" in message
    assert "* REPLACE (round(v, 2) AS v)" in message
    sql.text(folder.into("t COLUMNS (* REPLACE (round(v, 2) AS v))", "b.parquet"))
    assert "1234567890123.46" in column(sql, "toString(v)")


@pytest.mark.parametrize(
    ("suffix", "zone", "millis", "clamped"),
    [
        ("parquet", "UTC", 253402300800000, "9999-12-31 23:59:59.999"),
        ("parquet", None, -62135596800001, "0001-01-01 00:00:00.000"),
        ("arrow", "UTC", 569057875200000, "9999-12-31 23:59:59.999"),
        ("avro", "UTC", 569057875200000, "9999-12-31 23:59:59.999"),
    ],
)
def test_a_time_outside_the_years_1_to_9999(sql, folder, suffix, zone, millis, clamped):
    path = folder.write(f"a.{suffix}", b"")
    data = pa.table({"v": pa.array([millis], pa.timestamp("ms", zone))})
    if suffix == "avro":
        kind = ["null", {"type": "long", "logicalType": "timestamp-millis"}]
        schema = {"type": "record", "name": "r", "fields": [{"name": "v", "type": kind}]}
        with path.open("wb") as file:
            fastavro.writer(file, schema, [{"v": millis}])
    elif suffix == "arrow":
        pyarrow.feather.write_feather(data, path)
    else:
        folder.parquet(path.name, data)
    message = sql.error(folder.into()).message
    assert re.search(f"a.{suffix}(, row 1)?, column v", message)
    assert "is out of range" in message
    assert "1 out-of-range" in sql.row(folder.into("u WITH (out_of_range = 'null')"))["notes"]
    assert sql.tuples("SELECT v FROM u") == [(None,)]
    if HAS_FAR_TIMES:
        sql.text(folder.into("c WITH (out_of_range = 'clamp')"))
        assert sql.value("SELECT v FROM c") == clamped
        assert "reinterpretAsInt64" in message
        sql.text(folder.into("ticks COLUMNS (reinterpretAsInt64(v) AS v)"))
        assert sql.value("SELECT v FROM ticks") == millis
    table(sql, "v Nullable(String)")
    assert "column v" in sql.error(folder.into()).message


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_encoding_with_a_bigquery_schema(sql, folder, suffix):
    name, text = f"a.{suffix}", '{"v":"café €"}\n' if suffix == "json" else "v\ncafé €\n"
    folder.write(name, text.encode("cp1252"))
    message = sql.error(folder.into("t WITH (schema = 'v:STRING')")).message
    assert name in message
    assert "is not valid UTF-8. Give the file's encoding" in message
    wrong = folder.into("t WITH (schema = 'v:STRING', encoding = 'Shift_JIS')")
    assert "not valid in encoding = 'Shift_JIS'" in sql.error(wrong).message
    sql.text(folder.into("t WITH (schema = 'v:STRING', encoding = 'windows-1252')"))
    assert column(sql) == ["café €"]


def test_one_column_with_null_marks(sql, folder):
    folder.write("a.csv", 'v\nx\n\\N\n""\n"\\N"\n\n')
    settings = r"SETTINGS format_csv_null_representation = '\\N'"
    sql.text(folder.into(f"t WITH (format = 'CSVWithNames') {settings}"))
    assert column(sql) == ["", "\\N", "x", None]


@pytest.mark.parametrize("before", [0, 40_000])
def test_a_quoted_null_mark_is_not_taken_for_null(sql, folder, before):
    start = "id,v\n" + "0,abc\n" * before
    folder.write("a.csv", start + '1,"\\N"\n2,\\N\n\\N,\\N\n\n')
    rows = "SELECT id, v FROM {} WHERE id IS NULL OR id > 0 ORDER BY id"
    assert 'a.csv has the cell "\\N", in quotes' in sql.error(folder.into()).message
    sql.text(folder.into(r"t SETTINGS format_csv_null_representation = '\\N'"))
    assert sql.tuples(rows.format("t")) == [(1, "\\N"), (2, None), (None, None)]
    sql.text(folder.into("u SETTINGS format_csv_null_representation = '\"\\\\N\"'"))
    assert sql.tuples(rows.format("u")) == [(1, None), (2, None), (None, None)]
    folder.write("a.csv", start + '1,"a,""\\N"",b"\n2,\\N\n')
    sql.text(folder.into("w"))
    assert sql.tuples(rows.format("w")) == [(1, 'a,"\\N",b'), (2, None)]


def test_a_quoted_null_mark_is_found_after_bare_ones(sql, folder):
    folder.write("a.csv", "id,v\n0,\\N\n" + "0,abc\n" * 40_000 + '1,"\\N"\n')
    assert 'a.csv has the cell "\\N", in quotes' in sql.error(folder.into()).message


@pytest.mark.parametrize(
    ("text", "rows"), [("v\n1\n\\N\n\n", 2), ("v\tw\n1\t2\n\\N\t\\N\n\t\\N\n\t\n\n", 3)]
)
def test_a_tsv_row_of_nulls_is_a_row(sql, folder, text, rows):
    folder.write("a.tsv", text)
    assert sql.row(folder.into("t WITH (format = 'TSVWithNames')"))["rows"] == rows


@pytest.mark.parametrize(("others", "total"), [(['"0,5"'], 145_800.5), (['"0,5"', "none"], None)])
def test_late_proof_of_decimal_commas(sql, folder, others, total):
    cells = ['"12,15"'] * 12_000 + others
    folder.write("a.csv", "id,v\n" + "".join(f"1,{cell}\n" for cell in cells))
    sql.text(folder.into())
    if total:
        assert sql.value("SELECT round(sum(v), 2) FROM t") == total
    else:
        assert column(sql, "DISTINCT v") == ["0,5", "12,15", "none"]


def test_nulls_that_a_json_column_drops_are_counted(sql, folder):
    table(sql, "v JSON")
    folder.parquet("a.parquet", {"v": ['{"a":"x: null","b":[1,null]}']})
    assert not sql.row(folder.into())["notes"]
    folder.parquet("b.parquet", {"v": ['{"a":1,"b":null}', '{"a":{"b":{}}}', '{"a":1}']})
    assert "2 JSON values stored without their nulls" in sql.row(folder.into())["notes"]


@pytest.mark.parametrize("kind", ["parquet", "csv", "jsonl"])
def test_columns_are_the_union_ignoring_case(sql, folder, kind):
    for name, row in (("a", {"id": 1, "Amount": 5}), ("b", {"id": 2, "amount": 6.5, "extra": "x"})):
        if kind == "parquet":
            folder.parquet(f"{name}.parquet", {key: [value] for key, value in row.items()})
        else:
            as_csv = f"{','.join(row)}\n{','.join(map(str, row.values()))}\n"
            folder.write(f"{name}.{kind}", as_csv if kind == "csv" else json.dumps(row))
    sql.text(folder.into())
    assert sql.tuples("SELECT * FROM t ORDER BY id") == [(1, 5, None), (2, 6.5, "x")]


def test_nothing_to_load_is_an_error(sql, folder):
    assert sql.error(folder.into("t", "*.csv")).code == 107
    assert sql.error(folder.into("t", "none.csv")).code == 107
    assert sql.row(folder.into("t WITH (allow_empty = true)", "*.csv"))["state"] == "done"


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["01234", "99999"], "String", ["01234", "99999"]),
        (["+4915112345", "+331234"], "String", ["+4915112345", "+331234"]),
        (["03/04/2020", "05/06/2020"], "String", ["03/04/2020", "05/06/2020"]),
        (["1,234", "5"], "String", ["1,234", "5"]),
        (["NA", "NA"], "String", ["NA", "NA"]),
        (["NA", "DE"], "String", ["NA", "DE"]),
        (["18446744073709551615", "1"], "UInt64", ["18446744073709551615", "1"]),
        (["99999999999999999999", "-1"], "Int128", ["99999999999999999999", "-1"]),
        (["9007199254740993", "0.5"], "Decimal(38, 18)", ["9007199254740993", "0.5"]),
        (["1.50", "2e3", "N/A"], "Float64", ["1.5", "2000", None]),
        ([" 12", "7 "], "Int64", ["12", "7"]),
        (["1,234.5", "1,000"], "Float64", ["1234.5", "1000"]),
        (["1.234,5", "0,25", "1.000"], "Float64", ["1234.5", "0.25", "1000"]),
        (["1 000", "12"], "Int64", ["1000", "12"]),
        (["TRUE", "false"], "Bool", ["true", "false"]),
        (["03/04/2020", "25/06/2020"], "Date32", ["2020-04-03", "2020-06-25"]),
        (["3/4/2020", "6/25/2020"], "Date32", ["2020-03-04", "2020-06-25"]),
        (["03.04.2020"], "Date32", ["2020-04-03"]),
        (["2020/04/03"], "Date32", ["2020-04-03"]),
        (["2020/4/3"], "Date32", ["2020-04-03"]),
        (["3 Apr 2020", "25-jun-2020"], "Date32", ["2020-04-03", "2020-06-25"]),
        (["April 3, 2020"], "Date32", ["2020-04-03"]),
        (
            ["6/25/2020 12:05 AM", "6/25/2020 1:05:09 PM"],
            "DateTime64(0, 'UTC')",
            ["2020-06-25 00:05:00", "2020-06-25 13:05:09"],
        ),
        (["2020-01-01T10:00:00.123Z"], "DateTime64(3, 'UTC')", ["2020-01-01 10:00:00.123"]),
        (
            ["2020-01-01 10:00:00.5+02:00", "9999-12-31"],
            "DateTime64(3, 'UTC')" if HAS_FAR_TIMES else "String",
            ["2020-01-01 08:00:00.500", "9999-12-31 00:00:00.000"]
            if HAS_FAR_TIMES
            else ["2020-01-01 10:00:00.5+02:00", "9999-12-31"],
        ),
    ],
)
def test_a_created_column_takes_the_type_that_changes_no_value(sql, folder, cells, kind, values):
    folder.write("a.csv", "id,v\n" + "".join(f'{n},"{cell}"\n' for n, cell in enumerate(cells)))
    sql.text(folder.into())
    assert sql.types("t")["v"] == f"Nullable({kind})"
    assert [value for (value,) in sql.tuples("SELECT toString(v) FROM t ORDER BY id")] == values


def test_an_ambiguous_date_is_named_as_such(sql, folder):
    folder.write("a.csv", "v\n03/04/2020\n05/06/2020\n")
    table(sql, "v Date")
    message = sql.error(folder.into()).message
    assert "'03/04/2020'" in message
    assert "whether the day or the month comes first" in message
    sql.text(folder.into("t COLUMNS (parseDateTime(v, '%d/%m/%Y') AS v)"))
    assert column(sql) == ["2020-04-03", "2020-06-05"]
    folder.write("b.csv", "v\n" + "03/04/2021\n" * 20_000 + "04/25/2021\n")
    sql.text(folder.into("t WITH (mode = 'replace')", "b.csv"))
    assert column(sql, "DISTINCT v") == ["2021-03-04", "2021-04-25"]


def test_what_comes_after_the_sample_widens_the_table(sql, folder):
    early = '{"id":%d,"n":1,"x":1,"o":{"a":1},"late":null,"mixed":{"k":1}}\n'
    late = '{"id":100000,"n":"007","x":1.5,"o":{"a":2,"b":"new"},"late":5,"mixed":3,"fresh":[1]}\n'
    folder.write("a.jsonl", "".join(early % n for n in range(100_000)) + late)
    folder.write(
        "b.csv",
        "id,n,x,late\n" + "1,1.50,1,\n" * 100_000 + "100000,abc,9007199254740993,2020-01-01\n",
    )
    sql.text(folder.into("j", "a.jsonl"))
    assert sql.tuples("SELECT * FROM j WHERE id IN (0, 100000) ORDER BY id") == [
        (0, "1", 1, {"a": 1, "b": None}, None, '{"k":1}', []),
        (100000, "007", 1.5, {"a": 2, "b": "new"}, 5, "3", [1]),
    ]
    sql.text(folder.into("c", "b.csv"))
    assert sql.tuples("SELECT DISTINCT * FROM c ORDER BY id") == [
        (1, "1.50", 1, None),
        (100000, "abc", 9007199254740993, "2020-01-01"),
    ]
    table(sql, "id UInt32")
    assert "fresh" in sql.row(folder.into("t", "a.jsonl"))["notes"]


def test_where_does_not_hide_a_value_that_it_misread(sql, folder):
    folder.write("a.csv", "n\n" + "1\n" * 20_000 + "7.5\n")
    sql.text(folder.into("t WHERE n > 5"))
    assert column(sql, "n") == [7.5]


def test_far_dates_times_of_day_and_null_structs(sql, folder):
    columns = {
        "d": [datetime.date(1, 1, 1), datetime.date(9999, 12, 31)],
        "inside": [[datetime.date(9999, 12, 31)], []],
        "clock": [datetime.time(1, 2, 3, 4), None],
        "nothing": [None, None],
        "s": pa.array([None, {"x": 0}], pa.struct([pa.field("x", pa.int32(), nullable=False)])),
        "exact": [decimal.Decimal("12345678901234567890.123456789"), None],
        "bytes": [b"\xff\x00", b""],
    }
    folder.parquet("a.parquet", columns)
    statement = folder.into(
        "t WITH (timezone = 'Asia/Tokyo') SETTINGS session_timezone = 'Asia/Tokyo'"
    )
    if not HAS_FAR_TIMES:
        assert FAR_TIME_REFUSAL in sql.error(statement).message
        return
    notes = sql.row(statement)["notes"]
    assert "NULL struct" in notes
    assert sql.tuples(
        "SELECT d, inside, clock, nothing, s.x, toString(exact), hex(bytes) FROM t ORDER BY d"
    ) == [
        (
            "0001-01-01 00:00:00",
            ["9999-12-31 00:00:00"],
            "01:02:03.000004",
            None,
            None,
            "12345678901234567890.123456789",
            "FF00",
        ),
        ("9999-12-31 00:00:00", [], None, None, 0, None, ""),
    ]


def test_nullable_only_where_the_source_allows_it(sql, folder):
    schema = pa.schema([pa.field("id", pa.int32(), nullable=False), ("name", pa.string())])
    folder.parquet("a.parquet", pa.table({"id": [1], "name": ["a"]}, schema))
    sql.text(folder.into())
    assert sql.types("t") == {"id": "Int32", "name": "Nullable(String)"}
    assert (
        sql.value(
            "SELECT sorting_key FROM system.tables WHERE database = database() AND name = 't'"
        )
        == "id"
    )


def test_times_without_a_zone(sql, folder):
    wall = datetime.datetime(2020, 6, 1, 12, 0, 0, 123000)
    folder.parquet("a.parquet", {"v": [wall]})
    folder.parquet("b.parquet", {"v": [wall.replace(hour=3, tzinfo=UTC)]})
    folder.write("c.csv", "v\n2020-06-01 12:00:00.123\n2020-06-01T03:00:00.123Z\n")
    pyarrow.orc.write_table(pa.table({"v": [wall]}), folder.path / "d.orc")
    sql.text(folder.into("t WITH (timezone = 'Asia/Tokyo')"))
    assert "'Asia/Tokyo'" in sql.types("t")["v"]
    assert column(sql, "toUnixTimestamp64Milli(v)") == [1590980400123] * 5
    table(sql, "v DateTime64(3, 'Asia/Tokyo')")
    sql.text(folder.into())
    assert column(sql) == ["2020-06-01 12:00:00.123"] * 5


def test_folders_are_columns_and_hidden_files_are_skipped(sql, folder):
    for key in ("k=007/n=1", "k=a%3Ab/n=__HIVE_DEFAULT_PARTITION__"):
        folder.parquet(f"{key}/part.parquet", {"v": [1]})
    for junk in ("_SUCCESS", ".part.parquet.crc", "_temporary/0/part.parquet", "k=007/.hidden/x"):
        folder.write(junk, "junk")
    folder.parquet("k=x{y}/n=2/part.parquet", {"v": [2]})
    assert sql.row(folder.into("t", "."))["files"] == 3
    assert sql.tuples("SELECT * FROM t ORDER BY k") == [
        (1, "007", 1),
        (1, "a:b", None),
        (2, "x{y}", 2),
    ]


def test_max_bad_records(sql, folder):
    folder.write("a.csv", "n,hidden\n1,a\n300,b\n2\n3,c,d\n4,e\n")
    folder.write("b.jsonl", '{"n":5,"hidden":1.50}\n{"n":6,\n{"n":7}\n\n{"n":"x"}\n')
    table(sql, "n UInt8")
    assert "max_bad_records = 4" in sql.error(folder.into("t WITH (max_bad_records = 4)")).message
    job = sql.row(folder.into("t WITH (max_bad_records = 5)"))
    assert (job["rows"], job["rejected"], column(sql, "n")) == (4, 5, [1, 4, 5, 7])
    rejects = sql.tuples(f"SHOW JOB {job['job_id']} REJECTS")
    assert [(file.rsplit("/")[-1], *rest[:3]) for file, *rest in rejects] == [
        ("a.csv", 3, "n", "300"),
        ("a.csv", 4, "", "2"),
        ("a.csv", 5, "", "3, c, d"),
        ("b.jsonl", 2, "", '{"n":6,'),
        ("b.jsonl", 5, "n", "x"),
    ]
    sql.text(folder.into("t COLUMNS (n) WITH (max_bad_records = 5, mode = 'replace')"))
    assert "c, d" not in sql.text("SHOW JOB t REJECTS")


def test_schema_option(sql, folder):
    folder.write("a.csv", "1,007,2020-01-01\n2,010,2020-01-02\n")
    assert "looks like data" in sql.error(folder.into()).message
    sql.text(folder.into("t WITH (schema = 'id INT, code String, day Date')"))
    assert sql.types("t") == {"id": "Int32", "code": "String", "day": "Date"}
    assert column(sql, "code") == ["007", "010"]
    folder.write("b.jsonl", '{"id":300,"more":1}')
    rest = "u WITH (schema = 'id UInt8'%s)"
    assert (
        "column more that the schema lacks" in sql.error(folder.into(rest % "", "b.jsonl")).message
    )
    assert (
        "'300'"
        in sql.error(folder.into(rest % ", ignore_unknown_values = true", "b.jsonl")).message
    )


def test_a_sample_is_not_remembered(sql, folder):
    for name in "ab":
        folder.write(f"{name}.csv", "n\n" + "1\n" * 10)
    assert sql.row(folder.into("t WITH (max_rows = 13)"))["rows"] == 13
    assert sql.row(folder.into())["rows"] == 20


CLEAN = [(1, "Ann Lee", 1.5), (2, "Bob", 20)]


@pytest.mark.parametrize(
    "content",
    [
        "id;name;price\n1;Ann Lee;1,5\n2;Bob;20\n",
        "id|name|price\r\n1|Ann Lee|1.5\r\n2|Bob|20",
        "id\tname\tprice\r\n1\tAnn Lee\t1.5\r\n2\tBob\t20\r\n",
        "id,name,price\r1,Ann Lee,1.5\r2,Bob,20\r",
        '\ufeff"id","name","price"\n1,Ann Lee,1.5\n\n,,\n2,Bob,20\n\n',
        "Sales report\nMade on 2024-01-01, by us\n\nid,name,price\n1,Ann Lee,1.5\n2,Bob,20\n",
        "Sales report,,\n,,\nid,name,price\n1,Ann Lee,1.5\n2,Bob,20\n",
        "sep=;\nid;name;price\n1;Ann Lee;1.5\n2;Bob;20\n",
        " ID , Name ,PRICE,\n1,Ann Lee,1.5,\n2,Bob,20,\n",
        '"id", "name", "price"\n1, "Ann Lee", 1.5\n2, "Bob", 20\n',
        "id, name, price\n1, Ann Lee, 1.5\n   \n2, Bob, 20\n",
        "price,id,name\n1.5,1,Ann Lee\n20,2,Bob\n",
    ],
)
def test_files_as_people_save_them(sql, folder, content):
    folder.write("a.csv", content)
    table(sql, "id UInt8, name String, price Float64")
    sql.text(folder.into())
    sql.text(folder.into("new"))
    assert sql.tuples("SELECT * FROM t ORDER BY id") == CLEAN
    assert [
        tuple(sorted(row, key=str)) for row in sql.tuples("SELECT * FROM new ORDER BY ALL")
    ] == [tuple(sorted(row, key=str)) for row in CLEAN]


def test_files_that_cannot_be_read_say_why(sql, folder):
    for name, content, words in [
        ("a.csv", "id,name\n1,a\n".encode("utf-16"), "UTF-16"),
        ("b.csv", b"PK\x03\x04 sheet", "spreadsheet"),
        ("c.csv", "id,name\n1,a\n2", "row 3: the row '2' has fewer than the file's 2 fields"),
        ("d.jsonl", '{"a":1}\n{"a":2,}{', "d.jsonl"),
        ("e.parquet", "not Parquet at all", "e.parquet"),
        ("f.csv", "\n\n", "only blank lines"),
    ]:
        folder.write(name, content)
        assert words in sql.error(folder.into("t", name)).message
    assert sql.tuples("SHOW TABLES") == []


@pytest.mark.parametrize("content", ['a,b\n"1,200",0.5\n', "a;b\n1.200;0,5\n"])
def test_one_column_shows_how_another_writes_numbers(sql, folder, content):
    folder.write("a.csv", content)
    sql.text(folder.into())
    assert sql.tuples("SELECT * FROM t") == [(1200, 0.5)]
