#include "jobs/poll/cursor.h"

#include "base/error.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/types/convert.h"

#include <math.h>
#include <time.h>

#define LOOKBACK_SECONDS 3600
#define LOOKBACK_OF_INTEGERS 100000
#define MICROSECONDS 1000000
#define SECONDS_PER_DAY 86400
#define FIRST_SECOND (-62135596800LL) /* 0001-01-01 */
#define LONGEST_LOOKBACK 9e18

static double ticks_in(const struct cursor_column *cursor, double seconds)
{
    return cursor->kind == TYPE_DATE ? seconds / SECONDS_PER_DAY : seconds * MICROSECONDS;
}

enum status cursor_of(struct fields columns, struct options options, struct cursor_column *cursor,
                      struct error *err)
{
    const char *name = options_text(options, "cursor", NULL);
    if (!name)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "A sync from this source needs cursor = '...', a column that grows as "
                         "rows are added or changed");
    const struct field *field = fields_find(columns, name);
    if (!field)
        return error_set(err, CH_THERE_IS_NO_COLUMN, "The source has no column %s for the cursor",
                         name);
    enum type_kind kind = field->type->kind;
    if (kind != TYPE_INTEGER && kind != TYPE_DATE && kind != TYPE_TIME)
        return error_set(err, CH_TYPE_MISMATCH,
                         "The cursor %s must be a TIMESTAMP, DATETIME, DATE or INT64", name);
    *cursor = (struct cursor_column){.name = field->name, .kind = kind};
    double ticks = kind == TYPE_INTEGER
                       ? options_seconds(options, "lookback", LOOKBACK_OF_INTEGERS)
                       : ticks_in(cursor, options_seconds(options, "lookback", LOOKBACK_SECONDS));
    cursor->lookback = (int64_t)ceil(fmin(ticks, LONGEST_LOOKBACK));
    return ST_OK;
}

int64_t cursor_floor(const struct cursor_column *cursor, int64_t highest, double now)
{
    int64_t lowest = INT64_MIN, floor;
    if (cursor->kind != TYPE_INTEGER) {
        /* Capped at the present, so that one row dated in the future does not hide the rows that
         * arrive before then. */
        int64_t present = (int64_t)ticks_in(cursor, now);
        highest = highest < present ? highest : present;
        lowest = (int64_t)ticks_in(cursor, FIRST_SECOND);
    }
    return __builtin_sub_overflow(highest, cursor->lookback, &floor) || floor < lowest ? lowest
                                                                                       : floor;
}

const char *cursor_ticks_sql(struct arena *arena, const struct cursor_column *cursor)
{
    return sql_fill(arena, cursor->kind == TYPE_TIME ? "toUnixTimestamp64Micro($x)" : "toInt64($x)",
                    sql_name(arena, cursor->name));
}

const char *cursor_version_sql(struct arena *arena, const struct cursor_column *cursor)
{
    const char *number = cursor->kind == TYPE_DATE ? sql_fill(arena, "toInt64(toYYYYMMDD($x))",
                                                              sql_name(arena, cursor->name))
                                                   : cursor_ticks_sql(arena, cursor);
    /* Flipping the sign bit keeps the order. Version 0 would be open to a TTL's deletes. */
    return sql_fill(arena, "toUInt64(ifNull(bitXor(toUInt64($x), 9223372036854775808), 1))",
                    number);
}

uint64_t cursor_version(const struct cursor_column *cursor, int64_t ticks)
{
    struct tm day;
    if (cursor->kind == TYPE_DATE && gmtime_r(&(time_t){ticks * SECONDS_PER_DAY}, &day))
        ticks = (day.tm_year + 1900) * 10000 + (day.tm_mon + 1) * 100 + day.tm_mday;
    return (uint64_t)ticks ^ (1ULL << 63);
}
