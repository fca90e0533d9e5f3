"""TLS, several upstreams, limits, signals and clients on other hosts."""

import contextlib
import os
import signal
import ssl
import subprocess
import sys
import urllib.request

import pytest
from clickhouse_driver import Client, errors

from harness.clickhouse import ClickHouse, is_at_least, password_of
from harness.gateway import Gateway
from harness.packages import ROOT
from harness.service import eventually
from harness.wire import connect, exchange, read_response, request

pytestmark = pytest.mark.needs("a listening server")


def certificate(path, name="localhost"):
    """Self-signed, with its key in the same file."""
    flags = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}"
    made = subprocess.run(
        ["openssl", *flags.split(), "-addext", f"subjectAltName=DNS:{name}", "-keyout", "-"],
        capture_output=True,
        check=True,
    )
    path.write_bytes(made.stdout)
    return path


def https(gateway, trusted, sql):
    context = ssl.create_default_context(cafile=trusted)
    with urllib.request.urlopen(
        f"https://localhost:{gateway.port}/", sql.encode(), context=context
    ) as response:
        return response.read()


@pytest.fixture
def pem(tmp_path):
    return certificate(tmp_path / "cert.pem")


@pytest.fixture
def secure(new_gateway, clickhouse, pem):
    """A gateway with TLS listeners. It also stands in for a server with TLS."""
    return new_gateway(tls_certificate=pem, upstream_native=f"127.0.0.1:{clickhouse.native_port}")


def test_tls_listeners(secure, pem):
    assert len(https(secure, pem, "SELECT repeat('x', 999) FROM numbers(50000)")) == 50_000_000
    assert https(secure, pem, "SHOW JOBS FORMAT CSVWithNames").startswith(b'"job_id"')
    with Client("localhost", port=secure.native_port, secure=True, ca_certs=str(pem)) as client:
        client.execute("CREATE TEMPORARY TABLE t (s String)")
        client.execute("INSERT INTO t VALUES", [("x" * 1000,)] * 30_000)
        assert client.execute(
            "SELECT count() FROM t WHERE s NOT IN (SELECT name FROM chgate('SHOW SOURCES'))"
        ) == [(30_000,)]
    with pytest.raises((OSError, IndexError, ValueError)):
        exchange(secure.port, request(b"SELECT 1"))


def test_tls_upstream_is_verified(secure, new_gateway, pem, tmp_path):
    def in_front(host="localhost", **settings):
        return new_gateway(
            f"https://{host}:{secure.port}",
            upstream_native=f"tls://{host}:{secure.native_port}",
            **settings,
        )

    (tmp_path / "a.csv").write_text("n\n1\n")
    trusting = in_front(upstream_ca=pem)
    assert trusting.sql.row(f"IMPORT FROM file '{tmp_path}/a.csv' INTO t")["rows"] == 1
    trusting.sql.text("INSERT INTO t FORMAT CSV", b"2\n" * 10_000_000)
    with Client("127.0.0.1", port=trusting.native_port, database=trusting.sql.database) as client:
        assert client.execute("SELECT count() FROM t") == [(10_000_001,)]
    assert in_front(upstream_verify="false").sql.text("SHOW JOBS") == ""

    for doubting, why in (
        (in_front(), "self-signed"),
        (in_front("127.0.0.1", upstream_ca=pem), "mismatch"),
    ):
        assert why in doubting.sql.error("SELECT 1").message
        assert "certificate" in doubting.sql.error("SHOW JOBS").message
        with pytest.raises(errors.ServerException, match=why):
            Client("127.0.0.1", port=doubting.native_port).execute("SELECT 1")


def hang_up(gateway, expected):
    before = gateway.log().count(expected)
    os.kill(gateway.pid, signal.SIGHUP)
    eventually(lambda: gateway.log().count(expected) > before)


def test_sighup_reloads_the_certificate(secure, pem):
    hang_up(secure, "event=reloaded")
    old = pem.with_name("old.pem")
    pem.rename(old)
    hang_up(secure, "Cannot use")
    assert https(secure, old, "SELECT 1") == b"1\n"
    certificate(pem)
    hang_up(secure, "event=reloaded")
    assert https(secure, pem, "SELECT 1") == b"1\n"


def test_failover_and_what_stays_with_its_server(tmp_path):
    with ClickHouse(tmp_path / "first") as first, ClickHouse(tmp_path / "second") as second:
        config = tmp_path / "chgate.ini"

        def configure(*servers):
            http = ", ".join(server.url for server in servers)
            native = ", ".join(f"127.0.0.1:{server.native_port}" for server in servers)
            config.write_text(
                f"upstream_http = {http}\nupstream_native = {native}\nhealth_seconds = 1\n"
            )

        configure(first, second)
        gateway = Gateway(tmp_path / "chgate", None, config=config)
        gateway.command = [word for word in gateway.command if word != "--upstream-http="]
        with gateway:
            sql, which = gateway.sql, "SELECT getServerPort('http_port')"
            (tmp_path / "a.csv").write_text("n\n1\n")
            sql.text(f"SYNC TABLE t FROM file '{tmp_path}/*.csv'")
            sql.text("WAIT JOB t")
            assert sql.value(which, session_id="old", session_timeout=3600) == first.port

            first.kill()
            assert sql.value(which) == sql.value(which, session_id="new") == second.port
            assert Client("127.0.0.1", port=gateway.native_port).execute(which) == [(second.port,)]
            assert sql.error(which, session_id="old").code == 210
            assert exchange(gateway.port, request(None, "GET", "/chgate/health")).status == 200

            (tmp_path / "b.csv").write_text("n\n2\n")
            first.start()
            assert sql.row("WAIT JOB t")["rows"] == first.sql.value("SELECT count() FROM t") == 2
            assert second.sql.tuples("SHOW TABLES") == []
            assert (sql.value(which), sql.value(which, session_id="old")) == (
                second.port,
                first.port,
            )

            configure(first)
            hang_up(gateway, "event=reloaded")
            assert sql.value(which) == first.port
            first.kill()
            eventually(
                lambda: exchange(gateway.port, request(None, "GET", "/chgate/health")).status == 503
            )


