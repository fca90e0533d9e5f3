#include "jobs/bigquery/cursor.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/bigquery/place.h"
#include "parser/options.h"
#include "parser/quote.h"

#include <math.h>
#include <time.h>

#define LOOKBACK_SECONDS 3600
#define LOOKBACK_OF_INTEGERS 100000
#define MICROSECONDS 1000000
#define SECONDS_PER_DAY 86400
#define FIRST_SECOND (-62135596800LL) /* 0001-01-01 */
#define LONGEST_LOOKBACK 9e18

static double ticks_in(const struct cursor *cursor, double seconds)
{
    return cursor->field.kind == BIGQUERY_DATE ? seconds / SECONDS_PER_DAY : seconds * MICROSECONDS;
}

enum status cursor_of(struct bigquery_fields fields, struct options options, struct cursor *cursor,
                      struct error *err)
{
    const char *name = options_text(options, "cursor", NULL);
    if (!name)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "A sync from BigQuery needs cursor = '...', a column that grows as rows "
                         "are added or changed");
    const struct bigquery_field *field = bigquery_field_find(fields, name);
    if (!field)
        return error_set(err, CH_THERE_IS_NO_COLUMN, "The source has no column %s for the cursor",
                         name);
    if (field->mode == BIGQUERY_REPEATED ||
        !string_in(bigquery_kind_name(field->kind), "TIMESTAMP DATETIME DATE INTEGER"))
        return error_set(err, CH_TYPE_MISMATCH,
                         "The cursor %s must be a TIMESTAMP, DATETIME, DATE or INT64", name);
    cursor->field = *field;
    double ticks = field->kind == BIGQUERY_INTEGER
                       ? options_seconds(options, "lookback", LOOKBACK_OF_INTEGERS)
                       : ticks_in(cursor, options_seconds(options, "lookback", LOOKBACK_SECONDS));
    cursor->lookback = (int64_t)ceil(fmin(ticks, LONGEST_LOOKBACK));
    return ST_OK;
}

int64_t cursor_floor(const struct cursor *cursor, int64_t highest, double now)
{
    int64_t lowest = INT64_MIN, floor;
    if (cursor->field.kind != BIGQUERY_INTEGER) {
        /* One row dated in the future must not hide all that come before then. */
        int64_t present = (int64_t)ticks_in(cursor, now);
        highest = highest < present ? highest : present;
        lowest = (int64_t)ticks_in(cursor, FIRST_SECOND);
    }
    return __builtin_sub_overflow(highest, cursor->lookback, &floor) || floor < lowest ? lowest
                                                                                       : floor;
}

static const char *literal(struct arena *arena, enum bigquery_kind kind, int64_t ticks)
{
    if (kind == BIGQUERY_INTEGER)
        return string_of_integer(arena, ticks);
    int64_t fraction =
        kind == BIGQUERY_DATE ? 0 : (ticks % MICROSECONDS + MICROSECONDS) % MICROSECONDS;
    time_t second =
        kind == BIGQUERY_DATE ? ticks * SECONDS_PER_DAY : (ticks - fraction) / MICROSECONDS;
    struct tm time;
    gmtime_r(&second, &time);
    const char *day =
        arena_printf(arena, "%04d-%02d-%02d", time.tm_year + 1900, time.tm_mon + 1, time.tm_mday);
    if (kind == BIGQUERY_DATE)
        return arena_printf(arena, "DATE '%s'", day);
    return arena_printf(arena, "%s '%s %02d:%02d:%02d.%06d%s'", bigquery_kind_name(kind), day,
                        time.tm_hour, time.tm_min, time.tm_sec, (int)fraction,
                        kind == BIGQUERY_TIMESTAMP ? "+00" : "");
}

const char *cursor_condition(struct arena *arena, const struct cursor *cursor, int64_t floor)
{
    const char *name = bigquery_quote_name(arena, cursor->field.name);
    return arena_printf(arena, "%s IS NULL OR %s >= %s", name, name,
                        literal(arena, cursor->field.kind, floor));
}

const char *cursor_ticks_sql(struct arena *arena, const struct cursor *cursor)
{
    bool is_count = cursor->field.kind == BIGQUERY_INTEGER || cursor->field.kind == BIGQUERY_DATE;
    return sql_fill(arena, is_count ? "$x" : "toUnixTimestamp64Micro($x)",
                    sql_name(arena, cursor->field.name));
}

const char *cursor_version_sql(struct arena *arena, const struct cursor *cursor)
{
    const char *ticks =
        sql_fill(arena,
                 cursor->field.kind == BIGQUERY_INTEGER ? "$x"
                 : cursor->field.kind == BIGQUERY_DATE  ? "toInt64(toYYYYMMDD($x))"
                                                        : "toUnixTimestamp64Micro($x)",
                 sql_name(arena, cursor->field.name));
    /* Flipping the sign bit keeps the order. Version 0 would be open to a TTL's deletes. */
    return sql_fill(arena, "toUInt64(ifNull(bitXor(toUInt64($x), 9223372036854775808), 1))", ticks);
}
