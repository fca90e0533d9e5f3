import pytest

from tests.files.conftest import folder  # noqa: F401


@pytest.fixture
def statement(folder):  # noqa: F811
    """Imports n = 1, 2 into t."""
    folder.write("a.csv", "n\n1\n2\n")
    return folder.into()
