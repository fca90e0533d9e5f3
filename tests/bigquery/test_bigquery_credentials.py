"""Who chgate is to Google, and where that identity may go."""

import pytest

from harness.bigquery import PROJECT
from harness.bigquery_front import Front
from harness.bigquery_identity import EVERYTHING, USER, Identity
from harness.clickhouse import ClickHouse, password_of
from harness.service import eventually
from harness.sql import quote


def credentials(key):
    return f"credentials = {quote(key)}"


def holders(front):
    return {call.holder for call in front.calls}


@pytest.fixture
def elsewhere(emulator, minio):
    """An endpoint that the operator did not configure."""
    with Front(emulator, minio) as other:
        other.allows_anonymous = True
        yield other


def test_a_refresh_token_logs_in_and_names_its_quota_project(sql, bq, front):
    bq.numbers(1)
    sql.row(bq.into(way=credentials(front.identity.authorized_user(quota_project_id="payer"))))
    assert holders(front) == {"user"}
    assert front.calls[0].headers["x-goog-user-project"] == "payer"


def test_a_key_may_be_pasted_without_escaping(sql, bq, front):
    bq.numbers(1)
    sql.row(bq.into(way=f"credentials = '{front.identity.service_account()}'"))
    assert holders(front) == {"service account"}


def test_refused_credentials_carry_googles_words_and_no_secret(sql, bq, front):
    stranger = Identity(f"{front.url}/token").service_account()
    for key in [stranger, front.identity.authorized_user(refresh_token="revoked")]:
        error = sql.error(bq.into(way=credentials(key)))
        assert (error.code, "invalid_grant: Invalid JWT" in error.message) == (516, True)
        assert "PRIVATE" not in error.message
        assert USER["client_secret"] not in error.message


@pytest.mark.parametrize(
    ("changes", "wanted"),
    [
        ({"type": "external_account"}, "'external_account' are not supported"),
        ({"private_key": "nonsense"}, "not an RSA key"),
        ({"client_email": None}, "lack client_email"),
    ],
)
def test_an_unusable_key_is_refused_at_once(sql, bq, front, changes, wanted):
    key = front.identity.service_account(**changes)
    assert wanted in sql.error(bq.into(way=credentials(key))).message
    assert front.calls == []


def test_sql_reads_no_key_file_and_borrows_no_identity_unasked(sql, bq, front, tmp_path):
    (tmp_path / "key.json").write_text(front.identity.service_account())
    issued = len(front.identity.tokens)
    assert (
        "not the name of a file"
        in sql.error(bq.into(way=credentials(tmp_path / "key.json"))).message
    )
    assert "needs credentials" in sql.error(bq.into(way=bq.staging)).message
    assert (front.calls, len(front.identity.tokens)) == ([], issued)


def test_a_token_is_renewed_during_a_long_job(sql, bq, front):
    bq.numbers(1)
    front.identity.lifetime, front.job_seconds = 2, 1e9
    job = sql.row(bq.into() + " ASYNC")
    eventually(lambda: len({call.headers["Authorization"] for call in front.calls}) >= 3)
    front.job_seconds = 0
    assert sql.row(f"WAIT JOB {job['job_id']}")["rows"] == 1


def test_a_revoked_token_is_replaced(sql, bq, front):
    bq.numbers(1)
    front.before = lambda call: front.identity.tokens.clear() if len(front.calls) == 1 else None
    assert sql.row(bq.into())["rows"] == 1


