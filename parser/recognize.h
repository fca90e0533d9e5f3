/* parser/recognize.h: is this query ours? Runs on every request, so it allocates nothing and
 * reads as little as it can. Data that follows an INSERT is never looked at. */
#ifndef PARSER_RECOGNIZE_H
#define PARSER_RECOGNIZE_H
#include "base/base.h"

/* The longest statement that chgate reads. A longer SELECT is forwarded unsearched. */
#define MAX_STATEMENT_SIZE MIB

enum verdict {
    VERDICT_FORWARD,
    VERDICT_UNDECIDED, /* Only for an incomplete text: ask again with more. */
    VERDICT_STATEMENT, /* It starts like one of ours, whether or not it parses. */
    VERDICT_CALL,      /* A query that calls chgate(...). */
};

/* text is the whole query if complete, else its beginning. */
enum verdict recognize(struct span text, bool complete);

/* Whether it is an IMPORT FROM upload, whose request body is data and not more SQL. */
bool recognize_upload(struct span text);

/* Finds the next "chgate(". Leaves rest just past the bracket and returns where the word starts,
 * or NULL. */
const char *recognize_next_call(struct span *rest);
#endif
