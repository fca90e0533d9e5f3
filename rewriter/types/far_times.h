/* rewriter/types/far_times.h: times outside 1900 to 2299, on servers without FEATURE_FAR_TIMES.
 * Those store any ticks, but print and compute as if they were the nearest time that they know. */
#ifndef REWRITER_TYPES_FAR_TIMES_H
#define REWRITER_TYPES_FAR_TIMES_H
#include "rewriter/types/types.h"

#define FIRST_NEAR_SECOND "-2208988800" /* 1900-01-01 00:00:00 */
#define END_NEAR_SECOND "10413792000"   /* 2300-01-01 00:00:00 */

/* Whether the type, or one inside it, is a DateTime64. */
bool type_holds_far_times(const struct type *type);

/* Exact in any year, and in UTC: 'YYYY-MM-DD hh:mm:ss' from seconds since 1970, and back. */
const char *far_time_print(struct arena *arena, const char *seconds);
const char *far_time_parse(struct arena *arena, const char *text);
#endif
