"""Each server starts when a test first asks for it, and serves the rest of the run."""

import itertools

import pytest

from harness.clickhouse import SERVER, WITHOUT_LISTENER, ClickHouse
from harness.gateway import Gateway
from harness.minio import Minio

_numbers = itertools.count()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A file's tests share a worker, and so its servers, unless they name a wider group."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    if SERVER == WITHOUT_LISTENER:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("needs")])
        items[:] = [item for item in items if not item.get_closest_marker("needs")]


@pytest.fixture(scope="session")
def clickhouse(tmp_path_factory):
    with ClickHouse(tmp_path_factory.mktemp("clickhouse")) as server:
        yield server


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(scope="session")
def gateway(tmp_path_factory, clickhouse):
    native = f"127.0.0.1:{clickhouse.native_port}"
    with Gateway(tmp_path_factory.mktemp("chgate"), clickhouse.url, upstream_native=native) as one:
        yield one


@pytest.fixture
def name():
    """Unique in this run: for a database, a key prefix or a collection."""
    return f"case_{next(_numbers)}"


@pytest.fixture
def db(clickhouse, name):
    clickhouse.sql.text(f"CREATE DATABASE {name}")
    yield name
    clickhouse.sql.text(f"DROP DATABASE IF EXISTS {name} SYNC")


@pytest.fixture
def sql(gateway, db):
    """A client of the shared gateway, in a database of the test's own."""
    return gateway.sql.using(db)


@pytest.fixture
def new_gateway(tmp_path, clickhouse, db):
    """Starts gateways that the test may kill or configure."""
    started = []

    def start(upstream=clickhouse.url, **settings):
        started.append(Gateway(tmp_path / f"chgate{len(started)}", upstream, **settings).start())
        started[-1].sql = started[-1].sql.using(db)
        return started[-1]

    yield start
    for gateway in started:
        gateway.stop()
