/* rewriter/formats/typed/out_of_range_dates.h: dates and times in ORC and Parquet that lie far from
 * the present, as the 9999-12-31 and 0001-01-01 that stand for "always". No I/O. */
#ifndef REWRITER_FORMATS_TYPED_OUT_OF_RANGE_DATES_H
#define REWRITER_FORMATS_TYPED_OUT_OF_RANGE_DATES_H
#include "base/error.h"
#include "rewriter/formats/read_plan.h"

/* The server reads ORC and INT96 timestamps as nanoseconds, which end in 1677 and 2262. */
bool may_hold_far_times(struct arena *arena, const struct read_plan *read_plan,
                        const struct type *type);
bool far_time_was_met(const struct error *err);

/* Reads them as microseconds. Finer digits are a flaw, which with may_cut is only counted. int96
 * names the columns of a Parquet file that have that type. */
void read_plan_reach_far_times(struct arena *arena, struct read_plan *read_plan,
                               struct strings int96, bool may_cut);

/* Hive counts the days before 15 October 1582 by the Julian calendar and Spark 3 does not, and the
 * server does not say which wrote a file. Makes those dates a flaw, except either's 0001-01-01. */
void read_plan_doubt_early_dates(struct arena *arena, struct read_plan *read_plan);

/* The ORC and Arrow readers can match names ignoring case, and so read a column a second time by
 * this one. It is the same if the name has no ASCII letter. */
const char *respelled_name(struct arena *arena, const char *name);
#endif
