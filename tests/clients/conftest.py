import subprocess

import pytest

from tests.files.conftest import folder  # noqa: F401


@pytest.fixture
def statement(folder):  # noqa: F811
    """Imports n = 1, 2 into t."""
    folder.write("a.csv", "n\n1\n2\n")
    return folder.into()


@pytest.fixture
def slow_statement(folder, sql):  # noqa: F811
    """Imports into `slow` for minutes, unless it is cancelled."""
    folder.parquet("_slow.parquet", {"n": range(50_000)}, row_group_size=10)
    rest = "slow COLUMNS (n + sleepEachRow(0.01) AS n) SETTINGS max_block_size = 10"
    rest += ", input_format_parquet_max_block_size = 10"
    yield folder.into(rest, "_slow.parquet")
    sql.text("CANCEL JOB slow")


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
