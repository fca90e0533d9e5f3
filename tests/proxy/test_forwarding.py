"""The same requests, direct and through chgate."""

import base64
import gzip
import lzma
import re
import time
import zlib

import brotli
import lz4.frame
import pytest
import zstandard

from harness.clickhouse import ClickHouse, password_of
from harness.gateway import Gateway
from harness.wire import connect, exchange, read_response, request

pytestmark = pytest.mark.needs("a listening server")

ENCODERS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "xz": lzma.compress,
    "zstd": zstandard.compress,
    "lz4": lz4.frame.compress,
}
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}
PASSWORD = password_of("ann")
WHO = b"SELECT currentUser()"
FAILS_LATE = (
    "SELECT throwIf(number = 900000), number FROM numbers(1000000) SETTINGS max_threads = 1"
)
VARYING = {"date", "x-clickhouse-query-id", "x-clickhouse-summary", "x-clickhouse-exception-tag"}


def form(*parts):
    field = '--edge\r\nContent-Disposition: form-data; name="{}"{}\r\n\r\n{}\r\n'
    fields = (field.format(name, '; filename="f"' * (name == "ext"), text) for name, text in parts)
    return "".join([*fields, "--edge--\r\n"]).encode()


def basic(password):
    return {"Authorization": "Basic " + base64.b64encode(f"ann:{password}".encode()).decode()}


REQUESTS = {
    "ping": request(None, "GET", "/ping"),
    "root": request(None, "GET"),
    "page": request(None, "GET", "/play"),
    "unknown path": request(b"IMPORT FROM x", path="/nope"),
    "put": request(b"SELECT 1", "PUT"),
    "options": request(None, "OPTIONS"),
    "head": request(None, "HEAD", query="SELECT 1"),
    "get": request(None, "GET", query="SELECT 1"),
    "get may not write": request(None, "GET", query="CREATE DATABASE x"),
    "raw UTF-8 in the URL": request(None, "GET", "/?query=SELECT+'é'"),
    "body": request(b"SELECT 1 FORMAT JSONEachRow"),
    "no length": request(None, query="SELECT 1"),
    "empty": request(b""),
    "URL and body": request(b"1, 2", query="SELECT"),
    "chunked": request([b"SE", b"LECT ", b"1"]),
    "long select": request(b"SELECT length('" + b"x" * 2_000_000 + b"')", max_query_size=3_000_000),
    "long URL": request(query="SELECT length('" + "x" * 100_000 + "')"),
    "mentions us": request(b"SELECT 'chgate(', 1 AS import /* chgate('SHOW JOBS') */"),
    "table named job": request(b"SHOW CREATE job"),
    "syntax error": request(b"SELEC 1"),
    "unknown setting": request(b"SELECT 1", nope=1),
    "settings": request(
        b"SELECT getSetting('insert_deduplicate'), queryID()",
        insert_deduplicate=0,
        query_id="q1",
        replace_running_query=1,
    ),
    "parameters": request(b"SELECT {x:String}", param_x="a\\tb"),
    "format header": request(b"SELECT 1", headers={"X-ClickHouse-Format": "CSVWithNames"}),
    "HTTP/1.0": request(b"SELECT number FROM numbers(50000)", version="1.0"),
    "connection close": request(b"SELECT 1", headers={"Connection": "close"}),
    "upgrade": request(b"SELECT 1", headers={"Connection": "Upgrade", "Upgrade": "h2c"}),
    "expect": request(b"SELECT 1", headers={"Expect": "100-continue"}),
    "key headers": request(WHO, headers={"X-ClickHouse-User": "ann", "X-ClickHouse-Key": PASSWORD}),
    "basic": request(WHO, headers=basic(PASSWORD)),
    "login in URL": request(WHO, user="ann", password=PASSWORD),
    "wrong password": request(WHO, headers=basic("wrong")),
    "two logins": request(WHO, headers={"X-ClickHouse-User": "ann"}, user="ann"),
    "compressed answer": request(b"SELECT number FROM numbers(1000)", compress=1),
    "gzip answer": request(b"SELECT 1", headers={"Accept-Encoding": "gzip"}),
    "bad gzip": request(b"not gzip at all", headers={"Content-Encoding": "gzip"}),
    "unknown encoding": request(b"SELECT 1", headers={"Content-Encoding": "rot13"}),
    "form": request(form(("query", "SELECT {x:UInt8}"), ("param_x", "7")), headers=FORM),
    "external table": request(
        form(("ext", "1\n2\n")),
        headers=FORM,
        query="SELECT sum(n) FROM ext",
        ext_structure="n UInt8",
    ),
    "error in mid-body": request(FAILS_LATE.encode(), output_format_parallel_formatting=0),
} | {
    name: request(encode(b"SELECT 1"), headers={"Content-Encoding": name})
    for name, encode in ENCODERS.items()
}


