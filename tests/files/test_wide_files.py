"""In a wide table, like checks are merged into one, which must still find each flaw."""

import json

import pytest

from harness.clickhouse import LTS, SERVER

WIDTH = 5 if SERVER == LTS else 70  # Just enough columns of each kind to be merged.
KINDS = {"i": ("UInt8", 7), "f": ("Float32", 0.5), "d": ("Date", "2024-01-02")}
CLEAN = {f"{kind}{n}": value for kind, (_, value) in KINDS.items() for n in range(WIDTH)}


def write(folder, extension, rows):
    if extension == "jsonl":
        lines = map(json.dumps, rows)
    else:
        cells = [["" if cell is None else str(cell) for cell in row.values()] for row in rows]
        lines = map(",".join, [CLEAN, *cells])
    folder.write(f"a.{extension}", "\n".join(lines))


@pytest.fixture(autouse=True)
def table(sql):
    columns = ", ".join(f"{name} {KINDS[name[0]][0]}" for name in CLEAN)
    sql.text(f"CREATE TABLE t ({columns}) ENGINE = MergeTree ORDER BY ()")


@pytest.mark.parametrize(
    ("extension", "column", "value"),
    [("csv", f"i{WIDTH - 1}", 256), ("jsonl", "i0", None), ("jsonl", "d3", "1960-01-01")],
)
def test_a_flaw_in_any_column_is_named(sql, folder, extension, column, value):
    write(folder, extension, [CLEAN, {**CLEAN, column: value}])
    message = sql.error(folder.into()).message
    assert f"column {column}:" in message
    assert str(value or "NULL") in message


@pytest.mark.slow
def test_a_flaw_after_the_sample_is_skipped_alone(sql, folder):
    write(folder, "csv", [*[CLEAN] * 11_000, {**CLEAN, "i2": "7x"}])
    sql.text(folder.into("t WITH (max_bad_records = 1)"))
    assert sql.rows("SELECT DISTINCT * FROM t") == [CLEAN]
    assert sql.value("SELECT count() FROM t") == 11_000
