/* jobs/load/file_headers.h: reads the starts, ends and footers of a page of files, for the survey.
 */
#ifndef JOBS_LOAD_FILE_HEADERS_H
#define JOBS_LOAD_FILE_HEADERS_H
#include "jobs/load/load.h"

struct candidate {
    struct source_file file;
    const char *head;
    const char *signature; /* Equal for Parquet files of one schema. */
    const char *clocks;    /* JSON: their top-level columns that are a Time, Null or INT96. */
    int64_t index;         /* Of the group; -1 for a file without rows. */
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
#endif
