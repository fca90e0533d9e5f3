/* rewriter/types/convert_scalar.h: conversions between plain types, for convert.c. Private. */
#ifndef REWRITER_TYPES_CONVERT_SCALAR_H
#define REWRITER_TYPES_CONVERT_SCALAR_H
#include "rewriter/types/convert.h"

/* Conditions are NULL where they cannot hold. */
struct scalar {
    const char *value;
    const char *invalid;
    const char *below;
    const char *above;
    const char *lowest; /* What to clamp to. */
    const char *highest;
    const char *rounded;
    const char *dropped;
    bool exclusive; /* At most one of the conditions holds. */
};

/* Integers, decimals, dates and times are all a count of 10^-scale. The bounds are decimal digits,
 * since they need up to 256 bits. */
struct grid {
    const char *integer_type;
    int scale;
    const char *min;
    const char *max;
};

/* value, lowest and highest come out as to's integer type. */
struct scalar grid_rescale(struct arena *arena, const char *ticks, struct grid from,
                           struct grid to);
/* Applies a template to value, lowest and highest. */
struct scalar scalar_wrap(struct arena *arena, struct scalar scalar, const char *template);
const char *digits_shift(struct arena *arena, const char *digits, int places);
struct grid number_grid(struct arena *arena, const struct type *type);

/* Names a value within body. An alias would not do: the server expands each use of one, and then
 * takes a second to plan a single column. */
#define LET(name, value, body) "(arrayMap(" name " -> " body ", [" value "])[1])"

enum range_policy range_policy_for(const struct converter *converter, const struct type *to);

const char *sql_type_literal(struct arena *arena, const struct type *type);
const char *sql_cast(struct arena *arena, const char *sql, const struct type *type);

/* Both types are plain. False if there is no such conversion. */
bool convert_scalar(const struct converter *converter, const char *sql, const struct type *from,
                    const struct type *to, struct scalar *out);
/* Each takes sql that is never NULL. from is a number or a String. */
struct scalar convert_to_number(struct arena *arena, const char *sql, const struct type *from,
                                const struct type *to);
/* A DateTime64 as it is, with the conditions under which it lies outside the years 1 to 9999. */
struct scalar keep_time(const struct converter *converter, const char *sql,
                        const struct type *type);
/* from is temporal, a String, or a number of seconds. */
struct scalar convert_to_temporal(const struct converter *converter, const char *sql,
                                  const struct type *from, const struct type *to);
#endif
