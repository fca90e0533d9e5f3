"""No answer's shape crashes chgate or passes as a fact."""

import itertools

import pytest

from harness.sql import QueryError


def test_each_answer_in_turn_is_empty(sql, folder, fault_proxy, new_gateway):
    """As on a full disk. Each round has one file to load and some to pass over."""
    sql.text("CREATE TABLE t (id Int64) ENGINE = MergeTree ORDER BY id")
    through = new_gateway(fault_proxy.url).sql
    refusals = []
    for step in itertools.count():
        folder.write(f"{step}.csv", f"id\n{step}\n")
        answers, struck = itertools.count(), []

        def strike(query, body, step=step, answers=answers, struck=struck):
            if not body or next(answers) != step:
                return body
            struck.append(query)
            return b""

        fault_proxy.damage = strike
        try:
            through.text(folder.into())
        except QueryError as error:  # Outside a job, it is for the client to retry.
            refusals.append(error.message)
            through.text(folder.into())
        assert sql.tuples("SELECT id FROM t ORDER BY id") == [(n,) for n in range(step + 1)], struck
        if not struck:
            break
    assert step > 4
    assert all("fewer rows than the server counted" in message for message in refusals)


@pytest.mark.parametrize(
    "setting",
    [
        "extremes = 1",
        "output_format_tsv_crlf_end_of_line = 1",
        "empty_result_for_aggregation_by_empty_set = 1",
        "describe_compact_output = 1",
    ],
)
def test_settings_that_reshape_answers(sql, folder, setting):
    folder.write("a.csv", "id,v\n1,a\n2,b\n")
    assert sql.row(f"{folder.into()} SETTINGS {setting}")["rows"] == 2
    assert sql.row(f"{folder.into()} SETTINGS {setting}")["rows"] == 0
    assert sql.tuples("SELECT * FROM t ORDER BY id") == [(1, "a"), (2, "b")]


def test_an_error_that_quotes_a_network_fault_is_final(sql, folder):
    sql.text("CREATE TABLE t (v String, CONSTRAINT short CHECK length(v) < 5) ORDER BY v")
    folder.write("a.csv", 'v\n"Poco::Exception. Code: 1000, e.code() = 111, Connection refused"\n')
    error = sql.error(folder.into())
    assert ("VIOLATED_CONSTRAINT" in error.message, "Gave up" in error.message) == (True, False)
