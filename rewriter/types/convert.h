/* rewriter/types/convert.h: SQL that takes a value from one type to another, with the conditions
 * under which it does not arrive as it was. The server's own casts wrap, clamp and guess, so none
 * of them is trusted with a value that has not been checked. */
#ifndef REWRITER_TYPES_CONVERT_H
#define REWRITER_TYPES_CONVERT_H
#include "parser/ast.h"
#include "rewriter/sql/features.h"
#include "rewriter/sql/template.h"
#include "rewriter/types/types.h"

enum range_policy { RANGE_ERROR, RANGE_CLAMP, RANGE_NULL };

/* When a DateTime64 that keeps its scale is checked for the years 1 to 9999. */
enum year_check {
    YEARS_IF_CONVERTED,
    YEARS_NEVER, /* A later conversion does it. */
    YEARS_ALWAYS,
};

struct converter {
    struct arena *arena;
    enum range_policy out_of_range;
    bool nulls_become_defaults;
    bool refuses_codes;      /* Text such as 007 or +49 is no number. */
    const char *timezone;    /* The option; NULL if it was not given. */
    const char *server_zone; /* Of columns that name none. */
    struct strings skipped;  /* Gathers the nested fields that the target lacks. */
    int depth;
    bool counts_dropped; /* Gives FLAW_DROPPED. */
    enum year_check year_check;
    bool plans_slowly;
    bool lacks_far_times;        /* See far_times.h. */
    enum range_policy far_times; /* Stands in for out_of_range where a DateTime64 is then made. */
};

enum flaw {
    /* The row cannot be stored. */
    FLAW_INVALID,
    FLAW_OUT_OF_RANGE,
    FLAW_NULL,
    FLAW_ROUNDED, /* A float has more places than the Decimal. */
    /* It is stored changed, as the options allow, and must be counted. */
    FLAW_CLAMPED,
    FLAW_NULLED,
    FLAW_DEFAULTED,
    FLAW_DROPPED, /* The JSON type leaves out a null or an empty object. */
    FLAW_KINDS,
};

static inline bool flaw_is_fatal(enum flaw flaw)
{
    return flaw < FLAW_CLAMPED;
}

struct conversion {
    const char *value;             /* Never throws. Meaningless where a fatal flaw holds. */
    const char *flaws[FLAW_KINDS]; /* Conditions that are never NULL; absent if impossible. */
};

/* Reads out_of_range, nulls and timezone. */
struct converter converter_of(struct arena *arena, struct options options, const char *server_zone);

/* Keeps to what the server can hold and show. */
void converter_fit(struct converter *converter, struct features features);

/* SQL for a value as an error should quote it. */
const char *converter_shown(const struct converter *converter, const char *sql,
                            const struct type *type);

/* sql is evaluated several times, so it should be a name. path names the column in errors and in
 * skipped. Fails if no value of one type could be told to be a value of the other. */
MUST_CHECK enum status convert(struct converter *converter, const char *path, const char *sql,
                               const struct type *from, const struct type *to,
                               struct conversion *out, struct error *err);

/* Either may be NULL, which stands for false in both. */
const char *sql_or(struct arena *arena, const char *a, const char *b);
const char *sql_and(struct arena *arena, const char *a, const char *b);
#endif
