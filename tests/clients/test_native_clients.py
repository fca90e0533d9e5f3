"""clickhouse-client, clickhouse-driver and the server's own remote(), over the native protocol."""

import os
import pty
import signal
import socket
import subprocess

import pytest
from clickhouse_driver import Client, errors

from harness import packages
from harness.clickhouse import ClickHouse, password_of
from harness.gateway import OPTIMIZED, Gateway
from harness.service import eventually, free_port
from harness.sql import quote
from tests.clients.conftest import output

pytestmark = pytest.mark.needs("a listening server")


def call(statement):
    return f"SELECT * FROM chgate({quote(statement)})"


@pytest.fixture
def connect(gateway, db):
    clients = []

    def connect(port=gateway.native_port, **options):
        # After a slow Pong, the driver would connect anew and lose its temporary tables.
        patient = {"connect_timeout": 120, "sync_request_timeout": 120}
        clients.append(Client("127.0.0.1", port=port, **{"database": db, **patient, **options}))
        return clients[-1]

    yield connect
    for client in clients:
        client.disconnect()


@pytest.fixture
def command(gateway, db):
    return [
        "clickhouse-client",
        "--host",
        "127.0.0.1",
        "--port",
        str(gateway.native_port),
        "--database",
        db,
    ]


@pytest.mark.parametrize("compression", [False, "lz4", "zstd"])
def test_driver(connect, db, statement, compression):
    client = connect(compression=compression, settings={"send_logs_level": "trace"})
    assert client.execute(statement)[0][4:7] == ("done", "", 2)
    assert client.last_query.progress.written_rows == 2
    client.execute("CREATE TEMPORARY TABLE mine (s String, a Array(Nullable(Int8)))")
    client.execute("SET max_threads = 3")
    client.execute("INSERT INTO mine VALUES", [("x" * 100, [1, None])] * 200_000)
    client.execute("INSERT INTO t VALUES", [(3,)])
    assert client.execute(call(statement))[0][6] == 0

    external = [{"name": "e", "structure": [("n", "Int64")], "data": [(1,), (3,)]}]
    assert client.execute("SELECT sum(n) FROM t WHERE n IN e", external_tables=external) == [(4,)]
    jobs = f"SELECT count() FROM chgate('SHOW JOBS') WHERE target = '{db}.t' AND rows + 1 IN e"
    assert client.execute(jobs, external_tables=external) == [(2,)]
    assert client.execute(
        "SELECT length('" + "x" * 3_000_000 + "')", settings={"max_query_size": 10**7}
    ) == [(3_000_000,)]
    assert next(client.execute_iter("SELECT number FROM numbers(10)")) == (0,)
    client.cancel()
    assert client.execute("SHOW SOURCES", with_column_types=True)[1][0] == ("name", "String")
    assert client.execute("SELECT count(), getSetting('max_threads') FROM mine") == [(200_000, 3)]
    with pytest.raises(errors.ServerException, match="expected a name") as caught:
        client.execute("IMPORT FROM")
    assert caught.value.code == 62


def test_parameters_reach_the_answer(connect, db, statement):
    client = connect(settings={"server_side_params": True})
    client.execute(statement)
    query = "SELECT rows FROM chgate('SHOW JOBS') WHERE target = {target:String}"
    assert client.execute(query, {"target": f"{db}.t"}) == [(2,)]


def test_the_connection_survives_errors(connect, statement):
    """The driver hangs up after any error, so this keeps it from doing so."""
    client = connect()
    client.execute("CREATE TEMPORARY TABLE mine (n UInt8, CONSTRAINT small CHECK n < 5)")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "disconnect", lambda: None)
        for failing in (["SELECT nope"], ["SHOW JOB nope"], ["INSERT INTO mine VALUES", [(9,)]]):
            with pytest.raises(errors.ServerException):
                client.execute(*failing)
            client.connection.is_query_executing = False
            assert client.execute("SELECT count() FROM mine, chgate('SHOW SOURCES') AS s") == [(0,)]
    assert client.execute(statement)[0][6] == 2


