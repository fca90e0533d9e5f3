"""Parquet, ORC, Arrow and Avro files with what their writers allow and the server trips over."""

import datetime
import io

import fastavro
import pyarrow as pa
import pytest
from pyarrow import feather, orc, parquet

WRITERS = {"parquet": parquet.write_table, "orc": orc.write_table, "arrow": feather.write_feather}
SECOND_IS_NULL = pa.array([False, True])


def write(folder, suffix, columns, stem="a"):
    WRITERS[suffix](pa.table(columns), folder.write(f"{stem}.{suffix}", b""))


def test_a_null_struct_in_arrow_hides_what_lies_under_it(sql, folder, release):
    fields = [pa.array([1, 7]), pa.array(["a", "b"])]
    structs = pa.StructArray.from_arrays(fields, names=["n", "s"], mask=SECOND_IS_NULL)
    write(folder, "arrow", {"id": [1, 2], "v": structs})
    if release < (26, 7):
        assert "reads a NULL struct in Arrow" in sql.error(folder.into()).message
        return
    sql.text(folder.into())
    assert sql.tuples("SELECT v.n, v.s FROM t ORDER BY id") == [(1, "a"), (None, None)]


def test_a_null_list_in_arrow_hides_what_lies_under_it(sql, folder, release):
    offsets = pa.array([0, 1, 3], pa.int32())
    lists = pa.ListArray.from_arrays(offsets, pa.array([1, 2, 3]), mask=SECOND_IS_NULL)
    write(folder, "arrow", {"id": [1, 2], "v": lists})
    if release < (26, 12):
        assert "a.arrow" in sql.error(folder.into()).message
        return
    sql.text(folder.into())
    assert sql.tuples("SELECT v FROM t ORDER BY id") == [([1],), ([],)]


def test_arrow_dictionaries(sql, folder):
    columns = {"n": [7, None], "d": [datetime.date(2020, 1, 2), None], "s": ["a", None]}
    write(folder, "arrow", {name: pa.array(v).dictionary_encode() for name, v in columns.items()})
    sql.text(folder.into())
    assert sql.tuples("SELECT n, toString(d), s FROM t ORDER BY n") == [
        (7, "2020-01-02", "a"),
        (None, None, None),
    ]


@pytest.mark.parametrize("suffix", ["arrow", "avro"])
def test_columns_of_the_null_type(sql, folder, suffix):
    if suffix == "arrow":
        write(folder, suffix, {"id": [1], "n": pa.nulls(1), "l": [[None]]})
    else:
        types = {"id": "long", "n": "null", "l": {"type": "array", "items": "null"}}
        fields = [{"name": name, "type": type_} for name, type_ in types.items()]
        content = io.BytesIO()
        schema = {"type": "record", "name": "r", "fields": fields}
        fastavro.writer(content, schema, [{"id": 1, "n": None, "l": [None]}])
        folder.write("a.avro", content.getvalue())
    sql.text(folder.into())
    assert sql.rows("SELECT * FROM t") == [{"id": 1, "n": None, "l": [None]}]
    assert sql.types("t")["n"] == "Nullable(String)"


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
@pytest.mark.parametrize("values", [[5], [[5]]])
def test_a_column_without_a_name_is_not_dropped(sql, folder, suffix, values):
    write(folder, suffix, {"": values, "b": [2]})
    assert f"a.{suffix} has a column without a name" in sql.error(folder.into()).message
    sql.text(folder.into("t WITH (ignore_unknown_values = true)"))
    assert sql.rows("SELECT * FROM t") == [{"b": 2}]


def test_an_int96_time_past_9999(sql, folder):
    year_290000 = pa.array([9_089_380_393_200_000_000], pa.timestamp("us"))
    folder.parquet("a.parquet", {"at": year_290000}, use_deprecated_int96_timestamps=True)
    assert "a.parquet" in sql.error(folder.into()).message


@pytest.mark.parametrize("suffix", ["parquet", "orc"])
def test_lists_with_one_prefix_and_different_lengths(sql, folder, suffix):
    write(folder, suffix, {"id": [1], "a.x": [[1]], "a.y": [[2, 3]]})
    assert "a.x is stored as a_x" in sql.row(folder.into())["notes"]
    write(folder, suffix, {"id": [2], "a.x": [[4, 5]], "a.y": [[6]]}, "later")
    sql.text(folder.into())
    assert sql.tuples("SELECT a_x, a_y FROM t ORDER BY id") == [([1], [2, 3]), ([4, 5], [6])]


def test_lists_of_equal_lengths_keep_their_names(sql, folder):
    write(folder, "parquet", {"a.x": [[1]], "a.y": [[2]]})
    sql.text(folder.into())
    assert sql.rows("SELECT * FROM t") == [{"a.x": [1], "a.y": [2]}]


@pytest.mark.parametrize("suffix", ["arrow", "jsonl"])
def test_a_struct_beside_a_column_named_like_its_field(sql, folder, release, suffix):
    if suffix == "jsonl":
        folder.write("a.jsonl", '{"a":{"b":1},"a.b":2,"a_b":3}\n')
    else:
        write(folder, suffix, {"a": [{"b": 1}], "a.b": [2], "a_b": [3]})
    if suffix == "arrow" and release < (26, 7):
        assert "reads a NULL struct in Arrow" in sql.error(folder.into()).message
        return
    assert "a.b is stored as a_b_" in sql.row(folder.into())["notes"]
    assert sql.rows("SELECT * FROM t") == [{"a": {"b": 1}, "a_b_": 2, "a_b": 3}]


@pytest.mark.parametrize("suffix", ["parquet", "orc"])
def test_a_struct_field_is_not_read_for_a_column_of_its_name(sql, folder, suffix):
    write(folder, suffix, {"a": [{"b": 1}], "a.b": [2]})
    message = sql.error(folder.into("t COLUMNS (`a.b` AS v)")).message
    assert f"a.{suffix} has a column a.b and a struct field of that name" in message


def test_orc_whose_root_is_no_struct(sql, folder):
    footer = bytes([0x08, 3, 0x10, 3, 0x22, 2, 0x08, 4, 0x30, 0])  # One type, a long; no rows.
    postscript = bytes([0x08, len(footer), 0x10, 0, 0x22, 2, 0, 12, 0x82, 0xF4, 3, 3]) + b"ORC"
    folder.write("a.orc", b"ORC" + footer + postscript + bytes([len(postscript)]))
    message = sql.error(folder.into()).message
    assert "a.orc" in message
    assert "root type a struct" in message


def test_only_a_null_struct_gets_a_note(sql, folder):
    folder.write("a.jsonl", '{"s":{"n":1},"l":[{"n":1}]}\n{"s":{"n":2},"l":[]}\n')
    assert not sql.row(folder.into())["notes"]
    folder.write("b.jsonl", '{"s":{"n":3},"l":[{"n":1},null]}\n')
    assert sql.row(folder.into())["notes"].endswith("a struct of NULLs in: l")