@pytest.mark.needs("the query log")
def test_a_bearer_token_serves_the_bucket_and_is_never_shown(gateway, sql, clickhouse, bq, front):
    bq.numbers(10)
    front.shards = 2
    way = f"{bq.credentials}, {bq.bucket}"
    shown = sql.text("EXPLAIN " + bq.into(way=way))
    assert "Bearer" in shown
    assert sql.row(bq.into(way=way))["rows"] == 10
    read_only = "https://www.googleapis.com/auth/devstorage.read_only"
    assert {scope for verb, scope in front.bucket_calls if verb != "DELETE"} == {read_only}
    assert (front.bucket_calls.count(("DELETE", EVERYTHING)), bq.leftovers()) == (2, [])

    front.write = lambda key, _: bq.minio.put(key.replace("*", "0"), b"PAR1 damaged") or 1
    shown += sql.error(bq.into("u", way=way)).message + sql.text("SHOW CREATE JOB t")
    shown += gateway.log() + clickhouse.logged_queries()
    shown += "".join(f.read_text("latin-1") for f in gateway.state_dir.iterdir() if f.is_file())
    assert [secret for secret in ["ya29.", "PRIVATE KEY"] if secret in shown] == []


@pytest.mark.parametrize("identity", ["metadata", "key file"])
def test_the_operators_identity_goes_only_to_the_operators_endpoints(
    new_gateway, bq, front, elsewhere, tmp_path, identity
):
    bq.numbers(3)
    (tmp_path / "key.json").write_text(front.identity.service_account())
    uses_metadata = identity == "metadata"
    sql = new_gateway(google_identity=identity if uses_metadata else tmp_path / "key.json").sql
    assert sql.row(bq.into(way=bq.bucket))["rows"] == 3
    assert holders(front) == {"host" if uses_metadata else "service account"}

    assert sql.row(bq.into("u", way=f"endpoint = '{elsewhere.url}/bigquery/v2/'"))["rows"] == 3
    assert holders(elsewhere) == {None}
    error = sql.error(bq.into("v", way=f"{bq.bucket}, storage_endpoint = '{elsewhere.url}'"))
    assert "identity is not sent" in error.message


def test_a_stored_sources_secrets_stay_with_its_endpoints(sql, bq, elsewhere, name):
    sql.text(f"CREATE SOURCE {name} TYPE bigquery {bq.with_()}")
    for option in ["endpoint", "storage_endpoint", "staging", "project"]:
        statement = (
            f"IMPORT FROM {name} '{bq.location}.src' INTO t WITH ({option} = '{elsewhere.url}')"
        )
        assert "cannot be given with a stored source" in sql.error(statement).message
    assert "PRIVATE" not in sql.text("SHOW SOURCES")


def test_the_billed_project_is_the_option_or_else_the_keys(sql, bq, front):
    bq.numbers(1)
    key = credentials(front.identity.service_account(project_id="of-the-key"))
    sql.row(bq.into("t", way=f"{key}, {bq.staging}"))
    sql.row(bq.into("u", f"project = '{PROJECT}'", f"{key}, {bq.staging}"))
    assert [call.path for call in front.calls_to("jobs.insert")] == [
        "projects/of-the-key/jobs",
        f"projects/{PROJECT}/jobs",
    ]


@pytest.mark.needs("users")
def test_clickhouses_grants_are_asked_before_google_is(tmp_path, new_gateway, bq, front, db):
    bq.numbers(2)
    own = [f"GRANT ALL ON {db}.*", "GRANT TABLE ENGINE ON MergeTree"]
    url, s3 = "GRANT READ ON URL", "GRANT READ ON S3, CREATE TEMPORARY TABLE ON *.*"
    users = {"nobody": own, "reader": [url, s3], "pager": [*own, url], "loader": [*own, url, s3]}
    with ClickHouse(tmp_path / "strict", users) as server:
        server.sql.text(f"CREATE DATABASE {db}")
        gateway = new_gateway(server.url)
        sql = {user: gateway.sql.login(user, password_of(user)) for user in users}
        assert (sql["nobody"].error(bq.into()).code, front.calls) == (497, [])
        assert [sql[user].error(bq.into()).code for user in ("reader", "pager")] == [497, 497]
        assert front.jobs == {}
        assert sql["pager"].row(bq.into("t", way="paged"))["rows"] == 2
        assert sql["loader"].row(bq.into("u"))["rows"] == 2
