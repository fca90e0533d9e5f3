"""How fast a sync works off a backlog, and how soon a write shows."""

import bisect
import random
import statistics
import threading
import time
from collections.abc import Callable
from pathlib import Path

from bson import Timestamp
from pymongo import InsertOne, UpdateOne

from bench import mongo_data
from bench.mongo_data import Document, Orders, Rig
from bench.report import report, seconds, side_by_side

CAPTURES = ["change_stream", "oplog"]
EVENTS_PER_SECOND = 5000
WRITES_PER_SECOND = 100


def insert(collection: Orders, keys: range) -> int:
    chance = random.Random(keys.start)
    collection.insert_many({"_id": n, **mongo_data.order(chance, n)} for n in keys)
    return len(keys)


def delete(collection: Orders, keys: range) -> int:
    return collection.delete_many({"_id": {"$gte": keys.start, "$lt": keys.stop}}).deleted_count


def mixed_changes(collection: Orders) -> int:
    """No document changes twice, so that none of a batch's events collapse."""
    updated = collection.update_many({"_id": {"$lt": 150_000}}, {"$inc": {"amount": 1}})
    return (
        updated.modified_count
        + insert(collection, range(200_000, 300_000))
        + delete(collection, range(150_000, 200_000))
    )


def read_with_look_ups(collection: Orders, since: Timestamp, count: int) -> None:
    """The batches stay undecoded, so that the server sets the pace."""
    stream = {"$changeStream": {"fullDocument": "updateLookup", "startAtOperationTime": since}}
    with collection.aggregate_raw_batches([stream]) as batches:
        for batch in batches:
            count -= batch.count(b"\x02operationType\x00")
            if count <= 0:
                return


def backlog(
    rig: Rig, title: str, change: Callable[[Orders], int], rounds: int, target: str = ""
) -> None:
    """Each round has paused jobs of its own, which all meet the same backlog."""
    sql, collection = rig.gateway.sql, rig.database.backlog
    collection.drop()
    insert(collection, range(200_000))
    paused = {capture: [f"{capture}{n}" for n in range(rounds)] for capture in CAPTURES}
    for capture, tables in paused.items():
        for table in tables:
            sql.text(
                f"SYNC TABLE {table} FROM {rig.source('backlog')} WITH (capture = '{capture}')"
            )
            sql.text(f"WAIT JOB {table}")
            sql.text(f"PAUSE JOB {table}")
    before = rig.database.command("ping")["operationTime"]
    events = change(collection)
    expected = collection.count_documents({})

    def catch_up(capture: str) -> float:
        table = paused[capture].pop()
        taken = seconds(lambda: (sql.text(f"RESUME JOB {table}"), sql.text(f"WAIT JOB {table}")))
        assert sql.value(f"SELECT count() FROM {table}") == expected
        for cleaning in [f"DROP JOB {table}", f"DROP TABLE {table}, {table}_versions SYNC"]:
            sql.text(cleaning)
        return events / taken / 1000

    since = Timestamp(before.time, before.inc + 1)
    figures = side_by_side(
        {
            "change_stream": lambda: catch_up("change_stream"),
            "oplog": lambda: catch_up("oplog"),
            "cursor": lambda: (
                events / seconds(lambda: read_with_look_ups(collection, since, events)) / 1000
            ),
        },
        rounds,
    )
    for capture, times in zip(CAPTURES, [2, 4], strict=True):
        compared = {"chgate": figures[capture], "updateLookup cursor": figures["cursor"]}
        report(f"{title}, by {capture}", "k events/s", compared, target.format(times))


def freshness(rig: Rig, capture: str, duration: int = 20) -> None:
    """Half of the events are inserts and half updates. A write shows when its last insert does."""
    sql, collection = rig.gateway.sql, rig.database.fresh
    collection.drop()
    insert(collection, range(-100_000, 0))
    sql.text(f"SYNC TABLE fresh FROM {rig.source('fresh')} WITH (capture = '{capture}')")
    sql.text("WAIT JOB fresh")
    half = EVENTS_PER_SECOND // WRITES_PER_SECOND // 2
    writes = duration * WRITES_PER_SECOND
    sent: list[float] = []

    def write() -> None:
        chance, began = random.Random(1), time.monotonic()
        for step in range(writes):
            time.sleep(max(began + step / WRITES_PER_SECOND - time.monotonic(), 0))
            batch: list[UpdateOne | InsertOne[Document]] = [
                UpdateOne({"_id": -chance.randrange(1, 100_000)}, {"$inc": {"n": 1}})
                for _ in range(half)
            ]
            keys = range(step * half, (step + 1) * half)
            batch += [InsertOne({"_id": n, **mongo_data.order(chance, n)}) for n in keys]
            sent.append(time.monotonic())
            collection.bulk_write(batch)

    writer = threading.Thread(target=write)
    writer.start()
    shown, moments = [-1], [0.0]
    while shown[-1] < writes * half - 1:
        shown.append(rig.clickhouse.value(f"SELECT max(_id) FROM fresh WHERE _id >= {shown[-1]}"))
        moments.append(time.monotonic())
        time.sleep(0.02)
    writer.join()
    delays = [
        moments[bisect.bisect_left(shown, (step + 1) * half - 1)] - sent[step]
        for step in range(writes)
    ]
    rate = 2 * half * (writes - 1) / (sent[-1] - sent[0])
    figures = {"median": statistics.median(delays), "p99": statistics.quantiles(delays, n=100)[-1]}
    report(
        f"Write to visible row at {rate:.0f} events/s, by {capture}", "s", figures, "p99 under 0.5"
    )
    for cleaning in ["DROP JOB fresh", "DROP TABLE fresh, fresh_versions SYNC"]:
        sql.text(cleaning)


def run(folder: Path) -> None:
    with mongo_data.running(folder) as rig:
        backlog(
            rig,
            "100 k inserts, 150 k updates and 50 k deletes",
            mixed_changes,
            3,
            "{} x the cursor",
        )
        backlog(rig, "200 k inserts", lambda orders: insert(orders, range(200_000, 400_000)), 1)
        backlog(rig, "200 k deletes", lambda orders: delete(orders, range(200_000)), 1)
        for capture in CAPTURES:
            freshness(rig, capture)
        report("Peak memory", "MB", {"chgate": rig.gateway.memory_bytes() / 1e6}, "under 256")
