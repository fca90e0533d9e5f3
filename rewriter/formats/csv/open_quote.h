/* rewriter/formats/csv/open_quote.h: SQL that finds a CSV quote that is never closed. The server
 * ends one at the end of the file. In any column but the last, the row then lacks fields. No I/O.
 */
#ifndef REWRITER_FORMATS_CSV_OPEN_QUOTE_H
#define REWRITER_FORMATS_CSV_OPEN_QUOTE_H
#include "rewriter/formats/read_plan.h"

/* Sets the plan's quoting, and adds its check: a guess from the last cell alone, for readers that
 * cannot scan the file. */
void open_quote_watch(struct arena *arena, char separator, bool is_padded,
                      struct read_plan *read_plan);

/* A condition that holds for every last cell that may be one, and for few others. */
const char *open_quote_suspect_sql(struct arena *arena, const struct read_plan *read_plan);

/* lines follows FROM, and has line, _path and _row_number. Yields (file, line number, whether text
 * follows that line) for each file that ends inside a quote. */
const char *open_quote_scan_sql(struct arena *arena, const struct read_plan *read_plan,
                                const char *lines);
#endif
