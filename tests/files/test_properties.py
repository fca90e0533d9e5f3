"""Seeded searches for inputs whose table depends on what should not matter. SEED picks others."""

import csv
import datetime
import io
import os
import random

import fastavro
import pyarrow as pa
import pytest
from pyarrow import feather, orc, parquet

SEEDS = [int(seed) for seed in os.environ.get("SEED", "1,2").split(",")]
ROWS = 12_000  # More than any sample.
COLUMNS = 6

# What most cells of a column hold, and values that may change its type.
USUAL = ["7", "1.5", "true", "2020-04-03", "2020-04-03 10:00:00", "03/04/2020", "NA", "", "word"]
ODD = [
    *("-8", "1.10", "007", "2e3", "99999999999999999999", "0.1234567890123456789", " 5", "FALSE"),
    *("9999-12-31", "2020-04-03T10:00:00.5Z", "25/04/2020", "04/25/2020", "N/A", "text", ""),
]
USUAL_JSON = ["7", "1.5", "true", '"2020-04-03"', '"word"', "null", "[1]", '{"k":1}', "[]"]
ODD_JSON = [
    *("1.10", '"1.10"', '"8"', "99999999999999999999", "NaN", '"true"', "null", '"9999-12-31"'),
    *("[2.5]", '["3"]', "[null]", '{"k":"4"}', '{"new":1}', "{}", '"text"'),
]


def contents(sql, table):
    """The types, and each distinct row with its count."""
    rows = sql.tuples(f"SELECT toString(tuple(*)), count() FROM {table} GROUP BY 1 ORDER BY 1")
    return sql.types(table), rows


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows([["id", *(f"v{i}" for i in range(COLUMNS))], *rows])
    return text.getvalue()


