/* rewriter/formats/csv/simple_lines.h: CSV in which each line is a row, each separator ends a cell,
 * and quotes only enclose whole cells other than \N. Splitting such lines gives the cells that the
 * server's CSV reader would, in a third of its time. Every line is checked as it is read. No I/O.
 */
#ifndef REWRITER_FORMATS_CSV_SIMPLE_LINES_H
#define REWRITER_FORMATS_CSV_SIMPLE_LINES_H
#include "rewriter/formats/csv/csv_sniff.h"

#define LINE_IS_NOT_SIMPLE "chgate: a line needs the CSV reader"

/* Sets the plan's `lines` from the file's head. */
void simple_lines_find(struct arena *arena, const struct delimited_clues *clues,
                       const struct csv_sniff *sniffed, struct read_plan *read_plan);

/* Keeps what also holds for another file that is read by the same plan. */
void simple_lines_unite(struct simple_lines *lines, struct simple_lines other);

/* from reads `line String`, and ends in a WHERE. So does the result, which has the columns of the
 * plan's structure and throws LINE_IS_NOT_SIMPLE. */
const char *simple_lines_split(struct arena *arena, const struct read_plan *read_plan,
                               const char *from);
#endif