def test_connections_past_the_limit_are_told_why(new_gateway, clickhouse):
    gateway = new_gateway(max_connections=2, upstream_native=f"127.0.0.1:{clickhouse.native_port}")
    with contextlib.ExitStack() as held:

        def is_admitted():
            """A connection that has just been closed may still count."""
            with contextlib.ExitStack() as attempt:
                client, stream = attempt.enter_context(connect(gateway.port))
                client.sendall(request(b"SELECT 1"))
                return read_response(stream).status == 200 and held.push(attempt.pop_all())

        eventually(is_admitted)
        eventually(is_admitted)
        refused = exchange(gateway.port, request(b"SELECT 1"))
        assert (refused.status, b"max_connections = 2" in refused.body) == (503, True)
        with pytest.raises(errors.ServerException, match="max_connections"):
            Client("127.0.0.1", port=gateway.native_port).execute("SELECT 1")
    eventually(lambda: exchange(gateway.port, request(b"SELECT 1")).status == 200)


def test_slow_clients_are_sent_away(new_gateway, clickhouse):
    gateway = new_gateway(header_seconds=1, upstream_native=f"127.0.0.1:{clickhouse.native_port}")
    with connect(gateway.port) as (slow, stream), connect(gateway.native_port) as (_, silence):
        slow.sendall(b"POST / HTTP/1.1\r\nHost:")
        assert read_response(stream).status == 408
        assert silence.read() == b""


# Runs in a network namespace of its own, where ADDRESS is a second address of the same machine.
ADDRESS = "192.0.2.1"
FROM_ANOTHER_HOST = f"""
import socket, subprocess, sys
from pathlib import Path
from clickhouse_driver import Client, errors
from harness.clickhouse import ClickHouse
from harness.gateway import Gateway
from harness.wire import read_response, request

for change in ("link set lo up", "address add {ADDRESS}/32 dev lo"):
    subprocess.run(["ip", *change.split()], check=True)
with ClickHouse(Path(sys.argv[1]), dict(ann=[])) as server:
    for allowed in ("false", "true"):
        gateway = Gateway(Path(sys.argv[1], allowed), server.url, allow_remote_passwordless=allowed,
                          upstream_native=f"127.0.0.1:{{server.native_port}}")
        gateway.command += [f"--listen-http=0.0.0.0:{{gateway.port}}",
                            f"--listen-native=0.0.0.0:{{gateway.native_port}}"]
        with gateway:
            for raw in eval(sys.argv[2]):
                with socket.create_connection(("{ADDRESS}", gateway.port)) as client:
                    client.sendall(raw)
                    print(read_response(client.makefile("rb")).status, end=" ")
            for login in (dict(), dict(user="ann", password="{password_of("ann")}")):
                try:
                    client = Client("{ADDRESS}", port=gateway.native_port, **login)
                    print(client.execute("SELECT 1")[0][0], end=" ")
                except errors.ServerException as error:
                    print(error.code, end=" ")
            print()
"""


def test_another_host_cannot_ride_the_trust_in_localhost(tmp_path):
    with_password = {"Authorization": "Basic YW5uOng="}
    requests = [
        request(b"SELECT 1"),
        request(b"SHOW JOBS", headers={"X-Forwarded-For": "127.0.0.1"}),
        request(b"SELECT 1", headers=with_password, user="default"),
        request(b"SELECT 1", path="/?Password=&password=x"),
        request(None, "GET", "/chgate/metrics", user="default"),
        request(None, "GET", "/chgate/metrics"),
        request(None, "GET", "/ping"),
        request(b"SELECT 1", user="ann", password=password_of("ann")),
    ]
    command = [
        "unshare",
        "--net",
        *["--map-root-user"] * (os.geteuid() != 0),
        sys.executable,
        "-c",
        FROM_ANOTHER_HOST,
    ]
    done = subprocess.run(
        [*command, tmp_path, repr(requests)], capture_output=True, text=True, cwd=ROOT
    )
    two_logins = 200 if is_at_least("26.3") else 403  # The server's own answer.
    assert done.stdout.split("\n") == [
        "403 403 403 403 403 200 200 200 516 1 ",
        f"200 200 {two_logins} 404 200 200 200 200 1 1 ",
        "",
    ], done.stderr