def as_jsonl(rows):
    names = ["id", *(f"v{i}" for i in range(COLUMNS))]
    return "".join(
        "{" + ",".join(f'"{name}":{cell}' for name, cell in zip(names, row, strict=True)) + "}\n"
        for row in rows
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_where_a_value_stands_changes_nothing(sql, folder, new_gateway, suffix, seed):
    chance = random.Random(f"{suffix} {seed}")
    spell, usual, odd = (
        (as_csv, USUAL, ODD) if suffix == "csv" else (as_jsonl, USUAL_JSON, ODD_JSON)
    )
    common = ["1", *chance.choices(usual, k=COLUMNS)]
    rare = ["2", *chance.choices(odd, k=COLUMNS)]
    placements = {
        "first": [[rare] + [common] * ROWS],
        "middle": [[common] * 5000 + [rare] + [common] * (ROWS - 5000)],
        "last": [[common] * ROWS + [rare]],
        "file": [[common] * ROWS, [rare]],
    }
    for place, files in placements.items():
        for number, rows in enumerate(files):
            folder.write(f"{place}/{number}.{suffix}", spell(rows))
        sql.text(folder.into(f"t_{place}", f"{place}/*"))
    new_gateway(batch_files=1).sql.text(folder.into("t_batch", "file/*"))

    sql.text("CREATE TABLE t_round AS t_first")
    for number in range(2):
        sql.text(folder.into("t_round", f"file/{number}.{suffix}"))

    expected = contents(sql, "t_first")
    assert sum(count for _, count in expected[1]) == ROWS + 1
    for place in ["middle", "last", "file", "batch", "round"]:
        assert contents(sql, f"t_{place}") == expected, (place, common, rare)


# An Arrow type, the Avro one, and values.
LEAVES = [
    (pa.int64(), "long", [0, -1, 2**63 - 1]),
    (pa.int32(), "int", [0, -(2**31)]),
    (pa.float64(), "double", [0.0, 0.1, 1e300]),
    (pa.bool_(), "boolean", [False, True]),
    (pa.string(), "string", ["", "1.10", "é\n"]),
    (
        pa.date32(),
        {"type": "int", "logicalType": "date"},
        [datetime.date(1970, 1, 1), datetime.date(1950, 2, 3)],
    ),
]


def random_column(chance, name, depth):
    """Its Arrow type, its Avro type, and a function that makes a value. Each level may be NULL."""
    kind = chance.choice(["leaf", "list", "struct"] if depth else ["leaf"])
    if kind == "leaf":
        arrow, avro, values = chance.choice(LEAVES)

        def make():
            return chance.choice(values)
    elif kind == "list":
        inner, inner_avro, make_inner = random_column(chance, name, depth - 1)
        arrow, avro = pa.list_(inner), {"type": "array", "items": inner_avro}

        def make():
            return [make_inner() for _ in range(chance.randrange(3))]
    else:
        parts = {key: random_column(chance, name + key, depth - 1) for key in "xy"}
        arrow = pa.struct({key: part[0] for key, part in parts.items()})
        fields = [{"name": key, "type": part[1]} for key, part in parts.items()]
        avro = {"type": "record", "name": name, "fields": fields}

        def make():
            return {key: part[2]() for key, part in parts.items()}

    return arrow, ["null", avro], lambda: make() if chance.random() < 0.7 else None


def as_stored(value, type_):
    """A NULL list is empty, and a NULL struct is one of NULLs."""
    if pa.types.is_list(type_):
        return [as_stored(item, type_.value_type) for item in value or []]
    if pa.types.is_struct(type_):
        return {field.name: as_stored((value or {}).get(field.name), field.type) for field in type_}
    return value.isoformat() if isinstance(value, datetime.date) else value


@pytest.mark.parametrize("seed", SEEDS)
def test_formats_of_the_same_data_give_the_same_table(sql, folder, release, seed):
    chance = random.Random(seed)
    columns = {f"v{i}": random_column(chance, f"v{i}", 3) for i in range(COLUMNS)}
    rows = [{"id": i} | {name: c[2]() for name, c in columns.items()} for i in range(30)]
    schema = pa.schema({"id": pa.int64()} | {name: c[0] for name, c in columns.items()})
    table = pa.Table.from_pylist(rows, schema)
    parquet.write_table(table, folder.write("a.parquet", b""))
    orc.write_table(table, folder.write("a.orc", b""))
    feather.write_feather(table, folder.write("a.arrow", b""))
    fields = [{"name": "id", "type": ["null", "long"]}]
    fields += [{"name": name, "type": c[1]} for name, c in columns.items()]
    with folder.write("a.avro", b"").open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "row", "fields": fields}, rows)

    expected = [as_stored(row, pa.struct(schema)) for row in rows]
    for suffix in ["parquet", "orc", "avro", "arrow"]:
        statement = folder.into(suffix, f"a.{suffix}")
        if suffix == "arrow" and release < (26, 7) and "struct" in str(schema):
            assert "reads a NULL struct in Arrow" in sql.error(statement).message
            continue
        sql.text(statement)
        stored = sql.rows(f"SELECT * FROM {suffix} ORDER BY id")
        assert [as_stored(row, pa.struct(schema)) for row in stored] == expected, suffix
        assert sql.types(suffix) == sql.types("parquet"), suffix


@pytest.mark.parametrize("seed", SEEDS)
def test_a_name_means_the_same_in_any_quotes(sql, folder, seed):
    chance = random.Random(seed)
    targets = {
        "String": ["1.10", "2020/04/03", "", "NA", "TRUE"],
        "DateTime('Asia/Tokyo')": ["2024-01-01 09:00:00", "2024-01-01"],
        "Nullable(Float64)": ["1,234.5", "NA", "1.10"],
        "Nullable(Date32)": ["25/04/2020", ""],
    }
    types = chance.choices(list(targets), k=COLUMNS)
    cells = [chance.choice(targets[type_]) for type_ in types]
    folder.write("a.csv", as_csv([["1", *cells]]))

    def load(table, prefix, columns):
        definitions = ", ".join(f"{prefix}{i} {type_}" for i, type_ in enumerate(types))
        sql.text(f"CREATE TABLE {table} ({definitions}) ENGINE = MergeTree ORDER BY ()")
        sql.text(folder.into(f"{table} {columns}"))
        return sql.value(f"SELECT toString(tuple(*)) FROM {table}")

    expected = load("plain", "v", "")
    for number, mark in enumerate(["", "`", '"']):
        items = [f"{mark}v{i}{mark} AS {mark}w{i}{mark}" for i in range(COLUMNS)]
        assert load(f"t{number}", "w", f"COLUMNS ({', '.join(items)})") == expected, cells
