"""A month of random changes at the source, with crashes between. MONTHS=20 plays more seeds."""

import contextlib
import http.client
import os
import random

import pytest

from harness.fault_proxy import FaultProxy
from harness.sql import QueryError
from tests.sync.crashes import Crashes
from tests.sync.drivers import assert_mirrors, make_rows
from tests.sync.scripted import Scripted

pytestmark = pytest.mark.xdist_group("sync")
BAD = -1  # COLUMNS fails on it.
SEEDS = range(1, 1 + int(os.environ.get("MONTHS", "1")))


class RandomCrashes(Crashes):
    """Kills the gateway at one write, before or after it."""

    countdown = 0

    def step(self, text):
        with self._lock:
            self.countdown -= 1
            if self.countdown or not self.gateway.process:
                return False
            self.steps.append(text[:90])
            self.gateway.kill()
        return True

    def settle(self):
        """What the job has left behind once it has caught up, or "" if nothing."""
        while True:
            with self._lock:
                if not self.gateway.process:
                    self.gateway.start()
            with contextlib.suppress(OSError, http.client.HTTPException):
                try:
                    self.sql.text("WAIT JOB t TIMEOUT 100")
                    behind = ""
                except QueryError as error:
                    behind = error.message
                with self._lock:
                    if self.gateway.process:
                        self.countdown = 0
                        return behind


class Month:
    """Changes the source, and keeps the model: its rows, and the history that they make."""

    def __init__(self, source, seed):
        self.source, self.chance = source, random.Random(seed)
        self.values = dict.fromkeys(range(30), 0)
        self.changes = []
        self.serial = 100
        source.create("t", [self.row(n) for n in self.values])
        source.keep_history("t")

    def row(self, n):
        return {**make_rows([n], ["eu"])[0], "v": self.values[n]}

    def record(self, op, n):
        is_bad = self.values.get(n) == BAD
        self.changes.append(
            ("gap", f"eu {n}", None) if is_bad else (op, f"eu {n}", self.values.get(n))
        )

    def change_row(self):
        n = self.chance.randrange(40)
        self.serial += 1
        value = BAD if self.chance.random() < 0.04 and self.values.get(n) != BAD else self.serial
        if n not in self.values:
            self.values[n] = value
            self.source.insert("t", [self.row(n)])
            self.record("insert", n)
        elif self.chance.random() < 0.25:
            del self.values[n]
            self.source.delete("t", ("eu", n))
            self.record("delete", n)
        else:
            self.values[n] = value
            self.source.update("t", ("eu", n), v=value)
            self.record("update", n)

    def transaction(self):
        with self.source.transaction():
            for _ in range(6):
                self.change_row()

    def new_column(self):
        if not self.values:
            return
        n = self.chance.choice(sorted(self.values))
        self.serial += 1
        self.source.update("t", ("eu", n), **{f"extra{self.serial}": 1})
        self.record("update", n)

    def truncate(self):
        self.source.truncate("t")
        self.source.keep_history("t")
        self.values.clear()
        self.changes.append(("truncate", None, None))
        self.transaction()

    def day(self):
        steps = [self.change_row, self.transaction, self.new_column, self.truncate]
        for step in self.chance.choices(steps, [20, 8, 1.5, 0.7], k=3):
            step()

    def check(self, sql, behind, live):
        bad = {n for n, value in self.values.items() if value == BAD}
        job = sql.row("SHOW JOB t")
        assert (job["health"], job["rejected"]) == ("degraded" if bad else "ok", len(bad)), behind
        assert "skipped" in behind if bad else not behind
        good = f"(SELECT * FROM t WHERE {live} AND NOT has({[-1, *bad]}, n))"
        assert_mirrors(sql, good, self.source, where=lambda row: row["n"] not in bad)
        key = f"if(_op = 'truncate', NULL, concatWithSeparator(' ', {self.source.key}))"
        recorded = f"SELECT _op, {key}, v FROM t_history ORDER BY _position, _sequence"
        assert sql.tuples(recorded) == self.changes


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_a_month(source, clickhouse, new_gateway, seed):
    on_delete = "keep" if isinstance(source, Scripted) == bool(seed % 2) else "delete"
    month = Month(source, f"{on_delete} {seed}")
    live = "_deleted_at IS NULL" if on_delete == "keep" else "1"
    shown = set()
    with FaultProxy(clickhouse.port) as proxy:
        crashes = RandomCrashes(proxy, new_gateway)
        sql = crashes.sql
        sql.text(
            f"SYNC TABLE t FROM {source('t')} COLUMNS (*, intDiv(1000, v + 1) AS share) "
            f"WITH (history = true, on_delete = '{on_delete}', max_bad_records = 40)"
        )
        crashes.settle()
        for day in range(1, 31):
            if day % 3 == 1:
                crashes.countdown = month.chance.randint(1, 8)
            month.day()
            if day % 3:
                continue
            month.check(sql, crashes.settle(), live)
            stored = {n for (n,) in sql.tuples("SELECT n FROM t")}
            assert on_delete == "delete" or shown <= stored
            shown |= stored
        assert crashes.steps
        crashes.gateway.stop()
