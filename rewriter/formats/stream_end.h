/* rewriter/formats/stream_end.h: SQL that finds compressed files that were cut short. The server
 * takes the end of a zstd or lz4 file for the end of its data, wherever that comes. No I/O. */
#ifndef REWRITER_FORMATS_STREAM_END_H
#define REWRITER_FORMATS_STREAM_END_H
#include "base/arena.h"

/* Whether the file's name says that it is compressed in one of those ways. */
bool stream_end_needs_checking(const char *path);

/* lines follows FROM, and has the compressed bytes as line, with _row_number. file is SQL for a
 * row's path. Yields the path of one file whose stream does not end, or nothing. */
const char *stream_cut_short_sql(struct arena *arena, const char *file, const char *lines);
#endif
