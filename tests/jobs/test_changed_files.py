"""on_changed_file, on_missing_file, and mode = 'replace' on a sync."""

import itertools
import os
import threading

import pytest

from harness.minio import KEYS
from harness.month import Month, Source
from harness.service import eventually
from tests.jobs.test_exactly_once import ids, staging
from tests.jobs.test_ledger import at

FOLLOWS = "on_changed_file = 'replace', on_missing_file = 'delete'"
COLUMNS = "id UInt32, k UInt8"
FILE_COLUMN = "_chgate_file_id UInt64 MATERIALIZED 0"
SEEDS = range(int(os.environ.get("MONTHS", "1")))
SECONDS = itertools.count(1_700_000_000)


def write(folder, name, content):
    """A file's version has only whole seconds. Of a list of ids, the tens are the column k."""
    if not isinstance(content, str):
        content = "id,k\n" + "".join(f"{n},{n // 10 % 10}\n" for n in content)
    os.utime(folder.write(f"{name}.csv", content), (next(SECONDS),) * 2)


def remove(folder, name):
    (folder.path / f"{name}.csv").unlink()


def sync(folder, options="", clauses=""):
    options = f", {options}" if options else ""
    return f"SYNC TABLE t FROM {folder.source()} {clauses} WITH (interval = '1h'{options})"


def caught_up(sql):
    sql.text("WAIT JOB t")
    return ids(sql)


@pytest.fixture
def files(folder):
    for name, numbers in {"a": [1, 11], "b": [2, 12], "c": [21]}.items():
        write(folder, name, numbers)


