/* rewriter/types/far_times.h: times outside 1900 to 2299, on servers without FEATURE_FAR_TIMES.
 * Those store any ticks, but print and compute as if they were the nearest time that they know.
 * Later servers do the same outside the years 1 to 9999. */
#ifndef REWRITER_TYPES_FAR_TIMES_H
#define REWRITER_TYPES_FAR_TIMES_H
#include "rewriter/types/types.h"

#define FIRST_SECOND "-62135596800"     /* 0001-01-01 00:00:00 */
#define END_SECOND "253402300800"       /* 10000-01-01 00:00:00 */
#define FIRST_NEAR_SECOND "-2208988800" /* 1900-01-01 00:00:00 */
#define END_NEAR_SECOND "10413792000"   /* 2300-01-01 00:00:00 */

/* Whether the type, or one inside it, is a DateTime64. */
bool type_holds_far_times(const struct type *type);

/* 'YYYY-MM-DD hh:mm:ss' in UTC from seconds since 1970, exact in any year. */
const char *far_time_print(struct arena *arena, const char *seconds);

/* Such a text moved into 1900 to 2299 by whole cycles of the calendar, and the seconds it lost. */
#define CYCLE_SECONDS "12622780800"
#define YEAR_IN(text) "toInt64OrZero(substring(" text ", 1, 4))"
#define NEAR_TEXT(text) \
    "concat(toString(1900 + modulo(" YEAR_IN(text) " + 100, 400)), substring(" text ", 5))"
#define SECONDS_BEYOND_NEAR(text) "(intDiv(" YEAR_IN(text) " + 100, 400) - 5) * " CYCLE_SECONDS
#endif
