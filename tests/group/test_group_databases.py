"""Syncs of whole databases that outlive their gateway."""

import pytest

from harness.group import Group
from harness.service import eventually
from tests.bigquery.conftest import bq, emulator, front, lasting_front  # noqa: F401
from tests.group.conftest import LEASE_SECONDS
from tests.mongo.conftest import mongo_client, replica_set  # noqa: F401
from tests.postgres.conftest import pg, pg18, server  # noqa: F401

pytestmark = [pytest.mark.xdist_group("group"), pytest.mark.needs("Keeper")]


def survives_a_kill_and_a_handover(group, statement, add):
    """add(table, id) gives the source a row, in a new table if need be."""
    add("a", 1)
    job = group.sql.row(statement)["job_id"]
    for number, table, fault in [(2, "b", "kill"), (3, "c", "stop")]:
        group.sql.text(f"WAIT JOB {job}")
        (runner,) = eventually(lambda: group.runners(job), what="a runner")
        getattr(runner, fault)()
        add("a", number)
        add(table, number)
    group.sql.text(f"WAIT JOB {job}")
    stored = [group.sql.tuples(f"SELECT id FROM {table} ORDER BY id") for table in "abc"]
    assert stored == [[(1,), (2,), (3,)], [(2,)], [(3,)]]
    assert len(group.sql.rows(f"SHOW JOB {job} TABLES")) == 3
    group.sql.text(f"DROP JOB {job}")


def test_mongo(new_group, replica_set, mongo_client, db):  # noqa: F811
    survives_a_kill_and_a_handover(
        new_group(3, lease_seconds=LEASE_SECONDS),
        f"SYNC DATABASE {db} FROM mongo '{replica_set.uri(db)}'",
        lambda table, number: mongo_client[db][table].insert_one({"id": number}),
    )


def test_postgres(new_group, pg, db):  # noqa: F811
    survives_a_kill_and_a_handover(
        new_group(3, lease_seconds=LEASE_SECONDS),
        f"SYNC DATABASE {db} FROM {pg()}",
        lambda table, number: pg.run(
            f"CREATE TABLE IF NOT EXISTS {table} (id int PRIMARY KEY); "
            f"INSERT INTO {table} VALUES ({number})"
        ),
    )


@pytest.mark.slow
def test_bigquery_whose_tables_have_a_job_each(tmp_path, clickhouse, bq, front, db):  # noqa: F811
    settings = front.gateway_settings() | {"lease_seconds": LEASE_SECONDS}
    group = Group(tmp_path, db, [clickhouse.url] * 3, **settings)
    for gateway in group.gateways:
        gateway.environment = {**gateway.environment, "GCE_METADATA_HOST": front.host}
    group.use(db)
    with group:
        survives_a_kill_and_a_handover(
            group,
            f"SYNC DATABASE {db} FROM bigquery '{bq.location}' {bq.with_(way='paged')}",
            lambda table, number: bq.run(
                f"CREATE TABLE IF NOT EXISTS @{table} (id INT64)",
                f"INSERT @{table} VALUES ({number})",
            ),
        )