@pytest.mark.usefixtures("files")
class TestOptions:
    @pytest.mark.parametrize(
        ("choice", "wanted"),
        [
            ("replace", [2, 3, 12, 21, 31]),
            ("append", [1, 2, 3, 11, 12, 21, 31]),
            ("skip", [1, 2, 11, 12, 21]),
        ],
    )
    def test_a_stopped_sync_names_the_option_and_takes_it(self, sql, folder, choice, wanted):
        sql.text(sync(folder, clauses="PARTITION BY k"))
        caught_up(sql)
        write(folder, "a", [3, 31])
        assert "on_changed_file = 'replace'" in sql.error("WAIT JOB t").message
        sql.text(f"ALTER JOB t SET (on_changed_file = '{choice}')")
        sql.text("RESUME JOB t")
        assert caught_up(sql) == caught_up(sql) == wanted
        assert staging(sql) == []
        sql.text("CANCEL JOB t")

    @pytest.mark.parametrize(("choice", "old"), [("keep", [1, 2, 11, 12]), ("delete", [])])
    def test_compaction(self, sql, folder, choice, old):
        sql.text(folder.into())
        remove(folder, "a")
        remove(folder, "b")
        write(folder, "d", [1, 2, 11, 12])
        assert "on_missing_file = 'delete'" in sql.error(folder.into()).message
        statement = folder.into(f"t WITH (on_missing_file = '{choice}')")
        assert [sql.row(statement)["rows"] for _ in range(2)] == [4, 0]
        assert ids(sql) == sorted([1, 2, 11, 12, 21, *old])

    def test_appending_and_deleting_at_once(self, sql, folder):
        sql.text(folder.into())
        write(folder, "a", [3])
        remove(folder, "b")
        sql.text(folder.into("t WITH (on_changed_file = 'append', on_missing_file = 'delete')"))
        assert ids(sql) == [1, 3, 11, 21]

    def test_emptied_files_lose_their_rows(self, sql, folder):
        statement = folder.into(f"t WITH ({FOLLOWS})")
        sql.text(statement)
        write(folder, "a", "")
        write(folder, "b", "\n\n")
        assert "take the place of" in sql.text("EXPLAIN " + statement)
        sql.text(statement)
        assert ids(sql) == [21]

    @pytest.mark.parametrize("option", ["on_missing_file = 'delete'", "mode = 'replace'"])
    def test_an_empty_folder_is_no_evidence(self, sql, folder, option):
        sql.text(sync(folder, option))
        before = caught_up(sql)
        for name in "abc":
            remove(folder, name)
        assert "keeps its rows" in sql.error("WAIT JOB t").message
        assert ids(sql) == before
        write(folder, "d", [4])
        assert caught_up(sql) == [4]
        sql.text("CANCEL JOB t")

    @pytest.mark.parametrize(
        ("setup", "reason"),
        [
            ([f"CREATE TABLE t ({COLUMNS}) ORDER BY id"], "no column _chgate_file_id"),
            (
                [
                    f"CREATE TABLE t ({COLUMNS}, {FILE_COLUMN}) "
                    "ENGINE = ReplacingMergeTree ORDER BY id"
                ],
                "its engine",
            ),
            (
                [
                    f"CREATE TABLE t ({COLUMNS}, {FILE_COLUMN}) ORDER BY id",
                    "CREATE MATERIALIZED VIEW v ENGINE = Memory AS SELECT id FROM t",
                ],
                "materialized view",
            ),
        ],
    )
    def test_rows_that_cannot_be_taken_out(self, sql, folder, setup, reason):
        for statement in setup:
            sql.text(statement)
        sql.text(folder.into())
        write(folder, "a", [3])
        message = sql.error(folder.into(f"t WITH ({FOLLOWS})")).message
        assert reason in message
        assert "on_changed_file = 'append'" in message
        assert ids(sql) == [1, 2, 11, 12, 21]

    @pytest.mark.parametrize("is_in_mid_load", [False, True])
    def test_detached_rows_do_not_come_back(
        self, sql, folder, fault_proxy, new_gateway, is_in_mid_load
    ):
        client = new_gateway(fault_proxy.url).sql
        client.text(sync(folder, FOLLOWS, "PARTITION BY k"))
        caught_up(client)
        write(folder, "a", [3])
        detach = "ALTER TABLE t DETACH PARTITION 1"
        if is_in_mid_load:
            fault_proxy.after = at("_stage0` (", lambda _: sql.text(detach))
        else:
            sql.text(detach)
        client.error("WAIT JOB t TIMEOUT 1")
        eventually(lambda: "detached parts" in client.row("SHOW JOB t")["error"])
        sql.text("ALTER TABLE t ATTACH PARTITION 1")
        assert caught_up(client) == [2, 3, 12, 21]

    def test_a_removal_that_was_given_up_is_done_later(self, sql, folder, fault_proxy, new_gateway):
        statement = folder.into(f"t PARTITION BY k WITH ({FOLLOWS})")
        sql.text(statement)
        remove(folder, "a")
        fault_proxy.after = at(
            "`t` REPLACE PARTITION", lambda _: [sql.text(f"DROP TABLE {t}") for t in staging(sql)]
        )
        client = new_gateway(fault_proxy.url).sql
        assert "is gone" in client.error(statement).message
        client.text("CANCEL JOB t")
        eventually(lambda: "only in part" in client.row("SHOW JOB t")["notes"])
        assert ids(sql) == [2, 11, 12, 21]
        sql.text(statement)
        assert ids(sql) == [2, 12, 21]

    def test_a_table_opts_in(self, sql, folder):
        sql.text(f"CREATE TABLE t ({COLUMNS}) ORDER BY id")
        sql.text(folder.into())
        sql.text(f"ALTER TABLE t ADD COLUMN {FILE_COLUMN}")
        write(folder, "a", [3])
        statement = folder.into(f"t WITH ({FOLLOWS})")
        assert "without a value" in sql.error(statement).message
        sql.text(folder.into("t WITH (mode = 'replace')"))
        write(folder, "a", [4])
        sql.text(statement)
        assert ids(sql) == [2, 4, 12, 21]

    def test_a_sync_that_replaces_reloads_only_after_a_change(self, sql, folder):
        assert "only 'replace'" in sql.error(sync(folder, "mode = 'append'")).message
        sql.text(f"CREATE TABLE t ({COLUMNS}) ENGINE = ReplacingMergeTree ORDER BY id")
        write(folder, "blank", "\n")
        sql.text(sync(folder, "mode = 'replace'", "WHERE id != 2"))
        assert [sql.row("WAIT JOB t")["rows"] for _ in range(3)] == [4, 4, 4]
        write(folder, "a", [3])
        assert caught_up(sql) == [3, 12, 21]
        remove(folder, "b")
        assert caught_up(sql) == [3, 21]
        write(folder, "a", "id,k\n5,many\n")
        assert "a.csv" in sql.error("WAIT JOB t").message
        assert ids(sql) == [3, 21]
        sql.text("CANCEL JOB t")


