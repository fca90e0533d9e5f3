/* rewriter/formats/row_numbers.h: _row_number on servers where it cannot be used. There it is -1
 * for text, and for Parquet a malformed column that can crash the server. No I/O. */
#ifndef REWRITER_FORMATS_ROW_NUMBERS_H
#define REWRITER_FORMATS_ROW_NUMBERS_H
#include "base/arena.h"

/* Each yields a subquery with the table's columns, _path and _row_number. filter chooses files. */
const char *row_numbers_counted(struct arena *arena, const char *table, const char *filter);
/* Here _row_number is NULL, and the rows are read at full speed. */
const char *row_numbers_omitted(struct arena *arena, const char *table, const char *filter);

/* A condition for the rows from that number on. It fails the query if they have no numbers. */
const char *row_numbers_from(struct arena *arena, size_t first);
#endif
