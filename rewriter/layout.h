/* rewriter/layout.h: how to read a group of files without changing a value. Text is read as text
 * and typed files with their own types; conversions come after, with checks. No I/O. */
#ifndef REWRITER_LAYOUT_H
#define REWRITER_LAYOUT_H
#include "rewriter/projection.h"
#include "rewriter/text_forms.h"

struct raw_column {
    const char *name;
    const char *sql; /* Over the table function's columns. NULL for a key=value folder. */
    const struct type *type;
};

/* Of CSV whose quotes are watched. See open_quote.h. */
struct quoting {
    char separator; /* 0 if they are not. */
    bool is_padded;
    size_t width;
    size_t check; /* Its index in the layout's checks. */
};

struct layout {
    const char *format;
    struct options settings;
    const char *structure;
    struct {
        struct raw_column *items;
        size_t count;
    } columns;
    const char *filter; /* For the rows that are data. May be NULL. */
    /* Select lists, each over the one before, that stand between the filtered rows and the columns
     * and checks. The server plans an alias anew at each use, and these only once. */
    struct strings steps;
    struct checks checks; /* Of whole rows, over the table function's columns. */
    bool is_delimited;    /* An empty cell reads as NULL, and \N as itself. */
    struct quoting quoting;
    const char *remark; /* For notes. */
};

/* Nullable text of a type yet to be told. */
const struct type *layout_text_type(struct arena *arena, enum text_kinds kinds);

/* A column may bear the name of one of the server's virtual columns, and would hide it. Readers
 * match names ignoring case, so this is the name to read it by. */
const char *layout_read_name(struct arena *arena, const char *name);

/* What follows FROM for the layout's columns. from is a table and its WHERE, and so is the result.
 */
const char *layout_after_steps(struct arena *arena, const struct layout *layout, const char *from);

/* Equal for layouts that read files the same way. */
const char *layout_key(struct arena *arena, const struct layout *layout);
struct layout layout_copy(struct arena *arena, const struct layout *layout);

/* For files that carry their schema. described is what DESCRIBE gave under typed_settings(). */
struct options layout_typed_settings(struct arena *arena);
struct layout layout_of_typed(struct arena *arena, const char *format, struct fields described);

/* Gives the schema's names to columns that the server has only numbered, as in Values. */
void layout_name_by_position(struct arena *arena, struct layout *layout, struct fields schema);

/* The format that a file's name suggests, or NULL. */
const char *format_from_name(struct arena *arena, const char *path);
/* "gzip" for x.csv.gz, and so on; NULL if the name does not say. */
const char *compression_from_name(const char *path);
/* From a file's first bytes. Text that is not JSON is DELIMITED. */
MUST_CHECK enum status format_from_content(const char *head, const char **format,
                                           struct error *err);
#define DELIMITED "delimited text"
bool format_is_delimited(const char *format);
bool format_is_json(const char *format);

/* The start of a delimited file, and what else is known. */
struct delimited_clues {
    const char *head;
    const char *format;
    bool format_is_given;
    struct options settings;    /* The statement's. */
    struct fields declared;     /* The schema option. */
    struct strings known_names; /* Of the schema and the target. */
};
/* A file of blank lines gives a layout without columns. */
MUST_CHECK enum status layout_of_delimited(struct arena *arena, const struct delimited_clues *clues,
                                           struct layout *layout, struct error *err);
#endif
