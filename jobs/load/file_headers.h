/* jobs/load/file_headers.h: reads the starts, ends and footers of a page of files. */
#ifndef JOBS_LOAD_FILE_HEADERS_H
#define JOBS_LOAD_FILE_HEADERS_H
#include "jobs/load/load.h"

struct candidate {
    struct source_file file;
    const char *head;      /* The first lines, in UTF-8. NULL if they are not needed. */
    struct span start;     /* The first bytes. */
    const char *signature; /* Equal for Parquet files of one schema. */
    /* JSON: the Parquet type of each column that is a Time, Null or INT96. */
    const char *odd_columns;
    size_t leaves; /* Of a Parquet file: its scalar columns, at any depth. */
    int64_t index; /* Of the group; -1 for a file without rows. */
};

struct page {
    struct load *load;
    struct arena *arena;
    struct candidate *items;
    size_t count;
    json_t *by_path;
    json_t *described; /* Signature and keys to group, across pages. */
};

/* Sets each candidate's format, and its head or signature. Fails for a file that is cut short. */
MUST_CHECK enum status read_file_headers(struct page *page, struct error *err);

/* After files that are known by their names could not be read: if the first bytes of one show that
 * it is something else, makes err say so. */
void explain_unreadable(struct load *load, struct arena *arena, struct strings paths,
                        struct error *err);
#endif
