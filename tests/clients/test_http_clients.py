"""Real HTTP clients: each reads, writes, imports, lists jobs and meets an error."""

import json
import subprocess
from pathlib import Path

import clickhouse_connect
import pytest
from clickhouse_connect.driver.exceptions import DatabaseError

from harness import packages
from harness.minio import KEYS
from harness.sql import quote

HERE = Path(__file__).parent


def output(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_curl(gateway, minio, db, folder):
    file = folder.write("a.csv", "n\n1\n2\n")
    minio.put(f"{db}/a.csv", file.read_bytes())
    curl = ["curl", "-sS", gateway.url]
    answer = output(*curl, "-d", f"IMPORT FROM s3 '{minio.url(db)}/*.csv' INTO {db}.t WITH ({KEYS})")
    assert answer.split("\t")[3:7] == [f"{db}.t", "done", "", "2"]
    upload = f"query=IMPORT FROM upload 'a.csv' INTO {db}.t FORMAT Vertical"
    assert "state:           done" in output(*curl, "--data-binary", f"@{file}", "--url-query", upload)
    assert output(*curl, "-d", f"SELECT sum(n) FROM {db}.t") == "6\n"


def test_clickhouse_connect(gateway, db, statement):
    client = clickhouse_connect.get_client(host="127.0.0.1", port=gateway.port, database=db, query_limit=100)
    (job,) = client.query(statement).named_results()
    assert (job["state"], job["rows"], job["lag_seconds"]) == ("done", 2, None)
    assert client.command(statement)[4] == "done"
    assert client.query(f"SELECT * FROM chgate({quote(statement)})").first_item["rows"] == 0
    client.insert("t", [[3]])
    assert client.query("SELECT sum(n) FROM t").first_row == (6,)
    assert sum(job["target"] == f"{db}.t" for job in client.query("SHOW JOBS").named_results()) == 3
    with pytest.raises(DatabaseError, match="expected a name"):
        client.query("IMPORT FROM 'x'")
    client.close()


def test_node_client(gateway, db, statement):
    modules = packages.npm("node-client", "@clickhouse/client@1.25.0")
    result = json.loads(output("node", HERE / "node_client.mjs", modules, gateway.url, db, statement))
    assert result == {"imported": 2, "sum": 6, "jobs": 2, "failure": ["62", "SYNTAX_ERROR"]}
