import threading

import pytest

from harness.fault_proxy import FaultProxy
from harness.service import eventually
from tests.files.conftest import folder  # noqa: F401


@pytest.fixture
def fault_proxy(clickhouse):
    with FaultProxy(clickhouse.port) as relay:
        yield relay


class Gate:
    """Holds a gateway's inserts back until it is opened."""

    def __init__(self, fault_proxy):
        self.opened = threading.Event()
        self.waiting = []
        fault_proxy.before = self.hold

    def hold(self, sql):
        if sql.startswith("INSERT") and not self.opened.is_set():
            self.waiting.append(sql)
            self.opened.wait()

    def await_inserts(self, count=1):
        eventually(lambda: len(self.waiting) >= count, what="an insert")


@pytest.fixture
def gate(fault_proxy):
    gate = Gate(fault_proxy)
    yield gate
    gate.opened.set()
