"""Files that the server's own readers would misread without a word."""

import datetime
import io
import json
import random

import fastavro
import pyarrow as pa
import pytest
import zstandard
from pyarrow import feather

from harness.clickhouse import FAR_TIME_REFUSAL, HAS_FAR_TIMES, is_at_least
from harness.minio import KEYS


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


@pytest.mark.parametrize("ending", ["", "\n", "\r\n\r\n"])
@pytest.mark.parametrize(
    ("header", "rest"),
    [
        ("id,v", '1,"a\n2,b\n3,c'),
        ("id,v", '1,"\n2,""\n3,c'),
        ("id,v", '"1,a\n2,b'),
        ("v", '"a\nb'),
    ],
)
def test_a_quote_that_is_never_closed(sql, folder, header, rest, ending):
    folder.write("a.csv", f"{header}\n" + f"{header.upper()}\n" * 60 + rest + ending)
    error = sql.error(folder.into("t WITH (max_bad_records = 5)"))
    assert "a.csv, line 62: a quote is never closed" in error.message


def test_an_open_quote_in_the_last_row_is_one_bad_record(sql, folder):
    folder.write("a.csv", 'id,v\n1,a\n2,"b\n')
    folder.write("b.csv", 'id,v\n3,"c\n"\n')
    assert "a.csv, row 3" in str(sql.error(folder.into()))
    assert sql.row(folder.into("t WITH (max_bad_records = 1)"))["rejected"] == 1
    assert sql.tuples("SELECT v FROM t ORDER BY id") == [("a",), ("c\n",)]


@pytest.mark.parametrize("cell", ["a\n2,b\n", "a\n2,b", "a\nb,", 'a\n,"'])
def test_a_closed_cell_may_look_like_rows(sql, folder, cell):
    content = 'id,v\n1,"{}"\n2,z\n'.format(cell.replace('"', '""'))
    folder.write("a.csv", content)
    sql.text(folder.into())
    sql.text("IMPORT FROM upload 'a.csv' INTO u", content.encode())
    for table in "tu":
        assert sql.tuples(f"SELECT v FROM {table} ORDER BY id") == [(cell,), ("z",)]


@pytest.mark.parametrize("code", ["01234", "+4915112345"])
def test_a_later_code_is_not_cut_to_fit_a_guessed_type(sql, folder, code):
    folder.write("a.csv", "id,zip\n1,12345\n")
    sql.text(folder.into())
    folder.write("b.csv", f"id,zip\n2,{code}\n3,0\n")
    assert "lose its first character" in str(sql.error(folder.into()))
    sql.text("ALTER TABLE t MODIFY COLUMN zip Nullable(String)")
    sql.text(folder.into())
    assert sql.tuples("SELECT zip FROM t ORDER BY id") == [("12345",), (code,), ("0",)]


def test_one_file_does_not_regroup_the_points_of_another(sql, folder):
    folder.write("a.csv", "id,v\n1,1.234\n")
    folder.write("b.csv", 'id,v\n2,"1,5"\n3,2.000\n')
    assert "a.csv: the value '1.234' is ambiguous" in str(sql.error(folder.into()))
    folder.write("a.csv", 'id,v\n1,1.234\n0,"0,25"\n')
    sql.text(folder.into())
    assert sql.tuples("SELECT v FROM t ORDER BY id") == [(0.25,), (1234,), (1.5,), (2000,)]


def test_what_only_looks_like_decimal_commas(sql, folder):
    folder.write("a.csv", "lat,ip\n52.520,192.168.100.200\n48.137,172.217.168.110\n")
    sql.text(folder.into(pattern="a.csv"))
    assert sql.tuples("SELECT * FROM t ORDER BY lat")[1] == (52.52, "192.168.100.200")
    folder.write("b.csv", 'price,sizes\n1.234,"1,5"\n')
    assert "'1.234' is ambiguous" in str(sql.error(folder.into("u", "b.csv")))
    for table, separator, row in [("u", ".", (1.234, "1,5")), ("v", ",", (1234, 1.5))]:
        sql.text(folder.into(f"{table} WITH (decimal_separator = '{separator}')", "b.csv"))
        assert sql.tuples(f"SELECT * FROM {table}") == [row]