@pytest.fixture(scope="module")
def clickhouse(tmp_path_factory):
    with ClickHouse(tmp_path_factory.mktemp("clickhouse"), {"ann": ["GRANT SELECT ON *.*"]}) as one:
        yield one


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, clickhouse):
    with Gateway(tmp_path_factory.mktemp("chgate"), clickhouse.url) as one:
        yield one


def comparable(response):
    tag = response.header("X-ClickHouse-Exception-Tag")
    dropped = VARYING | {"connection", "keep-alive"}
    headers = [(name, value) for name, value in response.headers if name.lower() not in dropped]
    body = response.body.replace(tag.encode(), b"TAG") if tag else response.body
    return response.interim, response.status, headers, response.is_whole, body


@pytest.mark.parametrize("case", REQUESTS)
def test_same_answer(clickhouse, gateway, case):
    direct = exchange(clickhouse.port, REQUESTS[case])
    assert comparable(exchange(gateway.port, REQUESTS[case])) == comparable(direct)
    assert direct.is_whole == (case != "error in mid-body")


def test_one_connection_serves_them_all_even_byte_by_byte(gateway):
    with connect(gateway.port) as (client, stream):
        for case in ("body", "chunked", "head", "syntax error", "gzip", "form", "expect", "get"):
            for byte in REQUESTS[case]:
                client.sendall(bytes([byte]))
                time.sleep(0.0002)
            response = read_response(stream, case != "head")
            assert response.status == (400 if case == "syntax error" else 200)
        client.sendall(request(b"SELECT 1") + request(b"SHOW JOBS") + request(b"SELECT 2"))
        assert [read_response(stream).body for _ in range(3)] == [b"1\n", b"", b"2\n"]


def test_sessions(sql, name):
    sql.text("CREATE TEMPORARY TABLE mine (n UInt8)", session_id=name)
    sql.text("INSERT INTO mine VALUES (5)", session_id=name)
    assert sql.text("SELECT * FROM mine", session_id=name) == "5"


def test_inserted_data_is_never_a_statement(sql):
    sql.text("CREATE TABLE t (s String) ENGINE = Memory")
    text = "SELECT * FROM chgate('SHOW JOBS')"
    sql.text("INSERT INTO t FORMAT LineAsString", text.encode())
    sql.text(f"INSERT INTO t FORMAT LineAsString\n{text}")
    assert sql.tuples("SELECT * FROM t") == [(text,), (text,)]


@pytest.mark.parametrize(
    "text", [b"SELECT 1", b"SHOW JOBS", b"INSERT INTO FUNCTION null('n UInt8') VALUES (1)"]
)
def test_expect_is_answered_before_the_body_is_sent(gateway, text):
    head, _, body = request(text, headers={"Expect": "100-continue"}).partition(b"\r\n\r\n")
    with connect(gateway.port) as (client, stream):
        client.sendall(head + b"\r\n\r\n")
        assert stream.readline() + stream.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(body)
        response = read_response(stream)
        assert (response.interim, response.status) == ([], 200)


