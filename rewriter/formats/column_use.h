/* rewriter/formats/column_use.h: where each column of a file goes, by COLUMNS, WHERE and the
 * table. That decides which types its text may be taken for. No I/O. */
#ifndef REWRITER_FORMATS_COLUMN_USE_H
#define REWRITER_FORMATS_COLUMN_USE_H
#include "parser/select_list.h"
#include "rewriter/types/text_forms.h"

struct column_use {
    const struct type *wanted; /* The type that it is stored as, if that is known. */
    bool is_stored;            /* As it is, under any name. */
    bool is_computed;          /* An expression reads it. */
    bool is_parsed;            /* By a function that expects the file's own spelling. */
    enum text_kinds kinds;     /* What its expressions allow it to be taken for. */
};

struct column_users {
    struct select_list columns;
    struct name_uses where;
    struct fields targets; /* The table's columns, or the declared schema. */
};

struct column_use column_use_of(struct arena *arena, const struct column_users *users,
                                const char *column);
#endif
