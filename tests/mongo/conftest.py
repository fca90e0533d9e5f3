import pytest

from harness.mongo import ReplicaSet
from tests.mongo.documents import Source, drop_jobs


@pytest.fixture(scope="session")
def replica_set(tmp_path_factory):
    with ReplicaSet(tmp_path_factory.mktemp("mongo")) as deployment:
        yield deployment


@pytest.fixture(scope="session")
def mongo_client(replica_set):
    with replica_set.connect() as client:
        yield client


@pytest.fixture
def source(replica_set, mongo_client, name):
    """A MongoDB database of the test's own."""
    yield Source(replica_set, mongo_client[name])
    mongo_client.drop_database(name)


@pytest.fixture(params=["change_stream", "oplog"])
def capture(request):
    return f"capture = '{request.param}'"


@pytest.fixture
def sql(sql):
    """Ends the test's jobs, which would otherwise outlive its databases."""
    yield sql
    drop_jobs(sql)