@pytest.mark.usefixtures("files")
class TestOtherWriters:
    @pytest.mark.parametrize("has_written", [True, False])
    def test_their_rows_stay(self, sql, folder, fault_proxy, new_gateway, has_written):
        """A writer that is known of inserts before every step, and another once in mid-swap."""
        statement = folder.into(f"t WITH ({FOLLOWS})")
        sql.text(statement)
        inserted = []

        def insert(query):
            if query.startswith("ALTER"):
                inserted.append(100 + len(inserted))
                sql.text(f"INSERT INTO t VALUES ({inserted[-1]}, 0)")

        if has_written:
            insert("ALTER")
        write(folder, "a", [3])
        fault_proxy.before = insert if has_written else at("DELETE IN PARTITION", insert)
        new_gateway(fault_proxy.url).sql.text(statement)
        assert inserted
        assert ids(sql) == [2, 3, 12, 21, *inserted]

    def test_they_are_known_by_any_partition(self, sql, folder, fault_proxy, new_gateway):
        statement = folder.into(f"t PARTITION BY k WITH ({FOLLOWS})")
        sql.text(statement)
        inserted = itertools.count(100)

        def insert(query):
            if query.startswith("ALTER") and "`t` " in query[:60]:
                sql.text(f"INSERT INTO t VALUES ({next(inserted)}, 2)")

        sql.text("INSERT INTO t VALUES (99, 9)")
        write(folder, "c", [22])
        fault_proxy.before = insert
        new_gateway(fault_proxy.url).sql.text(statement)
        assert ids(sql) == [1, 2, 11, 12, 22, *range(99, max(next(inserted), 101))]

    @pytest.mark.parametrize(
        "stall_at",
        ["`t` DELETE IN PARTITION ID '1'", "`t` REPLACE PARTITION ID '2'"],
    )
    def test_a_stalled_gateway_removes_nothing(
        self, sql, folder, fault_proxy, new_gateway, stall_at
    ):
        statement = folder.into(f"t PARTITION BY k WITH ({FOLLOWS})")
        sql.text(statement)
        foreign = [100] * ("DELETE" in stall_at)  # With such a row, the table is changed in place.
        if foreign:
            sql.text("INSERT INTO t VALUES (100, 1)")
        write(folder, "a", [3, 13])
        remove(folder, "c")
        with Stall(fault_proxy, new_gateway(fault_proxy.url), statement, stall_at):
            write(folder, "d", [4, 14, 24])
            sql.text(statement)
        assert ids(sql) == [2, 3, 4, 12, 13, 14, 24, *foreign]


class Stall:
    """Within the block, a gateway's job hangs just before one query. Afterwards that query is
    answered, and the gateway gets no further."""

    def __init__(self, fault_proxy, gateway, statement, text):
        self.reached, self.released, self.answered = (threading.Event() for _ in range(3))
        self.gateway, self.statement = gateway, statement
        fault_proxy.before = at(text, lambda _: self.reached.set() or not self.released.wait())
        fault_proxy.after = at(text, lambda _: gateway.kill() or self.answered.set())

    def __enter__(self):
        self.gateway.sql.text(self.statement + " ASYNC")
        assert self.reached.wait(60)

    def __exit__(self, *_):
        self.released.set()
        assert self.answered.wait(60)


