/* connectors/table_formats.h: refuses the files of Delta Lake, Iceberg and Hudi tables. Such a
 * table keeps the files of its earlier versions beside those of the present one. */
#ifndef CONNECTORS_TABLE_FORMATS_H
#define CONNECTORS_TABLE_FORMATS_H
#include "connectors/files.h"

/* Starts with session and pattern set. */
struct table_search {
    struct file_session *session;
    const char *pattern;
    struct strings globs; /* For metadata that the listing itself would not show. */
    size_t folders;       /* How many those are for. */
};

/* Call for each listed path. Fails if it is a table's metadata. */
MUST_CHECK enum status table_search_add(struct table_search *search, const char *path,
                                        struct error *err);
/* Looks for metadata beside the listed files, once in a job. */
MUST_CHECK enum status table_search_finish(struct table_search *search, listing_sql_fn *listing_sql,
                                           struct error *err);
#endif
