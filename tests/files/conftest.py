import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.sql import quote


class Folder:
    """Files on the server's disk, and statements that import them."""

    def __init__(self, path):
        self.path = path
        path.mkdir()

    def write(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def parquet(self, name, columns, **options):
        pq.write_table(pa.table(columns), self.write(name, b""), **options)

    def source(self, pattern="**"):
        return f"file {quote(self.path / pattern)}"

    def into(self, rest="t", pattern="**"):
        return f"IMPORT FROM {self.source(pattern)} INTO {rest}"


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "files")


@pytest.fixture(scope="session")
def release(clickhouse):
    """The server's version, such as (26, 7)."""
    return tuple(map(int, clickhouse.sql.value("SELECT version()").split(".")[:2]))
