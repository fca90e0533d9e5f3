import threading

import pytest

from harness.service import eventually
from harness.tripwire import Tripwire
from tests.files.conftest import folder  # noqa: F401


@pytest.fixture
def tripwire(clickhouse):
    with Tripwire(clickhouse.port) as relay:
        yield relay


class Gate:
    """Holds a gateway's inserts back until it is opened."""

    def __init__(self, tripwire):
        self.opened = threading.Event()
        self.waiting = []
        tripwire.before = self.hold

    def hold(self, sql):
        if sql.startswith("INSERT") and not self.opened.is_set():
            self.waiting.append(sql)
            self.opened.wait()

    def await_inserts(self, count=1):
        eventually(lambda: len(self.waiting) >= count, what="an insert")


@pytest.fixture
def gate(tripwire):
    gate = Gate(tripwire)
    yield gate
    gate.opened.set()
