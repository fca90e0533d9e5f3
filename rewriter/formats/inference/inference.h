/* rewriter/formats/inference/inference.h: the types of a read plan's text and dates, learnt from
 * their values.
 *
 * A guess starts from a sample. The load checks every value against it, so a wrong guess costs a
 * second try and never a value. To correct one, ask for the values that break it, and learn from
 * those until there are none. No I/O: the caller runs the queries. */
#ifndef REWRITER_FORMATS_INFERENCE_INFERENCE_H
#define REWRITER_FORMATS_INFERENCE_INFERENCE_H
#include "rewriter/formats/column_use.h"
#include "rewriter/formats/read_plan.h"

struct inference;

/* What is known of where the columns go. */
struct destination {
    struct fields wanted; /* The declared schema, or else the existing table's columns. */
    bool is_declared;
    const struct table_clauses *clauses;
    const char *timezone; /* The option, or NULL. */
    const char *server_zone;
    struct text_locale locale; /* As far as the options give them. */
};

struct column_users destination_users(struct arena *arena, const struct destination *destination);

/* Borrows both. In the relation given to the functions below, column i is raw_name(i). */
struct inference *inference_new(struct arena *arena, const struct read_plan *read_plan,
                                const struct destination *destination);
const char *raw_name(struct arena *arena, size_t column);

/* NULL if there is nothing to learn. The sample reads only the start of the relation. */
const char *inference_sample_sql(struct arena *arena, const struct inference *inference,
                                 const char *relation);
const char *inference_misfits_sql(struct arena *arena, const struct inference *inference,
                                  const char *relation);
/* Where 1.234 is taken for 1234, a query for (file, such a value) of a file that does not itself
 * show that its numbers are written so. Else NULL. */
const char *inference_unproven_points_sql(struct arena *arena, const struct inference *inference,
                                          const char *relation, bool is_one_file);
#define INFERENCE_TRAIT_COLUMNS 5
/* Takes the rows of the sample or of the misfits. Returns whether a guess changed. */
bool inference_learn(struct inference *inference, struct rows rows);
/* Whether a second sample would tell more than the first. */
bool inference_wants_sample(const struct inference *inference);

/* For a column that is read as text but may yet show a type: a condition on a value that would
 * show one. Else NULL. */
const char *inference_surprise_sql(struct arena *arena, const struct inference *inference,
                                   size_t column);
/* For a column that a few values have made text, such as a total or a unit among numbers: a query
 * for the (file, row) of the first. Else NULL. */
const char *inference_outlier_sql(struct arena *arena, const struct inference *inference,
                                  size_t column, const char *relation);

/* Whether it is a spare column that has shown no value. */
bool inference_omits(const struct inference *inference, size_t column);
/* The other columns, with the types that they have turned out to have. */
struct fields inference_fields(struct arena *arena, const struct inference *inference);

/* How to read a column as type `to`: sql over the table function's columns replaces the plan's,
 * and has type `from` for convert(). */
struct reading {
    const char *sql;
    const struct type *from;
};
struct reading inference_reading(struct arena *arena, const struct inference *inference,
                                 size_t column, const char *sql, const struct type *to);
#endif
