"""The released program writes a state folder and tables, and today's carries on with them."""

from pathlib import Path

import pytest

from harness.clickhouse import EMBEDDED, ClickHouse
from harness.fault_proxy import FaultProxy
from harness.gateway import Gateway
from harness.released import released_program
from tests.files.conftest import folder  # noqa: F401
from tests.mongo.conftest import mongo_client, replica_set, source  # noqa: F401


def pytest_itemcollected(item):
    if Path(__file__).parent in item.path.parents:
        item.add_marker(pytest.mark.xdist_group("upgrade"))


@pytest.fixture(scope="session")
def clickhouse(tmp_path_factory):
    """The only version that the release runs on."""
    with ClickHouse(tmp_path_factory.mktemp("clickhouse"), version=EMBEDDED) as server:
        yield server


@pytest.fixture
def fault_proxy(clickhouse):
    with FaultProxy(clickhouse.port) as relay:
        yield relay


@pytest.fixture
def released(tmp_path, fault_proxy, db):
    """Starts the released program on a new state folder."""
    started = []

    def start(**settings):
        path = tmp_path / f"released{len(started)}"
        started.append(Gateway(path, fault_proxy.url, released_program(), **settings).start())
        started[-1].sql = started[-1].sql.using(db)
        return started[-1]

    yield start
    for gateway in started:
        gateway.stop()
