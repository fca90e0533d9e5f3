/* rewriter/formats/json_structure.h: the keys and nesting of JSON rows, from one example of each
 * kind.
 *
 * The server's own inference gives up on a number past 64 bits and on a field that is an object in
 * one row and a number in another. Here such a field is simply read as its JSON text. No I/O. */
#ifndef REWRITER_FORMATS_JSON_STRUCTURE_H
#define REWRITER_FORMATS_JSON_STRUCTURE_H
#include "rewriter/formats/column_use.h"
#include "rewriter/formats/read_plan.h"

#define MAX_JSON_COLUMNS 2000
#define MAX_JSON_NESTED_KEYS 300 /* An object with more is taken to have data for keys. */

struct json_structure;

struct json_structure *json_structure_new(struct arena *arena);
/* Before the first skeleton: keeps to what the server's reader can do. */
void json_structure_fit(struct json_structure *structure, struct features features);

/* A query for the distinct skeletons of the rows in a relation's column `json`: the same text with
 * each value blanked. */
const char *json_skeletons_sql(struct arena *arena, const char *relation);

/* Sets *changed if the shape had to grow. A skeleton that is not a JSON object is ignored. */
MUST_CHECK enum status json_structure_add(struct json_structure *structure, const char *skeleton,
                                          bool *changed, struct error *err);

/* users tell the types that columns are bound for, where they are known: an object bound for a
 * String is read as text, and one bound for a Map as a map. by_line reads each line by itself,
 * which is slower, so that a broken one is a reject and not the end of the file. */
struct read_plan json_structure_read_plan(struct arena *arena, const struct json_structure *json,
                                          const struct column_users *users, bool by_line);
#endif
