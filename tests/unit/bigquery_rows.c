/* The API's text to RowBinary, against the compiler's own 128-bit arithmetic and libc's calendar.
 */
#include "base/text.h"
#include "connectors/bigquery/rows.h"

#include <setjmp.h>
#include <stdlib.h>
#include <time.h>

#include <cmocka.h>

#define ROUNDS 2000

/* NULL if the value is refused. */
static struct buffer *encode(struct arena *arena, const char *type, const char *value)
{
    struct bigquery_fields fields;
    struct error err;
    const char *schema =
        arena_printf(arena, "[{\"name\": \"a\", \"mode\": \"REQUIRED\", \"type\": \"%s\"}]", type);
    assert_int_equal(bigquery_schema_read(arena, schema, &fields, &err), ST_OK);
    struct read_plan read_plan = bigquery_parquet_read_plan(arena, fields);
    struct buffer *out = buffer_in_arena(arena);
    json_t *row = json_owned(arena, json_pack("{s[{ss}]}", "f", "v", value));
    return bigquery_row_encode(fields, &read_plan, row, out, &err) == ST_OK ? out : NULL;
}

static void expect(struct arena *arena, const char *type, const char *value, const void *bytes,
                   size_t size)
{
    const struct buffer *out = encode(arena, type, value);
    if (!out || out->size != size || memcmp(out->data, bytes, size) != 0)
        fail_msg("%s %s", type, value);
}

static void numerics_are_exact(void **state)
{
    (void)state;
    struct arena *arena = arena_new();
    unsigned short seed[3] = {1, 2, 3};
    for (int i = 0; i < ROUNDS; i++, arena_reset(arena)) {
        long long whole = (long long)nrand48(seed) * nrand48(seed) >> (i % 64);
        long fraction = nrand48(seed) % 1000000000;
        __int128 ticks = ((__int128)whole * 1000000000 + fraction) * (i % 3 ? 1 : -1);
        expect(arena, "NUMERIC",
               arena_printf(arena, "%s%lld.%09ld", i % 3 ? "" : "-", whole, fraction), &ticks,
               sizeof ticks);
    }
    arena_free(arena);
}

static void times_are_exact_in_every_year(void **state)
{
    (void)state;
    struct arena *arena = arena_new();
    unsigned short seed[3] = {4, 5, 6};
    for (int i = 0; i < ROUNDS; i++, arena_reset(arena)) {
        int32_t day = (int32_t)(nrand48(seed) % 3652059) - 719162;
        time_t second = (time_t)day * 86400 + nrand48(seed) % 86400;
        int64_t ticks = second * 1000000 + 250000;
        struct tm time;
        gmtime_r(&second, &time);
        const char *date = arena_printf(arena, "%04d-%02d-%02d", time.tm_year + 1900,
                                        time.tm_mon + 1, time.tm_mday);
        expect(arena, "DATE", date, &day, sizeof day);
        expect(arena, "DATETIME",
               arena_printf(arena, "%sT%02d:%02d:%02d.25", date, time.tm_hour, time.tm_min,
                            time.tm_sec),
               &ticks, sizeof ticks);
    }
    arena_free(arena);
}

static void what_would_change_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"INT64", "9223372036854775808"},
                                           {"INT64", "-9223372036854775809"},
                                           {"INT64", ""},
                                           {"TIMESTAMP", "1.7E9"},
                                           {"TIMESTAMP", "1700000000.0"},
                                           {"NUMERIC", "0.0000000001"},
                                           {"NUMERIC", "1e3"},
                                           {"FLOAT", "1,5"},
                                           {"BOOL", "maybe"},
                                           {"BYTES", "YQ="},
                                           {"BYTES", "!!!!"},
                                           {"BYTES", "===="},
                                           {"DATE", "2024-01"},
                                           {"TIME", "01:02:03.0000001"}};
    struct arena *arena = arena_new();
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (encode(arena, cases[i][0], cases[i][1]))
            fail_msg("%s %s", cases[i][0], cases[i][1]);
    expect(arena, "INT64", "-0", &(int64_t){0}, sizeof(int64_t));
    arena_free(arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(numerics_are_exact),
                                       cmocka_unit_test(times_are_exact_in_every_year),
                                       cmocka_unit_test(what_would_change_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
