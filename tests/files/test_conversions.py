"""For every pair of types: a value comes back equal, or its row is refused by name.

The oracle is exact arithmetic. Each row feeds one target column, so one import tries them all.
"""

import datetime
import math
import random
import struct
import zoneinfo
from decimal import ROUND_HALF_UP, Decimal, localcontext
from fractions import Fraction

import pytest

from harness.clickhouse import HAS_FAR_TIMES
from harness.sql import quote

INTEGERS = {
    f"{'' if signed else 'U'}Int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    if signed
    else (0, 2**bits - 1)
    for bits in (8, 16, 32, 64, 128, 256)
    for signed in (True, False)
}
DECIMALS = {
    f"Decimal({p}, {s})": (p, s) for p, s in [(5, 2), (9, 9), (18, 4), (20, 0), (38, 9), (76, 38)]
}
NUMBERS = [*INTEGERS, *DECIMALS, "Float32", "Float64", "Bool"]
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
DAY = 86400
YEARS_1_TO_9999 = (-62135596800, 253402300799)
SHOWN = YEARS_1_TO_9999 if HAS_FAR_TIMES else (-25567 * DAY, 120530 * DAY - Fraction(1, 1000))
# The type's seconds: lowest, highest, step; and its zone.
TIMES = {
    "Date": (0, 65535 * DAY, DAY, "UTC"),
    "Date32": (-25567 * DAY, 120529 * DAY, DAY, "UTC"),
    "DateTime('UTC')": (0, 2**32 - 1, 1, "UTC"),
    "DateTime('Asia/Tokyo')": (0, 2**32 - 1, 1, "Asia/Tokyo"),
    "DateTime64(0, 'UTC')": (SHOWN[0], math.floor(SHOWN[1]), 1, "UTC"),
    "DateTime64(3, 'UTC')": (*SHOWN, Fraction(1, 10**3), "UTC"),
    "DateTime64(9, 'UTC')": (max(SHOWN[0], -9223372036), 9223372035, Fraction(1, 10**9), "UTC"),
}
# How a value sits in its column, and how to get it back.
WRAPPERS = [
    ("Nullable({})", "{}", "{}"),
    ("Array(Nullable({}))", "[{}]", "{}[1]"),
    ("Tuple(a Nullable({}))", "tuple({})", "{}.1"),
    ("Map(String, Array(Nullable({})))", "map('k', [{}])", "{}['k'][1]"),
]


def as_float32(value):
    try:
        return struct.unpack("f", struct.pack("f", value))[0]
    except OverflowError:
        return math.copysign(math.inf, value)


def shortest(value, kind):
    if kind == "Float64" or not math.isfinite(value):
        return repr(value)
    return next(s for n in range(1, 10) if as_float32(float(s := f"{value:.{n}g}")) == value)


def spell(value):
    with localcontext(prec=200):
        return f"{Decimal(value.numerator) / value.denominator:f}"


def grid(kind):
    """Lowest, highest and step."""
    if kind in DECIMALS:
        precision, scale = DECIMALS[kind]
        highest = Fraction(10**precision - 1, 10**scale)
        return -highest, highest, Fraction(1, 10**scale)
    return *INTEGERS.get(kind, (0, 1)), 1


def on_grid(value, lowest, highest, step):
    return lowest <= value <= highest and value % step == 0


def number_samples(kind, rng):
    pool = [
        Fraction(text)
        for text in ("0", "1", "-1", "0.1", "1.5", "-0.005", "999.995", "16777217", "1e22", "1e39")
    ]
    for other in rng.sample([*INTEGERS, *DECIMALS], 5):
        lowest, highest, step = grid(other)
        pool += [Fraction(edge) for edge in (lowest - step, lowest, highest, highest + step)]
    pool += [
        Fraction(rng.randrange(-(10**d), 10**d), 10 ** rng.randrange(d))
        for d in (2, 4, 7, 12, 16, 19)
    ]
    if kind.startswith("Float"):
        narrow = as_float32 if kind == "Float32" else float
        return [shortest(narrow(float(value)), kind) for value in pool] + ["nan", "-inf", "1e-30"]
    if kind == "String":
        return [spell(value) for value in pool] + [
            "1e3",
            "+5",
            "007",
            "-0",
            ".5",
            "1e400",
            "x",
            "",
            "1 2",
        ]
    return [
        spell(value)
        for value in [*map(Fraction, grid(kind)[:2]), *pool]
        if on_grid(value, *grid(kind))
    ]


