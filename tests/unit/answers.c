/* An answer of ClickHouse passes only if it agrees with its own header and summary. */
#include "tests/unit/unit.h"

#include "connectors/clickhouse/answer.h"

#define HEAD "a\tb\nUInt8\tNullable(String)\n"
#define WHOLE HEAD "1\tx\\ty\n2\t\\N\n"
#define TWO_ROWS "{\"result_rows\":\"2\"}"

static enum status read_in_pieces(struct arena *arena, const char *summary, struct span body,
                                  size_t columns, struct rows *rows)
{
    struct clickhouse_query query = {.columns = columns};
    struct error err;
    answer_collect(&query, arena, rows);
    struct answer_reader *reader = answer_reader_new(arena, &query);
    answer_read_header(reader, span_of("X-ClickHouse-Format"), span_of(ANSWER_FORMAT));
    if (summary)
        answer_read_header(reader, span_of("X-ClickHouse-Summary"), span_of(summary));
    enum status st = ST_OK;
    for (size_t at = 0; at < body.size && st == ST_OK; at += 3)
        st = answer_read_body(
            reader, 200, (struct span){body.data + at, body.size - at < 3 ? body.size - at : 3},
            &err);
    return answer_finish(reader, st, 200, &err);
}

static void extremes_and_line_ends_change_no_row(void **state)
{
    const char *bodies[] = {WHOLE, WHOLE "\n1\tx\n2\tx\n",
                            string_replace(*state, WHOLE, "\n", "\r\n")};
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        struct rows rows;
        assert_int_equal(read_in_pieces(*state, TWO_ROWS, span_of(bodies[i]), 2, &rows), ST_OK);
        assert_int_equal(rows.count, 2);
        assert_string_equal(rows.items[0].items[1], "x\ty");
        assert_null(rows.items[1].items[1]);
    }
}

static void an_answer_cut_anywhere_is_retried(void **state)
{
    struct rows rows;
    for (size_t size = 0; size < strlen(WHOLE); size++)
        assert_int_equal(read_in_pieces(*state, TWO_ROWS, (struct span){WHOLE, size}, 0, &rows),
                         ST_RETRY);
    assert_int_equal(read_in_pieces(*state, "{\"result_rows\":\"0\"}", span_of(""), 0, &rows),
                     ST_RETRY);
}

static void a_misshapen_answer_is_retried(void **state)
{
    const char *bodies[] = {WHOLE "3\tz\n", HEAD "1\tx\n2\n", HEAD "1\tx\n\\N\tx\n",
                            HEAD "1\tx\n\r\n__exception__\r\nCode: 243. DB::Exception: x\n"};
    struct rows rows;
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
        assert_int_equal(read_in_pieces(*state, TWO_ROWS, span_of(bodies[i]), 0, &rows), ST_RETRY);
    assert_int_equal(read_in_pieces(*state, NULL, span_of(WHOLE), 0, &rows), ST_RETRY);
    assert_int_equal(read_in_pieces(*state, TWO_ROWS, span_of(WHOLE), 3, &rows), ST_RETRY);
}

static void an_error_without_its_text_is_retried(void **state)
{
    struct clickhouse_query query = {0};
    struct error err;
    struct answer_reader *reader = answer_reader_new(*state, &query);
    answer_read_header(reader, span_of("X-ClickHouse-Exception-Code"), span_of("60"));
    assert_int_equal(answer_finish(reader, ST_OK, 404, &err), ST_RETRY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(extremes_and_line_ends_change_no_row), UNIT(an_error_without_its_text_is_retried),
        UNIT(an_answer_cut_anywhere_is_retried), UNIT(a_misshapen_answer_is_retried)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
