"""Each format and source, into new and existing tables."""

import datetime
import functools
import gzip
import http.server
import io
import json
import lzma
import threading

import fastavro
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
import zstandard

from harness.minio import BUCKET, KEYS
from harness.sql import quote

ROWS = [
    {"id": 1, "name": "Ann", "price": 1.5, "day": datetime.date(2024, 2, 29)},
    {"id": 2, "name": 'a "b", c', "price": None, "day": datetime.date(1960, 1, 1)},
]
EXPECTED = [(1, "Ann", 1.5, "2024-02-29"), (2, 'a "b", c', None, "1960-01-01")]
TYPES = {
    "id": "Nullable(Int64)",
    "name": "Nullable(String)",
    "price": "Nullable(Float64)",
    "day": "Nullable(Date32)",
}


def written(write):
    out = io.BytesIO()
    write(pa.Table.from_pylist(ROWS), out)
    return out.getvalue()


def avro():
    kinds = ["long", "string", "double", {"type": "int", "logicalType": "date"}]
    fields = [{"name": n, "type": ["null", kind]} for n, kind in zip(TYPES, kinds, strict=True)]
    out = io.BytesIO()
    fastavro.writer(out, {"type": "record", "name": "row", "fields": fields}, ROWS)
    return out.getvalue()


CSV = written(pyarrow.csv.write_csv)
JSONL = "".join(json.dumps(row, default=str) + "\n" for row in ROWS).encode()
FILES = {
    "a.parquet": written(pq.write_table),
    "a.orc": written(pyarrow.orc.write_table),
    "a.arrow": written(pyarrow.feather.write_feather),
    "a.avro": avro(),
    "a.csv": CSV,
    "a.tsv": b'id\tname\tprice\tday\n1\tAnn\t1.5\t2024-02-29\n2\ta "b", c\t\\N\t1960-01-01\n',
    "a.jsonl": JSONL,
    "a.json": json.dumps(ROWS, default=str, indent=2).encode(),
    "a.csv.gz": gzip.compress(CSV),
    "a.jsonl.zst": zstandard.compress(JSONL),
    "a.jsonl.xz": lzma.compress(JSONL),
}
FILES |= {
    f"{name[2:]}_0": FILES[name] for name in ("a.parquet", "a.orc", "a.avro", "a.csv", "a.jsonl")
}


@pytest.mark.parametrize("file", FILES)
def test_a_file_makes_its_table(sql, folder, file):
    folder.write(file, FILES[file])
    job = sql.row(folder.into("t", file))
    assert (job["state"], job["rows"], job["files"], job["progress"]) == ("done", 2, 1, 1)
    assert sql.types("t") == TYPES
    assert sql.tuples("SELECT * FROM t ORDER BY id") == EXPECTED
    assert sql.tables() == ["t"]


@pytest.mark.parametrize("file", FILES)
def test_upload(sql, gateway, file):
    job = sql.row(f"IMPORT FROM upload '{file}' INTO t", FILES[file])
    assert job["rows"] == 2
    assert sql.tuples("SELECT * FROM t ORDER BY id") == EXPECTED
    assert sql.tables() == ["t"]
    assert not list((gateway.state_dir / "uploads").iterdir())


def test_upload_is_checked_and_remembered(sql):
    sql.text("CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n")
    statement = "IMPORT FROM upload 'n.csv' INTO t"
    assert "n.csv, row 3, column n: the value '300'" in sql.error(statement, b"n\n1\n300\n").message
    assert sql.row(statement, b"n\n1\n2\n")["rows"] == 2
    assert sql.row(statement, b"n\n1\n2\n")["rows"] == 0
    assert "has changed" in sql.error(statement, b"n\n1\n3\n").message
    assert "needs HTTP" in sql.error(statement).message
    assert sql.tables() == ["t"]


def test_all_formats_at_once_into_an_existing_table(sql, folder):
    for name, content in FILES.items():
        folder.write(name, content)
    sql.text(
        "CREATE TABLE t (DAY Date32, ID UInt8, price Nullable(Decimal(5, 2)),"
        " added UInt8 DEFAULT 7) ENGINE = MergeTree ORDER BY ID"
    )
    job = sql.row(folder.into())
    assert job["files"] == len(FILES)
    assert "lacks them: name" in job["notes"]
    assert sql.tuples("SELECT *, count() FROM t GROUP BY ALL ORDER BY ID") == [
        ("2024-02-29", 1, 1.5, 7, len(FILES)),
        ("1960-01-01", 2, None, 7, len(FILES)),
    ]