def parse_number(text):
    try:
        return Fraction({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return None


def judge_float(source, target, text, stored):
    value = parse_number(text)
    if value is None:
        return stored == (text if text in ("nan", "inf", "-inf") else None)
    if source == "Float32":
        value = Fraction(as_float32(float(value)))
    narrow = as_float32 if target == "Float32" else float
    nearest = narrow(float(value)) if abs(value) < 1e308 else math.inf
    if not math.isfinite(nearest):
        return stored is None
    reads_back = Fraction(shortest(nearest, target)) == value
    if stored is None:
        is_small_integer = (
            source in INTEGERS and value.denominator == 1 and Fraction(nearest) != value
        )
        return not reads_back or is_small_integer
    is_fraction = target == "Float64" and value.denominator != 1
    is_exact = Fraction(nearest) == value or (source == "Float64" and nearest == float(value))
    return narrow(float(stored)) == nearest and (reads_back or is_exact or is_fraction)


def without_noise(value, source, scale):
    sure_digits = 15 if source == "Float64" else 7
    step = Decimal(10) ** -scale
    last_sure = Decimal(10) ** (value.adjusted() + 1 - sure_digits)
    is_noise = value.quantize(last_sure, ROUND_HALF_UP) % max(step, last_sure * 10) == 0
    return Fraction(value.quantize(step, ROUND_HALF_UP) if is_noise else value)


def judge_number(source, target, text, stored):
    if target.startswith("Float"):
        return judge_float(source, target, text, stored)
    value = parse_number(text)
    if (
        value is not None
        and source.startswith("Float")
        and target in DECIMALS
        and grid(target)[0] <= value <= grid(target)[1]
    ):
        with localcontext(prec=200):
            value = without_noise(Decimal(text), source, DECIMALS[target][1])
    fits = value is not None and on_grid(value, *grid(target))
    return (stored is not None and parse_number(stored) == value) if fits else stored is None


def spell_time(seconds, zone="UTC"):
    moment = (EPOCH + datetime.timedelta(seconds=math.floor(seconds))).astimezone(
        zoneinfo.ZoneInfo(zone)
    )
    return moment.replace(tzinfo=None).isoformat(" ") + spell(Fraction(seconds) % 1)[1:]


def parse_time(text, zone):
    whole, _, fraction = text.partition(".")
    try:
        moment = datetime.datetime.fromisoformat(whole)
    except ValueError:
        return None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=zoneinfo.ZoneInfo(zone))
    return (moment - EPOCH) // datetime.timedelta(seconds=1) + Fraction(f"0.{fraction}0")


def time_samples(kind, rng):
    pool = [
        edge + nudge
        for low, high, step, _ in TIMES.values()
        for edge in (low, high)
        for nudge in (-step, 0, step)
    ]
    pool += [
        rng.randrange(-20000, 60000) * DAY + offset
        for offset in (0, 0, -9 * 3600, 61, Fraction(1, 8))
    ]
    pool = [
        s
        for s in pool
        if YEARS_1_TO_9999[0] + DAY < s < YEARS_1_TO_9999[1] - DAY
        and not 9223372035 < abs(s) < 9223372038
    ]
    if kind == "String":
        odd = [
            "2021-02-29",
            "2020-01-01T10:00:00+05:30",
            "2020-01-01 10:00",
            "2020-01-01 24:00:00",
            "soon",
            "0001-01-05",
        ]
        return [spell_time(seconds) for seconds in rng.sample(pool, 20)] + odd
    texts = [
        spell_time(seconds, TIMES[kind][3])
        for seconds in pool
        if on_grid(seconds, *TIMES[kind][:3])
    ]
    return [text[:10] if TIMES[kind][2] == DAY else text for text in texts]


def judge_time(source, target, text, stored):
    """A date, or text without an offset, is a reading of the target's clock; and so in reverse."""
    source_step, source_zone = TIMES[source][2:] if source in TIMES else (DAY, "UTC")
    *limits, target_zone = TIMES[target]
    zone = target_zone if source_step == DAY else "UTC" if limits[2] == DAY else source_zone
    value = parse_time(text, zone)
    fits = value is not None and on_grid(value, *limits)
    return (
        (stored is not None and parse_time(stored, target_zone) == value)
        if fits
        else stored is None
    )


def try_all(sql, folder, source, samples, targets, rng):
    """Yields (target, text, stored); stored is None where the row was refused."""
    wrappers = [rng.choice(WRAPPERS) for _ in targets]
    cases = [(index, text) for index in range(len(targets)) for text in dict.fromkeys(samples)]
    value = f"if(target = {{}}, CAST(text, {quote(source)}), NULL)"
    columns = ", ".join(
        f"CAST({build.format(value.format(i))}, {quote(kind.format(source))}) AS c{i}"
        for i, (kind, build, _) in enumerate(wrappers)
    )
    listed = ", ".join(
        f"({row}, {index}, {quote(text)})" for row, (index, text) in enumerate(cases)
    )
    given = f"values('row UInt32, target UInt8, text String', {listed})"
    native = sql.raw(f"SELECT row, {columns} FROM {given} FORMAT Native", precise_float_parsing=1)
    folder.write("a.native", native)
    definition = ", ".join(
        f"c{i} {wrappers[i][0].format(target)}" for i, target in enumerate(targets)
    )
    sql.text(f"CREATE TABLE t (row UInt32, {definition}) ENGINE = MergeTree ORDER BY row")
    sql.text(folder.into(f"t WITH (max_bad_records = {len(cases)})"))

    shown = ", ".join(
        f"toString({read.format(f'c{i}')})" for i, (_, _, read) in enumerate(wrappers)
    )
    stored = dict(sql.tuples(f"SELECT row, [{shown}] FROM t"))
    rejects = sql.rows("SHOW JOB t REJECTS")
    refused = [f"c{index}" for row, (index, _) in enumerate(cases) if row not in stored]
    assert sorted(reject["column"] for reject in rejects) == sorted(refused)
    assert all(
        reject["file"].endswith("a.native") and reject["value"] is not None for reject in rejects
    )
    for row, (index, text) in enumerate(cases):
        yield targets[index], text, stored[row][index] if row in stored else None


@pytest.mark.parametrize("source", [*NUMBERS, "String"])
def test_numbers(sql, folder, source):
    rng = random.Random(source)
    outcomes = try_all(sql, folder, source, number_samples(source, rng), NUMBERS, rng)
    assert [outcome for outcome in outcomes if not judge_number(source, *outcome)] == []


@pytest.mark.parametrize("source", [*TIMES, "String"])
def test_dates_and_times(sql, folder, source):
    rng = random.Random(source)
    outcomes = try_all(sql, folder, source, time_samples(source, rng), list(TIMES), rng)
    assert [outcome for outcome in outcomes if not judge_time(source, *outcome)] == []
