/* rewriter/formats/file_kind.h: a file's format and compression, from its name and its first
 * bytes. Errors end the sentence "The file ...". No I/O. */
#ifndef REWRITER_FORMATS_FILE_KIND_H
#define REWRITER_FORMATS_FILE_KIND_H
#include "base/arena.h"

#define DELIMITED "delimited text"
#define SIGNATURE_BYTES 265 /* A tar archive's mark ends here. */

/* The format that a file's name suggests, or NULL. */
const char *format_from_name(struct arena *arena, const char *path);
/* "gzip" for x.csv.gz, and so on; NULL if the name does not say. */
const char *compression_from_name(const char *path);
/* Fails for the name of an archive or a spreadsheet. */
MUST_CHECK enum status file_name_check(struct arena *arena, const char *path, struct error *err);

/* start has the first bytes, and head the first lines. Text that is not JSON is DELIMITED. */
MUST_CHECK enum status format_from_content(struct span start, const char *head, const char **format,
                                           struct error *err);

bool format_is_delimited(const char *format);
bool format_is_json(const char *format);
bool format_is_text(const char *format);
#endif