@pytest.mark.parametrize("location", ["{url}/*.parquet", "{url}/", "{url}", "s3", "gs"])
def test_s3_and_gcs(sql, minio, name, location):
    minio.put_all({f"{name}/{n}.parquet": FILES["a.parquet"] for n in range(3)})
    minio.put(f"{name}/_SUCCESS", b"x")
    source = f"s3 '{location.format(url=minio.url(name))}' INTO {name}_new.t WITH ("
    if location in ("s3", "gs"):
        kind = location.replace("gs", "gcs")
        source = f"{kind} '{location}://{BUCKET}/{name}/*' INTO {name}_new.t WITH ("
        source += f"endpoint = '{minio.endpoint}', "
    assert sql.row(f"IMPORT FROM {source}{KEYS})")["rows"] == 6
    assert sql.value(f"SELECT sum(id) FROM {name}_new.t") == 9


ODD_NAMES = ["a b", "a{1,2}", "a*", "q?", "50%", "a%20b", "a+b", "#1", "it's", "ü\\x", "a,b"]


def test_any_file_name(sql, folder, minio, name):
    contents = {}
    for number, odd in enumerate(ODD_NAMES):
        out = io.BytesIO()
        pq.write_table(pa.table({"n": [number], f"only{number}": [1]}), out)
        contents[f"{odd}.parquet"] = out.getvalue()
        contents[f"{odd}.csv"] = f"n\n{number}\n".encode()
    for file, content in contents.items():
        folder.write(file, content)
    minio.put_all({f"{name}/{file}": content for file, content in contents.items()})
    sql.text(folder.into("local"))
    sql.text(f"IMPORT FROM s3 '{minio.url(name)}/*' INTO remote WITH ({KEYS})")
    for table in ("local", "remote"):
        expected = [(number, 2) for number in range(len(ODD_NAMES))]
        assert sql.tuples(f"SELECT n, count() FROM {table} GROUP BY n ORDER BY n") == expected
        assert len(sql.types(table)) == len(ODD_NAMES) + 1


ODD_COLUMNS = [
    "a b",
    "a.b",
    "`x`",
    "it's",
    "ü",
    "select",
    "_path",
    "_row_number",
    "$x",
    "1",
    "c1",
    "v",
    "%s",
]


@pytest.mark.parametrize("file", ["a.parquet", "a.csv", "a.jsonl"])
def test_any_column_name(sql, folder, file):
    row = {column: number for number, column in enumerate(ODD_COLUMNS)}
    for copy in (f"1{file}", f"2{file}"):
        if file == "a.parquet":
            folder.parquet(copy, {column: [value] for column, value in row.items()})
        elif file == "a.csv":
            folder.write(copy, f"{','.join(row)}\n{','.join(map(str, row.values()))}\n")
        else:
            folder.write(copy, json.dumps(row))
    sql.text(folder.into())
    assert sql.rows("SELECT * FROM t") == [row, row]


@pytest.mark.needs("the query log")
def test_url(sql, folder, clickhouse):
    folder.write("1.csv", CSV)
    folder.write("2.csv", CSV.replace(b"Ann", b"Bob"))
    folder.write("a.parquet", FILES["a.parquet"])
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder.path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{site.server_port}"
        assert sql.row(f"IMPORT FROM url '{url}/1.csv' INTO t")["rows"] == 2
        assert sql.row(f"IMPORT FROM url '{url}/{{1,2}}.csv' INTO t")["rows"] == 2
        assert sql.row(f"IMPORT FROM url '{url}/a.parquet?token=abcd1234' INTO t")["rows"] == 2
        assert "404" in sql.error(f"IMPORT FROM url '{url}/none.csv' INTO t").message
        site.shutdown()
    assert sql.value("SELECT count() FROM t") == 6
    assert "abcd1234" not in sql.text("SHOW JOBS") + clickhouse.logged_queries()


