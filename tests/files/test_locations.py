"""Awkward keys, oversized globs, tables that look like folders, and secrets in locations."""

import functools
import http.server
import io
import re
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.fault_proxy import FaultProxy
from harness.minio import BUCKET, KEYS
from harness.sql import quote

AWKWARD = [
    "what?",
    "a#b",
    "100%",
    "%41",
    "a+b c",
    "{a,b}'s",
    "a?b#c%41 +",
    "x{1..3}",
    "{a,'",
    "*?%",
]


def from_s3(minio, key):
    location = quote(f"s3://{BUCKET}/{key}")
    return f"IMPORT FROM s3 {location} INTO t WITH ({KEYS}, endpoint = '{minio.endpoint}')"


def parquet(n):
    out = io.BytesIO()
    pq.write_table(pa.table({"n": [n]}), out)
    return out.getvalue()


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_awkward_keys_load_together_and_alone(sql, minio, name, extension):
    content = parquet if extension == "parquet" else lambda n: b"n\n%d\n" % n
    for n, key in enumerate(AWKWARD):
        minio.put(f"{name}/all/{key}.{extension}", content(n))
        minio.put(f"{name}/{n}/{key}.{extension}", content(n))
    sql.text(from_s3(minio, f"{name}/all/"))
    for n, key in enumerate(AWKWARD):
        assert (key, sql.row(from_s3(minio, f"{name}/{n}/"))["rows"]) == (key, 1)
    assert sql.tuples("SELECT n, count() FROM t GROUP BY n ORDER BY n") == [
        (n, 2) for n in range(len(AWKWARD))
    ]


@pytest.mark.parametrize("key", ["what?", "a#b", "100%", "%41", "a?b#c%41 +", "d#%41/?"])
def test_an_awkward_key_is_named(sql, minio, name, key):
    minio.put(f"{name}/{key}.csv", b"n\n1\n")
    assert sql.row(from_s3(minio, f"{name}/{key}.csv"))["rows"] == 1


@pytest.mark.parametrize("braces", ["{1..999999999}", "{999999999..1}", "{a,b,c,d}" * 16])
def test_braces_for_too_many_names_are_refused(sql, minio, folder, braces):
    for statement in (from_s3(minio, f"{braces}.csv"), folder.into("t", f"{braces}.csv")):
        assert "more than 100000 names" in sql.error(statement).message


@pytest.mark.parametrize(
    ("metadata", "data", "patterns", "kind"),
    [
        ("_delta_log/0.json", "a.parquet", ["t/*.parquet", "t/*", "*/*.parquet"], "delta"),
        ("_delta_log/0.json", "d=1/a.parquet", ["t/**/*.parquet", "t/d=1/"], "delta"),
        ("metadata/v1.metadata.json", "data/d=1/a.parquet", ["t/data/", "t/data/*/*"], "iceberg"),
    ],
)
def test_a_table_format_is_refused_by_any_glob(
    sql, minio, folder, name, metadata, data, patterns, kind
):
    for path, content in ((f"t/{metadata}", b"{}"), (f"t/{data}", parquet(1))):
        folder.write(path, content)
        minio.put(f"{name}/{path}", content)
    for pattern in patterns:
        for statement in (folder.into("t", pattern), from_s3(minio, f"{name}/{pattern}")):
            assert f"source {kind}" in sql.error(statement).message, statement
    assert sql.row(from_s3(minio, f"{name}/t/{data}"))["rows"] == 1


class Refusing(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(403, explain=f"No access to {self.path}")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(
    "query", ["token=S3CR3T%2Fa+b%3D%7e", "code=S3CR3Tabcdefghijklmnop", f"sig={'S3CR3T' * 500}"]
)
def test_a_token_is_hidden_when_the_fetch_fails(new_gateway, query):
    gateway = new_gateway()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as site:
        threading.Thread(target=site.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{site.server_port}/a.csv?{query}"
        message = gateway.sql.error(f"IMPORT FROM url '{url}' INTO t").message
        site.shutdown()
    assert "a.csv" in message
    assert "S3CR3T" not in message + gateway.log() + gateway.sql.text("SHOW JOBS")


def test_urls_that_differ_in_a_hidden_value_are_different_jobs(sql, folder):
    folder.write("a.csv", "n\n1\n")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder.path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{site.server_port}/a.csv?report="
        rest = "INTO t WITH (mode = 'append') ASYNC"
        jobs = [sql.row(f"IMPORT FROM url '{url}{x * 20}' {rest}")["job_id"] for x in "ab"]
        assert [sql.row(f"WAIT JOB {job}")["rows"] for job in jobs] == [1, 1]
        site.shutdown()
    assert sql.value("SELECT count() FROM t") == 2


@pytest.mark.parametrize("suffix", ["gz", "zst"])
def test_parquet_that_is_named_for_its_codec(sql, folder, minio, name, suffix):
    for n in (1, 2):
        folder.parquet(f"{n}.parquet.{suffix}", {"n": [n]}, compression="gzip")
        minio.put(
            f"{name}/{n}.parquet.{suffix}", (folder.path / f"{n}.parquet.{suffix}").read_bytes()
        )
    sql.text(folder.into("a"))
    sql.text(f"IMPORT FROM s3 '{minio.url(name)}/' INTO b WITH ({KEYS})")
    sql.text(f"INSERT INTO FUNCTION file('{folder.path}/wrapped.parquet.{suffix}') SELECT 3 AS n")
    sql.text(folder.into("c", "wrapped*"))
    assert [sql.value(f"SELECT sum(n) FROM {table}") for table in "abc"] == [3, 3, 3]


@pytest.mark.parametrize(("extension", "files"), [("parquet", 400), ("csv", 3), ("a,b.csv", 3)])
def test_a_file_that_is_away_while_it_is_read_is_not_taken_as_loaded(
    clickhouse, minio, name, new_gateway, extension, files
):
    contents = {
        f"{name}/{n}.{extension}": parquet(n) if extension == "parquet" else f"n\n{n}\n".encode()
        for n in range(files)
    }
    minio.put_all(contents)
    away, statement = f"{name}/1.{extension}", from_s3(minio, f"{name}/*.{extension}")
    with FaultProxy(clickhouse.port) as relay:
        sql = new_gateway(relay.url).sql
        relay.before = lambda query: "_stage0` (" in query and "s3(" in query and minio.delete(away)
        assert re.search(f"1.{extension}|was removed", sql.error(statement).message)
        relay.before = lambda _: False
        minio.put(away, contents[away])
        sql.text(statement)
        assert sql.value("SELECT count() FROM t") == files
