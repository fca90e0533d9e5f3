"""The SQL examples of the general pages run, in order, and every link leads somewhere."""

import io
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.minio import KEYS
from harness.packages import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(scope="module")
def shop(minio):
    events = io.BytesIO()
    at = pa.array([0, 1], pa.timestamp("ms", "UTC"))
    pq.write_table(pa.table({"at": at, "kind": ["buy", "view"], "amount": [1.5, 2.5]}), events)
    minio.client.create_bucket(Bucket="shop")
    for key, content in [
        ("events/a.parquet", events.getvalue()),
        ("orders.csv", b"id,day,total\n1,2020-01-01,x\n"),
    ]:
        minio.client.put_object(Bucket="shop", Key=key, Body=content)
    return f"{KEYS}, endpoint = '{minio.endpoint}'"


@pytest.mark.parametrize("page", ["README.md", "docs/statements.md", "docs/files.md"])
def test_examples_run(new_gateway, shop, page):
    sql = new_gateway().sql
    examples = "".join(re.findall(r"```sql\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    examples = examples.replace("access_key_id = '...', secret_access_key = '...'", shop)
    statements = [text for text in examples.split(";") if text.strip() and "FROM mongo" not in text]
    assert statements
    assert all(sql.rows(statement) for statement in statements)
    sql.text("DROP DATABASE shop SYNC")


def test_links():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            text = (page.parent / target if target else page).read_text()
            headings = [
                re.sub(r"[^\w -]", "", line).strip().lower().replace(" ", "-")
                for line in re.findall("^#+ (.*)", text, re.MULTILINE)
            ]
            assert not anchor or anchor in headings, f"{page.name} links to {target}#{anchor}"