def test_columns_where_and_table_clauses(sql, folder):
    folder.write(
        "a.csv",
        "id,format,day,secret\n1,csv,2024-01-05,x\n2,tsv,2024-02-05,y\n3,csv,2024-03-05,z\n",
    )
    sql.text(
        folder.into(
            "t COLUMNS (* EXCEPT (secret) REPLACE (id * 10 AS id), 'eu' AS region, _file AS origin)"
            " WHERE format = 'csv' AND id < 10 ENGINE = ReplacingMergeTree(day)"
            " PARTITION BY toYYYYMM(day) ORDER BY region, id TTL day + INTERVAL 50 YEAR"
            " WITH (table_settings = 'index_granularity = 1024')"
        )
    )
    assert sql.tuples("SELECT * FROM t ORDER BY id") == [
        (10, "csv", "2024-01-05", "eu", "a.csv"),
        (30, "csv", "2024-03-05", "eu", "a.csv"),
    ]
    engine = sql.value(
        "SELECT engine_full FROM system.tables WHERE database = database() AND name = 't'"
    )
    for part in (
        "ReplacingMergeTree(day)",
        "BY toYYYYMM(day)",
        "BY (region, id)",
        "TTL day",
        "= 1024",
    ):
        assert part in engine


def test_explain_changes_nothing_and_hides_secrets(sql, minio, name):
    minio.put(f"{name}/a.csv", CSV)
    jobs = sql.text("SHOW JOBS").count("\n")
    script = sql.tuples(f"EXPLAIN IMPORT FROM s3 '{minio.url(name)}/' INTO t WITH ({KEYS})")
    assert [line.split()[0] for (line,) in script] == ["CREATE", "INSERT", "RENAME"]
    assert "'[HIDDEN]'" in script[1][0]
    assert "secret" not in str(script)
    for (line,) in script:
        sql.text(f"SELECT formatQuery({quote(line)})")
    assert sql.tuples("SHOW TABLES") == []
    assert sql.text("SHOW JOBS").count("\n") == jobs


def test_nested_json_reads_by_path(sql, folder):
    rows = [
        {
            "id": 1,
            "user": {"name": "a", "tags": ["x"]},
            "items": [{"n": 2, "at": "2024-01-01T10:00:00Z"}],
        },
        {"id": 2, "user": None, "items": [{"n": 3, "more": [[1.5], []]}, {"n": 4}]},
    ]
    folder.write("a.jsonl", "\n".join(map(json.dumps, rows)))
    assert "NULL struct" in sql.row(folder.into())["notes"]
    assert sql.tuples("SELECT user.name, items.n, items.at, items.more FROM t ORDER BY id") == [
        ("a", [2], ["2024-01-01 10:00:00"], [[]]),
        (None, [3, 4], [None, None], [[[1.5], []], []]),
    ]
    sql.text(
        "CREATE TABLE u (id UInt8, user String DEFAULT '', items Nested(n UInt8))"
        " ENGINE = MergeTree ORDER BY id"
    )
    sql.text(folder.into("u"))
    assert sql.tuples("SELECT * FROM u ORDER BY id") == [
        (1, '{"name": "a", "tags": ["x"]}', [2]),
        (2, "", [3, 4]),
    ]


def test_errors_name_their_cause(sql, folder, minio):
    folder.write("a.csv", CSV)
    for rest, code, words in [
        ("t WITH (fromat = 'CSV')", 36, "Did you mean 'format'"),
        ("t WITH (mode = 'upsert')", 36, "one of 'append'"),
        ("t WITH (layout = 'document')", 36, "does not apply to file"),
        ("t WITH (timezone = 'Mars/Base')", 36, "Mars/Base"),
        ("t WITH (table_settings = 'a = 1) SELECT')", 36, "table_settings takes"),
        ("t LIMIT 5", 62, "max_rows"),
        ("t SETTINGS index_granularity = 8", 115, "table_settings"),
        ("t SETTINGS async_insert = 1", 36, "sets async_insert itself"),
        ("t WHERE nope = 1", 47, "nope"),
        ("t COLUMNS (*, id + 1 AS id)", 352, "REPLACE"),
    ]:
        error = sql.error(folder.into(rest))
        assert (error.code, words in error.message) == (code, True), error.message
    wrong_key = "access_key_id = 'a', secret_access_key = 'wrong-secret'"
    error = sql.error(f"IMPORT FROM s3 '{minio.url('x')}/*' INTO t WITH ({wrong_key})")
    assert "InvalidAccessKeyId" in error.message
    assert sql.tuples("SHOW TABLES") == []
