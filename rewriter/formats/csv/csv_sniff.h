/* rewriter/formats/csv/csv_sniff.h: the separator and the header of a CSV or TSV file, told from
 * its first lines. No I/O. */
#ifndef REWRITER_FORMATS_CSV_CSV_SNIFF_H
#define REWRITER_FORMATS_CSV_CSV_SNIFF_H
#include "rewriter/formats/read_plan.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define HEAD_BYTES 131072
#define HEAD_LINES 50 /* What a head has, besides the lines that the settings skip. */

struct csv_sniff {
    char separator;
    struct rows records; /* Cells are unquoted and trimmed. */
    size_t usual_width;
    size_t agreeing; /* Records of that width. */
    bool has_quotes; /* Around a name, or around a cell that needs them. Others may be text. */
    bool is_padded;  /* As in: a, "b" */

    bool is_marked; /* It starts with a byte order mark. */
    bool has_title;
    bool has_header;
    bool header_is_no_data; /* It has no number or date, and the rows do. */
    size_t first;           /* The header's record, or else the first of the data. */
    size_t width;           /* 0 for a file of blank lines. */
    size_t named_width;     /* Without the empty names at the end of the header. */
};

size_t csv_skipped_lines(struct options settings);

/* An error ends the sentence "The file ...". */
MUST_CHECK enum status csv_sniff(struct arena *arena, const struct delimited_clues *clues,
                                 struct csv_sniff *sniffed, struct error *err);
#endif
