"""The README's two statements, from clickhouse-client to two clickhouse-server replicas."""

import re

import pytest

from harness.clickhouse import clickhouse_client
from harness.minio import ACCESS_KEY, BUCKET, SECRET_KEY
from harness.packages import ROOT
from harness.sql import quote
from tests.files.conftest import Folder
from tests.mongo.conftest import mongo_client, replica_set, source  # noqa: F401


@pytest.mark.usefixtures("replicated_database")
def test_the_readme_fills_both_replicas(cluster, replicas, gateway, minio, source, db, tmp_path):  # noqa: F811
    files = Folder(tmp_path / "files")
    for day in range(2):
        files.parquet("day", {"id": [2 * day, 2 * day + 1]})
        minio.put(f"{db}/events/{day}.parquet", (files.path / "day").read_bytes())
    source.users.insert_many([{"_id": 1, "name": "a"}, {"_id": 2, "name": "b"}])
    text = re.search(r"```sql\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    for written, real in {
        "s3://shop/": f"s3://{BUCKET}/{db}/",
        "access_key_id = '...'": f"endpoint = '{minio.endpoint}', access_key_id = '{ACCESS_KEY}'",
        "secret_access_key = '...'": f"secret_access_key = '{SECRET_KEY}'",
        "mongo 'mongodb://db.example.com/shop.users'": source("users"),
        " shop.": f" {db}.",
    }.items():
        assert written in text
        text = text.replace(written, real)

    def send(statement):
        return clickhouse_client(gateway.native_port, f"SELECT * FROM chgate({quote(statement)})")

    importing, syncing = text.strip().rstrip(";").split(";")
    assert "\tdone\t" in send(importing)
    send(syncing)
    source.users.delete_one({"_id": 1})
    send(f"WAIT JOB {db}.users")
    send(f"DROP JOB {db}.users")
    cluster.sync(db)
    for sql in replicas:
        assert sql.tuples("SELECT id FROM events ORDER BY id") == [(0,), (1,), (2,), (3,)]
        assert sql.tuples("SELECT _id, name FROM users") == [("2", "b")]
        replicated = "SELECT table FROM system.replicas WHERE database = database()"
        assert {("events",), ("users_versions",)} <= set(sql.tuples(replicated))