def test_a_query_hidden_in_inserted_data_is_stored(connect, sql, statement):
    client = connect()
    text = statement.encode()
    packet = (
        b"\x01\x00\x00\x00\x00\x02\x00"
        + bytes([len(text) % 128 + 128, len(text) // 128])
        + text
        + b"\x00"
    )
    sent = [(packet,)] * 50_000
    client.execute("CREATE TABLE raw (s String) ENGINE = Memory")
    client.execute(
        "INSERT INTO raw VALUES", sent, settings={"strings_as_bytes": True, "insert_block_size": 7}
    )
    assert sql.tables() == ["raw"]
    assert sql.value("SELECT count() FROM raw") == len(sent)


def test_use_role_and_readonly_are_honoured(tmp_path, statement):
    roles = "<roles><loader><grants><query>GRANT ALL ON *.*</query></grants></loader>"
    roles += "<idle/></roles>"
    server = ClickHouse(
        tmp_path / "clickhouse", {"ann": ["GRANT loader, idle", "GRANT SHOW DATABASES ON *.*"]}
    )
    users = server.folder / "users.xml"
    users.write_text(users.read_text().replace("</users>", "</users>" + roles))
    with (
        server,
        Gateway(
            tmp_path / "chgate", server.url, upstream_native=f"127.0.0.1:{server.native_port}"
        ) as gateway,
    ):
        server.sql.text("CREATE DATABASE elsewhere")

        def after(*statements, **settings):
            with Client(
                "127.0.0.1", port=gateway.native_port, user="ann", password=password_of("ann")
            ) as client:
                for text in statements:
                    client.execute(text)
                try:
                    return client.execute(statement, settings=settings)[0][3]
                except errors.ServerException as error:
                    return error.code

        assert (after("SET ROLE idle"), after("SET ROLE NONE")) == (497, 395)
        assert after("SET readonly = 1") == after(readonly=2) == 164
        assert after("USE elsewhere") == "elsewhere.t"


def test_clickhouse_client(command, clickhouse, db, statement):
    def run(text, *flags, **options):
        return output(*command, *flags, "--multiquery", "--query", text, **options)

    assert "state:           done" in run(call(statement) + " FORMAT Vertical")
    run("INSERT INTO t FORMAT CSV", input="3\n" * 500_000)
    flags = [
        "--max_threads=2",
        "--totals_mode=before_having",
        "--format_csv_delimiter=;",
        "--compression=0",
    ]
    script = (
        "SET max_block_size = 9; SELECT sum(n) FROM t; SELECT count() "
        f"FROM chgate('SHOW JOBS') WHERE target = '{db}.t'"
    )
    if clickhouse.is_at_least("26.12"):  # The server takes no settings from so old a client.
        done = subprocess.run(
            [*command, *flags, "--query", "SELECT 1"], capture_output=True, text=True
        )
        assert "sent settings in the binary format" in done.stderr
        flags, script = ["--compression=0"], script.removeprefix("SET max_block_size = 9; ")
    assert run(script, *flags) == "1500003\n1\n"
    done = subprocess.run(
        [*command, "--query", call("IMPORT FROM")], capture_output=True, text=True
    )
    assert (done.returncode, "Code: 62. DB::Exception: Received from" in done.stderr) == (62, True)


def test_clickhouse_client_shows_progress_and_cancels(command, sql, slow_statement):
    terminal, inside = pty.openpty()
    with subprocess.Popen(
        [*command, "--progress", "--query", call(slow_statement)],
        stdin=inside,
        stdout=inside,
        stderr=inside,
    ) as client:
        shown = b""
        while b"Progress: " not in shown or b"%" not in shown:
            shown += os.read(terminal, 4096)
        client.send_signal(signal.SIGINT)
        assert client.wait(60) == 0
    os.close(terminal)
    os.close(inside)
    assert sql.row("SHOW JOB slow")["state"] == "cancelled"


def test_the_servers_own_client(clickhouse, gateway, sql, db, statement):
    columns = "j JSON, d Dynamic, v Variant(UInt8, String), a AggregateFunction(uniq, UInt64)"
    sql.text(f"CREATE TABLE rare ({columns}) ENGINE = MergeTree ORDER BY tuple()")
    address = f"'127.0.0.1:{gateway.native_port}'"
    remote = f"remote({address}, {db}.rare)"
    direct = clickhouse.sql.using(db)
    direct.text(
        f"INSERT INTO FUNCTION {remote} SELECT '{{\"a\":1}}', number, 'x', "
        "uniqState(number) FROM numbers(100000) GROUP BY number"
    )
    sums = "SELECT count(), any(j), sum(d::UInt64), any(v), uniqMerge(a) FROM (SELECT * FROM %s)"
    assert direct.tuples(sums % remote) == direct.tuples(sums % "rare")
    assert (
        direct.value(
            f"SELECT count() FROM {remote} WHERE d::UInt64 "
            "GLOBAL IN (SELECT number FROM numbers(5))"
        )
        == 5
    )
    sql.text(statement)
    jobs = f"remote({address}, view(SELECT rows FROM chgate('SHOW JOBS') WHERE target = '{db}.t'))"
    assert direct.value(f"SELECT * FROM {jobs}") == 2
    assert (
        "expected a name"
        in direct.error(f"SELECT * FROM remote({address}, view({call('IMPORT FROM')}))").message
    )


def test_a_wrong_password_leaves_the_embedded_server_up(tmp_path, connect):
    with Gateway(tmp_path, None, OPTIMIZED, embedded_library=packages.chdb_library()) as gateway:
        staying = connect(gateway.native_port, database="default")
        staying.execute("CREATE TEMPORARY TABLE mine (n UInt8)")
        for login, code in [
            ({"password": "wrong"}, 516),
            ({"user": "nobody"}, 516),
            ({"database": "none"}, 81),
        ]:
            with pytest.raises(errors.ServerException) as caught:
                connect(gateway.native_port, **{"database": "default", **login}).execute("SELECT 1")
            assert caught.value.code == code
        assert staying.execute("SELECT count() FROM mine") == [(0,)]


def test_a_client_that_vanishes_leaves_the_embedded_server_up(tmp_path, connect):
    with Gateway(tmp_path, None, OPTIMIZED, embedded_library=packages.chdb_library()) as gateway:
        staying = connect(gateway.native_port, database="default")
        staying.execute("CREATE TEMPORARY TABLE mine (n UInt8)")
        for rows in [1, 20_000, 300_000, 500_000, 700_000, 1_000_000, 10**12]:
            leaving = connect(gateway.native_port, database="default")
            leaving.execute_iter(f"SELECT number FROM numbers({rows})")
            staying.execute("SELECT sleep(0.15)")
            leaving.connection.socket.close()
        running = "SELECT count() FROM system.processes WHERE query LIKE 'SELECT number%'"
        eventually(lambda: staying.execute(running) == [(0,)])
        assert staying.execute("SELECT count() FROM mine") == [(0,)]


def test_sigterm_lets_native_queries_finish(new_gateway, clickhouse, connect, sql):
    gateway = new_gateway(upstream_native=f"127.0.0.1:{clickhouse.native_port}")
    sql.text("CREATE TABLE t (n UInt8) ENGINE = Memory")
    reader, writer = connect(gateway.native_port), connect(gateway.native_port)
    rows = reader.execute_iter("SELECT sleep(1)")

    def hesitating():
        yield from [(1,), (2,)]
        os.kill(gateway.pid, signal.SIGTERM)
        assert list(rows) == [(0,)]
        yield (3,)

    writer.execute("INSERT INTO t VALUES", hesitating(), settings={"insert_block_size": 1})
    assert (gateway.process.wait(), sql.value("SELECT sum(n) FROM t")) == (0, 6)


def test_other_protocols_and_a_dead_upstream_get_an_error(gateway, new_gateway, connect):
    with socket.create_connection(("127.0.0.1", gateway.native_port)) as client:
        client.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert b"native protocol" in client.recv(4096)
    with pytest.raises(errors.ServerException, match="cannot reach ClickHouse"):
        connect(new_gateway(upstream_native=f"127.0.0.1:{free_port()}").native_port).execute(
            "SELECT 1"
        )
