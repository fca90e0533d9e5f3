#include "connectors/bigquery/values.h"

#include "rewriter/types/convert_scalar.h"
#include "rewriter/types/text_forms.h"

#define HOURS "([01][0-9]|2[0-3])"
#define CLOCK HOURS ":([0-5][0-9])(?::([0-5][0-9])(?:[.]([0-9]{1,6}))?)?"
#define DAY "([0-9]{4}-[0-9]{2}-[0-9]{2})"
#define ZONE " ?(?:[Zz]|UTC|([+-])(0[0-9]|1[0-4])(?::?([0-5][0-9]))?)?"

/* clang-format off */
/* Microseconds since 1970, or NULL, from the groups of DAY, CLOCK and ZONE. Unlike the functions
 * for dates, this one refuses 30 February, and knows every year on every server. */
#define TICKS(pattern, text) \
    LET("g", "extractGroups(" text ", '^" pattern "$')", \
        "if(g[1] >= '0001', (toModifiedJulianDayOrNull(g[1]) - 40587) * 86400000000 + " \
        "(toInt64OrZero(g[2]) * 3600 + toInt64OrZero(g[3]) * 60 + toInt64OrZero(g[4]) + " \
        "if(g[6] = '-', 60, -60) * (toInt64OrZero(g[7]) * 60 + toInt64OrZero(g[8]))) * 1000000 + " \
        "toInt64OrZero(rightPad(g[5], 6, '0')), NULL)")
#define MOMENT(ticks) \
    LET("t", ticks, "if(t BETWEEN -62135596800000000 AND 253402300799999999, " \
                    "reinterpret(assumeNotNull(t), 'DateTime64(6, \\'UTC\\')'), NULL)")

/* Each reads the text $x, and gives NULL if it is no such value. The general conversions take
 * other spellings than BigQuery does. */
static const char *const parsers[BIGQUERY_RECORD] = {
    [BIGQUERY_INTEGER] = "if(toString(toInt64OrZero($x)) = $x OR match($x, '^[+-]?[0-9]{1,18}$'), "
                         "toInt64OrZero($x), NULL)",
    [BIGQUERY_FLOAT] = "if(isInfinite(toFloat64OrZero($x)) AND match($x, '[0-9]'), NULL, "
                       "toFloat64OrNull($x))",
    [BIGQUERY_BOOLEAN] = "if(match($x, '(?i)^(true|false|yes|no|[tfyn01])$'), "
                         "match($x, '(?i)^[ty1]'), NULL)",
    [BIGQUERY_BYTES] = "if(match($x, '^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$'), "
                       "tryBase64Decode($x), NULL)",
    [BIGQUERY_DATE] = "intDiv(" TICKS(DAY, "$x") ", 86400000000)",
    [BIGQUERY_TIME] = "if(match($x, '^" CLOCK "$'), "
                      "toTime64OrZero(if(length($x) = 5, concat($x, ':00'), $x), 6), NULL)",
    [BIGQUERY_DATETIME] = MOMENT(TICKS(DAY "(?:[Tt ]" CLOCK ")?", "$x")),
    /* A time of day is required, and a number counts seconds since 1970. */
    [BIGQUERY_TIMESTAMP] = MOMENT("if(match($x, '^-?[0-9]{1,12}([.][0-9]{1,6})?$'), "
                                  "reinterpret(toDecimal64OrZero($x, 6), 'Int64'), "
                                  TICKS(DAY "[Tt ]" CLOCK ZONE, "replaceAll($x, '/', '-')") ")"),
};

/* The server drops the digits past the scale, and checks no precision. */
#define DECIMAL \
    LET("d", "toDecimal%dOrNull($x, %d)", \
        "if(match($x, '^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,3})?$') AND " \
        SIGNIFICANT_DIGITS("$x") " = " SIGNIFICANT_DIGITS("toString(d)") " AND " \
        "match(toString(d), '^-?(0|[0-9]{0,%d})([.]|$)'), d, NULL)")
/* clang-format on */

const char *bigquery_parser_sql(struct arena *arena, const struct bigquery_field *field)
{
    if (!field->precision)
        return parsers[field->kind];
    return arena_printf(arena, DECIMAL, field->precision - field->scale,
                        field->precision > 38 ? 256 : 128, field->scale);
}
