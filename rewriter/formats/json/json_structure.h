/* rewriter/formats/json/json_structure.h: the keys and nesting of JSON rows, from one example of
 * each kind.
 *
 * The server's own inference gives up on a number past 64 bits and on a field that is an object in
 * one row and a number in another. Here such a field is simply read as its JSON text. No I/O. */
#ifndef REWRITER_FORMATS_JSON_JSON_STRUCTURE_H
#define REWRITER_FORMATS_JSON_JSON_STRUCTURE_H
#include "rewriter/formats/column_use.h"
#include "rewriter/formats/read_plan.h"

#define MAX_JSON_COLUMNS 2000
#define MAX_JSON_NESTED_KEYS 300 /* An object with more is taken to have data for keys. */

struct json_structure;

struct json_structure *json_structure_new(struct arena *arena);
/* Before the first skeleton: keeps to what the server's reader can do. */
void json_structure_fit(struct json_structure *structure, struct features features);

struct json_reading {
    bool by_line; /* Slower, but a broken line is then a reject and not the end of the file. */
    struct text_encoding encoding;
};

/* The format that reads each row as one String, and that text as a row in UTF-8. */
const char *json_row_format(struct json_reading reading);
const char *json_row_sql(struct arena *arena, struct text_encoding encoding, const char *text);

/* A query for (skeleton, pattern) of each kind of row in a relation's column `json`. A skeleton is
 * the row with its values blanked, and a pattern is a hash that such rows share. */
const char *json_skeletons_sql(struct arena *arena, const char *relation);

/* Sets *changed if the structure grew. A row that is no JSON object becomes a bad record. */
MUST_CHECK enum status json_structure_add(struct json_structure *structure, const char *skeleton,
                                          const char *pattern, bool *changed, struct error *err);
bool json_structure_is_empty(const struct json_structure *structure);

/* The server reads "1.10" and 1.10 alike, so no check of the load can tell them apart. This is a
 * condition on `json` for the rows that may have the first where only the second has been seen.
 * NULL if no column takes its type from that. */
const char *json_quoted_number_sql(struct arena *arena, const struct json_structure *structure,
                                   const struct column_users *users);

/* Whether JSON functions take the rows apart. They pass over a key that the structure lacks, so
 * it must have seen every row. */
bool json_reads_whole_rows(const struct json_structure *structure, struct json_reading reading);

/* An object that is bound for a String is read as text, and one bound for a Map as a map. */
struct read_plan json_structure_read_plan(struct arena *arena, const struct json_structure *json,
                                          const struct column_users *users,
                                          struct json_reading reading);
#endif