class ChangingFolder(Source):
    query = "SELECT id FROM t"

    def __init__(self, folder, clauses):
        self.folder, self.statement = folder, sync(folder, FOLLOWS, clauses)
        self.files = {"first": [1]}
        self.contents = [{1}]  # All that any file has held.
        self.bad = set()
        self.writings = itertools.count(1)
        write(folder, "first", [1])

    def put(self, name, numbers):
        write(self.folder, name, numbers)
        self.files[name] = numbers
        self.contents.append(set(numbers))
        self.bad.discard(name)

    def take(self, name):
        remove(self.folder, name)
        self.bad.discard(name)
        return self.files.pop(name)

    def change(self, chance):
        writing = next(self.writings)
        numbers = [writing * 100 + n for n in chance.sample(range(13), chance.randint(1, 3))]
        others = sorted(set(self.files) - {"first"})
        kind = chance.choice(["add", "add", "rewrite", "rewrite", "remove", "compact", "spoil"])
        name = chance.choice(others) if others and kind not in ("add", "spoil") else f"f{writing}"
        if kind == "spoil":
            write(self.folder, name, "id,k\nmany,0\n")
            self.files[name] = []
            self.bad.add(name)
        elif kind == "remove" and others:
            self.take(name)
        elif kind == "compact" and others:
            self.put(f"f{writing}", [n for old in others[:3] for n in self.take(old)])
        else:
            self.put(name, numbers)
        return f"{kind} {name}"

    def rows(self):
        return [(n,) for numbers in self.files.values() for n in numbers]

    def trouble(self):
        return "set aside" if self.bad else None

    def check_midway(self, sql):
        """No file shows rows of two of its versions, and a compaction doubles nothing."""
        by_file = sql.tuples("SELECT groupArray(id) FROM t GROUP BY _chgate_file_id")
        for (seen,) in by_file:
            assert any(set(seen) <= content for content in self.contents), seen
        assert sql.value("SELECT count() - uniqExact(id) FROM t") == 0


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_a_month_of_files(clickhouse, db, folder, fault_proxy, new_gateway, seed):
    source, gateway = (
        ChangingFolder(folder, "" if seed % 2 else "PARTITION BY k"),
        new_gateway(fault_proxy.url),
    )
    counts = Month(source, gateway, fault_proxy, clickhouse.sql.using(db), seed).play()
    assert min(counts["crashes"], counts["ok"], counts["degraded"]) > 1


@pytest.mark.parametrize("kind", ["file", "s3"])
def test_a_file_that_goes_while_a_sync_reads_it(
    minio, name, folder, fault_proxy, new_gateway, kind
):
    for number in (1, 2):
        write(folder, number, [number])
        minio.put(f"{name}/{number}.csv", f"id\n{number}\n".encode())
    fault_proxy.before = at(
        "_stage0` (", lambda _: remove(folder, 2) or minio.delete(f"{name}/2.csv")
    )
    sql = new_gateway(fault_proxy.url).sql
    statement = sync(folder, FOLLOWS)
    if kind == "s3":
        statement = sync(folder, f"{FOLLOWS}, {KEYS}").replace(
            folder.source(), f"s3 '{minio.url(name)}/'"
        )
    sql.text(statement)
    assert caught_up(sql) == [1]


@pytest.mark.usefixtures("files")
def test_a_file_column_that_was_added_anew_is_noticed(sql, folder):
    statement = folder.into(f"t WITH ({FOLLOWS})")
    sql.text(statement)
    sql.text("ALTER TABLE t DROP COLUMN _chgate_file_id")
    sql.text(f"ALTER TABLE t ADD COLUMN {FILE_COLUMN}")
    for numbers in ([31], [32]):
        write(folder, "d", numbers)
        sql.text(statement)
    write(folder, "a", [1, 3])
    assert "added anew" in sql.error(statement).message
    assert ids(sql) == [1, 2, 11, 12, 21, 32]
    sql.text(folder.into("t WITH (mode = 'replace')"))
    write(folder, "a", [4])
    sql.text(statement)
    assert ids(sql) == [2, 4, 12, 21, 32]