def compressed_forms(content):
    stream = io.BytesIO()
    with zstandard.ZstdCompressor(write_checksum=True).stream_writer(stream, closefd=False) as out:
        out.write(content)
    half = content.index(b"\n", len(content) // 2) + 1
    skippable = b"\x50\x2a\x4d\x18\x03\0\0\0abc"
    yield "zst", zstandard.compress(content)
    yield "zst", stream.getvalue()
    yield "zst", zstandard.compress(content[:half]) + zstandard.compress(content[half:]) + skippable
    yield "lz4", pa.compress(content, "lz4", asbytes=True)


@pytest.mark.parametrize("rows", [2, 20_000])
def test_a_compressed_file_that_is_cut_short(sql, folder, minio, name, rows):
    draw = random.Random(rows)
    content = b"v\n" + b"".join(b"x%x\n" % draw.getrandbits(128) for _ in range(rows))
    for number, (extension, whole) in enumerate(compressed_forms(content)):
        file = f"{number}.csv.{extension}"
        in_bucket = f"IMPORT FROM s3 '{minio.url(name)}/{file}' INTO t WITH ({KEYS})"
        upload = f"IMPORT FROM upload '{file}' INTO t"
        cut = whole[: len(whole) * 3 // 4 - 3]
        folder.write(file, cut)
        minio.put(f"{name}/{file}", cut)
        for error in (sql.error(folder.into()), sql.error(in_bucket), sql.error(upload, cut)):
            is_told_by_server = file in error.message and "_DECODER_FAILED" in error.message
            assert f"{file} is cut short" in error.message or is_told_by_server
        folder.write(file, whole)
        minio.put(f"{name}/{file}", whole)
        for job in (sql.row(folder.into()), sql.row(in_bucket), sql.row(upload, whole)):
            assert job["rows"] == rows


@pytest.mark.needs("the query log")
def test_a_large_zstd_file_is_checked_by_its_tail(clickhouse, sql, folder, minio, name):
    draw = random.Random(1)
    content = b"v\n" + b"".join(b"x%x\n" % draw.getrandbits(4096) for _ in range(8000))
    *forms, _ = (whole for _, whole in compressed_forms(content))

    def put(number, data):
        folder.write(f"{number}.csv.zst", data)
        minio.put(f"{name}/{number}.csv.zst", data)

    for number, whole in enumerate(forms):
        put(number, whole)
    statements = [folder.into(), f"IMPORT FROM s3 '{minio.url(name)}/*' INTO u WITH ({KEYS})"]
    for statement in statements:
        job = sql.row(statement)
        assert job["rows"] == 3 * 8000
        clickhouse.sql.text("SYSTEM FLUSH LOGS")
        sent = sql.value(
            "SELECT sum(result_bytes) FROM system.query_log "
            f"WHERE query_id = '{job['job_id']}' AND query LIKE '%hex(line)%'"
        )
        assert 0 < sent < sum(map(len, forms))  # As hex, all bytes would be twice that.
    for lost in (4, 300_000):
        put(3, forms[1][:-lost])
        for error in map(sql.error, statements):
            assert "3.csv.zst is cut short" in error.message or "_DECODER_FAILED" in error.message


def test_arrow_dates(sql, folder):
    days = [datetime.date(1, 1, 1), datetime.date(1950, 1, 1), datetime.date(9999, 12, 31), None]
    columns = {"long": pa.array(days, pa.date64()), "short": pa.array(days, pa.date32())}
    feather.write_feather(pa.table(columns), folder.write("a.arrow", b""))
    if HAS_FAR_TIMES:
        sql.text(folder.into())
        shown = [day and f"{day} 00:00:00" for day in days]
    else:
        assert FAR_TIME_REFUSAL in sql.error(folder.into()).message
        sql.text(folder.into("t WITH (out_of_range = 'clamp')"))
        shown = [*(f"{day} 00:00:00" for day in ("1900-01-01", days[1], "2299-12-31")), None]
    assert sql.tuples("SELECT * FROM t ORDER BY long") == list(zip(shown, shown, strict=True))
    nested = pa.table({"days": pa.array([days], pa.list_(pa.date64()))})
    feather.write_feather(nested, folder.write("a.arrow", b""))
    assert "date64" in str(sql.error(folder.into("u")))


def test_history_follows_a_renamed_table(sql, folder):
    folder.write("a.csv", "id\n1\n")
    sql.text(folder.into())
    sql.text("RENAME TABLE t TO u")
    assert sql.row(folder.into("u"))["rows"] == 0
    sql.text("RENAME TABLE u TO old")
    folder.write("b.csv", "id\n2\n")
    assert sql.row(folder.into("u"))["rows"] == 2
    sql.text("EXCHANGE TABLES u AND old")
    assert [sql.row(folder.into(table))["rows"] for table in ("u", "old")] == [1, 0]


def test_a_list_that_names_a_file_twice(sql, minio, name):
    minio.put_all({f"{name}/{file}.csv": b"id\n1\n" for file in "ab"})
    statement = f"IMPORT FROM s3 '{minio.url(name)}/{{a,a,b}}.csv' INTO t WITH ({KEYS})"
    assert "more than once" in sql.error(statement).message


def test_a_schema_names_numbered_columns(sql, folder):
    folder.write("a.txt", '[1, "x"]\n')
    options = "format = 'JSONCompactEachRow', schema = 'id UInt8, v String'"
    sql.text(folder.into(f"t WITH ({options})"))
    assert sql.rows("SELECT * FROM t") == [{"id": 1, "v": "x"}]
    folder.write("a.txt", '{"other": 1}\n')
    options = "schema = 'id UInt8', ignore_unknown_values = true"
    assert "none of the schema's" in str(sql.error(folder.into(f"u WITH ({options})")))


def test_a_column_that_no_wider_type_holds_is_text(sql, folder):
    folder.parquet("a.parquet", {"v": [2**53 + 1], "w": [1]})
    folder.parquet("b.parquet", {"v": [1.5], "w": [0.5]})
    sql.text(folder.into())
    assert sql.tuples("SELECT v, w FROM t ORDER BY v") == [("1.5", 0.5), (str(2**53 + 1), 1)]


def test_a_broken_file_is_named(sql, folder):
    out = io.BytesIO()
    schema = {"type": "record", "name": "r", "fields": [{"name": "a", "type": "long"}]}
    fastavro.writer(out, schema, [{"a": n} for n in range(50_000)])
    for number in range(5):
        folder.write(f"{number}.avro", out.getvalue()[: -5000 if number == 3 else None])
    assert "3.avro: " in str(sql.error(folder.into(pattern="*.avro")))
    folder.write("a.csv", 'a,b\n1,"x" y\n2,z\n')
    message = sql.error(folder.into(pattern="a.csv")).message
    # Before 26.3 the server's reader skips the header, and does not count it.
    assert f"a.csv, row {2 if is_at_least('26.3') else 1}: " in message
    assert "Text follows a closing quote" in message
    create(sql, "m JSON(a Int8)")
    folder.write("a.jsonl", '{"m": {"a": "x"}}')
    assert "a.jsonl: " in str(sql.error(folder.into(pattern="a.jsonl")))


@pytest.mark.parametrize(
    "content",
    [
        "Who,,What,\nid,name,a,b\n1,x,2,3\n4,y,5,6\n",
        "id,name,a,b\n1,x,2,3\nid,name,a,b\n4,y,5,6\n",
        "\ufeffid;name;a;b\r\n1;x;2;3\r\n\ufeffid;name;a;b\r\n4;y;5;6\r\n",
    ],
)
def test_a_header_of_two_rows_or_a_repeated_one(sql, folder, content):
    folder.write("a.csv", content)
    sql.text(folder.into())
    assert sql.tuples("SELECT id, name, a, b FROM t ORDER BY id") == [
        (1, "x", 2, 3),
        (4, "y", 5, 6),
    ]


def test_a_row_of_text_may_equal_the_header(sql, folder):
    folder.write("a.csv", "word,kind\nrun,verb\nword,kind\n")
    assert sql.row(folder.into())["rows"] == 2


def test_a_computed_column_is_named(sql, folder):
    create(sql, "a Int8, b Int8 MATERIALIZED a")
    folder.write("a.csv", "a,b\n1,2\n")
    assert "computes them: b" in sql.row(folder.into())["notes"]


def test_replacing_with_no_files_needs_allow_empty(sql, folder):
    file = folder.write("a.csv", "id\n1\n")
    sql.text(folder.into())
    file.unlink()
    assert "No file" in str(sql.error(folder.into("t WITH (mode = 'replace')")))
    assert sql.value("SELECT count() FROM t") == 1
    sql.text(folder.into("t WITH (mode = 'replace', allow_empty = true)"))
    assert sql.value("SELECT count() FROM t") == 0


def test_a_folder_that_a_column_hides_is_named(sql, folder):
    folder.write("day=1/a.csv", "id,day\n1,2\n")
    assert "not from the folders day=" in sql.row(folder.into())["notes"]
    assert sql.value("SELECT day FROM t") == 2


def test_dollar_and_caret_beside_a_glob(sql, folder, minio, name):
    for number, path in enumerate(["a$b/1^.csv", "a$b/2^.csv", "axb/1^.csv", "a$b/1x.csv"]):
        folder.write(path, f"id\n{number}\n")
        minio.put(f"{name}/{path}", f"id\n{number}\n".encode())
    sql.text(folder.into(pattern="a$b/*^.csv"))
    sql.text(f"IMPORT FROM s3 '{minio.url(name)}/a$b/*^.csv' INTO u WITH ({KEYS})")
    for table in "tu":
        assert sql.tuples(f"SELECT id FROM {table} ORDER BY id") == [(0,), (1,)]


def test_each_large_file_is_read_by_its_own_header(sql, folder):
    for number in range(20):
        row = [str(number), "x" * 6000]
        header, cells = ("id,v", row) if number % 3 else ("v,id", row[::-1])
        folder.write(f"{number}.csv", f"{header}\n" + f"{','.join(cells)}\n" * 100)
    sql.text(folder.into())
    assert sql.tuples("SELECT sum(id), min(length(v)) FROM t") == [(19000, 6000)]


def test_late_backslashes_in_tsv(sql, folder):
    plain = "id\tp\n" + "0\tx\n" * 60
    folder.write("a.tsv", plain + "1\ta\\tb\\\\n\\'\\0\n2\t\\N\n")
    sql.text(folder.into())
    assert sql.tuples("SELECT p FROM t WHERE id != 0 ORDER BY id") == [("a\tb\\n'\0",), (None,)]
    for cell in ["C:\\xyz", "dir\\"]:
        folder.write("a.tsv", f"{plain}1\t{cell}\n")
        assert "no escape" in str(sql.error(folder.into("u")))
    sql.text(folder.into("u WITH (format = 'TSVRawWithNames')"))
    assert sql.value("SELECT p FROM u WHERE id != 0") == "dir\\"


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
