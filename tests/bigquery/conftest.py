from pathlib import Path

import pytest

from harness.bigquery import PROJECT, Emulator
from harness.bigquery_front import Front
from harness.gateway import Gateway
from harness.minio import BUCKET, KEYS
from harness.service import eventually
from harness.sql import quote


def pytest_itemcollected(item):
    if Path(__file__).parent in item.path.parents:
        item.add_marker(pytest.mark.xdist_group("bigquery"))


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    with Emulator(tmp_path_factory.mktemp("bigquery")) as server:
        yield server


@pytest.fixture(scope="session")
def lasting_front(emulator, minio):
    with Front(emulator, minio) as server:
        yield server


@pytest.fixture
def front(lasting_front):
    lasting_front.reset()
    yield lasting_front
    assert lasting_front.violations == []


def local_gateway(folder, upstream, front, **settings):
    """Every default that would lead to Google leads to the front."""
    gateway = Gateway(folder, upstream, **front.gateway_settings(), **settings)
    gateway.environment = {**gateway.environment, "GCE_METADATA_HOST": front.host}
    return gateway


@pytest.fixture(scope="session")
def bigquery_gateway(tmp_path_factory, clickhouse, lasting_front):
    with local_gateway(tmp_path_factory.mktemp("chgate"), clickhouse.url, lasting_front) as one:
        yield one


@pytest.fixture
def gateway(bigquery_gateway):
    return bigquery_gateway


@pytest.fixture
def sql(sql):
    """No job may reach the front during the next test."""
    yield sql
    for job in sql.rows("SHOW JOBS"):
        if job["state"] in ("queued", "running"):
            sql.text(f"CANCEL JOB {job['job_id']}")
    eventually(lambda: all(job["phase"] != "cleaning up" for job in sql.rows("SHOW JOBS")))


@pytest.fixture
def new_gateway(tmp_path, clickhouse, db, front):
    started = []

    def start(upstream=clickhouse.url, **settings):
        folder = tmp_path / f"chgate{len(started)}"
        started.append(local_gateway(folder, upstream, front, **settings).start())
        started[-1].sql = started[-1].sql.using(db)
        return started[-1]

    yield start
    for gateway in started:
        gateway.stop()


class Dataset:
    """A dataset of the test's own, and statements that read it."""

    def __init__(self, name, emulator, front, minio):
        self.name, self.emulator, self.minio = name, emulator, minio
        self.location = f"{PROJECT}.{name}"
        self.credentials = f"credentials = {quote(front.identity.service_account())}"
        self.bucket = f"staging = 'gs://{BUCKET}/{name}'"
        self.keys = f"{KEYS}, storage_endpoint = '{minio.endpoint}'"
        self.staging = f"{self.bucket}, {self.keys}"
        self.ways = {"staged": f"{self.credentials}, {self.staging}", "paged": self.credentials}
        emulator.call("datasets", {"datasetReference": {"datasetId": name}})

    def run(self, *statements):
        """@ stands for the dataset."""
        for sql in statements:
            self.emulator.run(sql.replace("@", f"{self.name}."))

    def numbers(self, count, table="src"):
        self.run(f"CREATE TABLE @{table} AS SELECT id FROM UNNEST(GENERATE_ARRAY(1, {count})) id")

    def with_(self, options="", way="staged"):
        return f"WITH ({', '.join(filter(None, [self.ways.get(way, way), options]))})"

    def into(self, rest="t", options="", way="staged", table="src"):
        source = quote(f"{self.location}.{table}")
        return f"IMPORT FROM bigquery {source} INTO {rest} {self.with_(options, way)}"

    def sync(self, options, shape="", way="staged"):
        return (
            f"SYNC TABLE t FROM bigquery '{self.location}.src' {shape} {self.with_(options, way)}"
        )

    def leftovers(self):
        return self.minio.keys(f"{self.name}/")


@pytest.fixture
def bq(name, emulator, front, minio):
    return Dataset(name, emulator, front, minio)


@pytest.fixture(params=["staged", "paged"])
def way(request):
    return request.param
