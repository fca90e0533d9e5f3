/* rewriter/tables/projection.h: WHERE, COLUMNS and the conversion to a table's columns, as SQL over
 * any relation of typed columns. No I/O: the caller runs what this writes.
 *
 *   1. Fill a struct projection, and DESCRIBE projection_probe() to get `outputs`.
 *   2. projection_match() them to the table.
 *   3. Run projection_insert(GUARD_ALL). Clean data is now loaded, in one pass.
 *   4. If a check threw, projection_find() names the rows that cannot be stored and
 *      projection_count_changes() counts the allowed changes; then insert with a laxer guard.
 *
 * Names that start with HIDDEN_PREFIX are ours. */
#ifndef REWRITER_TABLES_PROJECTION_H
#define REWRITER_TABLES_PROJECTION_H
#include "rewriter/tables/table.h"
#include "rewriter/types/convert.h"

#define HIDDEN_PREFIX "_chgate_"
/* A relation must have these two for projection_find: a String, and a row's index from 0 or NULL.
 */
#define HIDDEN_FILE "_chgate_file"
#define HIDDEN_ROW "_chgate_row"
#define HIDDEN_UNSELECTED "_chgate_unselected"

struct check {
    const char *condition;
    enum flaw flaw;
    const char *column; /* "" if it is about the whole row. */
    const char *value;  /* SQL for the value to show. */
    /* Ends the sentence "The value ...", or follows a count in notes. If it is empty, value yields
     * three lines: the field's path, the reason and the value. */
    const char *reason;
};

struct checks {
    struct check *items;
    size_t count;
};

/* A source column, as SQL over the relation. */
struct input {
    const char *name;
    const struct type *type;
    const char *sql;
    bool absent;         /* These rows lack it, so the table's DEFAULT applies. */
    bool blank_is_empty; /* In CSV, an empty cell is NULL only where NULL can be stored. */
    bool incidental;     /* Such as _file: there for expressions, but not stored by itself. */
};

struct projection {
    struct arena *arena;
    struct {
        struct input *items;
        size_t count;
    } inputs;
    struct checks input_checks; /* Over the relation. */
    struct fields texts;        /* Its columns of text, whose checks may be merged. */
    struct strings carried;     /* Columns of the relation that are stored as they are. */
    const char *columns;        /* The statement's COLUMNS and WHERE, or NULL. */
    const char *where;
    bool matches_undotted; /* An output that the table lacks may fill its undotted_name(). */
    int64_t max_rows;      /* 0: all. */
    /* The rows that WHERE rejects stay. With names_values, HIDDEN_UNSELECTED is 1 for them. */
    bool keeps_unselected;
    bool names_values; /* projection_select gives each its projection_value_name(). */

    /* Set by projection_match. */
    struct fields outputs;
    bool plans_slowly; /* The server lacks FEATURE_LINEAR_PLANNING. */
    struct strings targets;
    struct strings values;
    struct checks checks;
    struct strings skipped; /* Source columns that the table lacks. */
    size_t guarded;         /* The value that carries the guard. */
};

/* Adds a check for each flaw of a conversion of `value` to that type. */
void checks_add(const struct converter *converter, struct checks *checks,
                const struct conversion *conversion, const char *column, const char *value,
                const struct type *to);

/* A query with the user's expressions and no data or secret, so its errors may be shown. NULL if
 * there are no expressions. */
const char *projection_probe(const struct projection *projection);
/* The columns that come out, given what DESCRIBE said of the probe (nothing, if there was none). */
MUST_CHECK enum status projection_outputs(const struct projection *projection,
                                          struct fields described, struct fields *outputs,
                                          struct error *err);

/* select_list_check() of COLUMNS against these inputs. */
MUST_CHECK enum status exceptions_check(struct arena *arena, const char *columns,
                                        struct fields inputs, struct error *err);

/* a_b for a.b, with more underscores if an output has that name. */
const char *undotted_name(struct arena *arena, struct fields outputs, const char *name);

/* Matches by name, ignoring case. Fails if a column of the table would be left without a value. */
MUST_CHECK enum status projection_match(struct projection *projection, struct converter *converter,
                                        struct fields outputs, struct columns table,
                                        struct error *err);

#define CHECK_FAILED "chgate: a check failed" /* What a guard throws. */

enum guard {
    GUARD_ALL,     /* Throws on any flaw. */
    GUARD_FATAL,   /* Throws on a fatal flaw. */
    GUARD_SKIPPING /* Leaves out the rows that have a fatal flaw. */
};

const char *projection_value_name(struct arena *arena, size_t index);
/* Yields the columns `targets`, then `carried`. */
const char *projection_select(const struct projection *projection, const char *relation,
                              enum guard guard);
const char *projection_insert(const struct projection *projection, struct table_name into,
                              const char *relation, enum guard guard);
/* Rows of (file, row from 1, index in checks, value) that have a fatal flaw. */
const char *projection_find(const struct projection *projection, const char *relation,
                            int64_t limit);
/* One row with a count for each check, 0 for the fatal ones. NULL if all are fatal. */
const char *projection_count_changes(const struct projection *projection, const char *relation);
#endif