def test_progress_headers_arrive_while_the_query_runs(gateway, clickhouse):
    endless = (
        b"SELECT count() FROM system.numbers WHERE NOT "
        b"sleepEachRow(0.01) SETTINGS max_block_size = 1"
    )
    with connect(gateway.port) as (client, stream):
        client.sendall(request(endless, send_progress_in_http_headers=1, query_id="endless"))
        lines = iter(stream.readline, b"")
        assert all(any(b"X-ClickHouse-Progress" in line for line in lines) for _ in range(3))
        clickhouse.sql.text("KILL QUERY WHERE query_id = 'endless'")
        assert any(line == b"X-ClickHouse-Exception-Code: 394\r\n" for line in lines)


def frames(clickhouse, text):
    return clickhouse.sql.raw("SELECT {text:String} FORMAT RawBLOB", param_text=text, compress=1)


def test_our_statements_are_found_in_every_carrier(clickhouse, gateway):
    ours = "/* a /* nested */ one */ -- line\n\ufeff show  SOURCES FORMAT CSVWithNames;"
    carriers = [
        request(ours.encode()),
        request([bytes([byte]) for byte in ours.encode()]),
        request(None, "GET", query=ours),
        request(None, "GET", "/query", version="1.0", query=ours),
        request(b"SOURCES FORMAT CSVWithNames", query="SHOW"),
        request(b" " * 500_000 + ours.encode()),
        request(
            b"SELECT * FROM chgate($$SHOW SOURCES$$) LIMIT 0, 200", default_format="CSVWithNames"
        ),
        request(b"SHOW SOURCES LIMIT 5", headers={"X-ClickHouse-Format": "CSVWithNames"}),
        request(form(("query", "URCES FORMAT CSVWithNames")), headers=FORM, query="SHOW SO"),
        request(
            form(
                ("param_x", "a"),
                ("query", "SELECT * FROM chgate('SHOW SOURCES') WHERE name = {x:String}"),
            ),
            headers=FORM,
            default_format="CSVWithNames",
        ),
        request(frames(clickhouse, "SHOW SOURCES FORMAT CSVWithNames"), decompress=1),
        request(
            gzip.compress(frames(clickhouse, "SHOW SOURCES FORMAT CSVWithNames")),
            headers={"Content-Encoding": "GZIP"},
            decompress=1,
        ),
        *(
            request(encode(b"\n" * 9000 + ours.encode()), headers={"Content-Encoding": name})
            for name, encode in ENCODERS.items()
        ),
    ]
    answers = [exchange(gateway.port, raw).body for raw in carriers]
    assert answers == [b'"name","type","owner","options"\n'] * len(carriers)


def test_our_errors_have_the_servers_shape(clickhouse, gateway):
    broken = b"IMPORT FROM s3 'x'\nINTO t WITH (secret_access_key = 'hush-hush' oops)"
    response = exchange(gateway.port, request(broken))
    assert (response.status, response.header("X-ClickHouse-Exception-Code")) == (400, "62")
    assert re.fullmatch(
        r"Code: 62\. DB::Exception: Syntax error at position 65 "
        r"\(line 2, col 46\): expected '\)' or ',', "
        r"found 'oops'\. \(SYNTAX_ERROR\) \(version chgate .*\)\n",
        response.body.decode(),
    )
    framed = exchange(gateway.port, request(broken, compress=1))
    assert (framed.status, framed.header("X-ClickHouse-Exception-Code")) == (400, "62")
    assert framed.body == frames(clickhouse, response.body.decode().replace("\n", "\\n"))
    assert "hush-hush" not in clickhouse.logged_queries()
    assert exchange(gateway.port, request(b"SHOW JOBS", headers=basic("wrong"))).status == 403
    assert exchange(gateway.port, request(b"SHOW JOBS", password="wrong")).status == 401


def test_a_statement_that_is_too_long_is_refused(gateway):
    bomb = gzip.compress(b"IMPORT FROM s3 '" + b"x" * 100_000_000)
    for raw in (
        request(b"IMPORT FROM s3 '" + b"x" * 2_000_000),
        request(bomb, headers={"Content-Encoding": "gzip"}),
    ):
        assert exchange(gateway.port, raw).status == 413
