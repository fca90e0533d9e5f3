/* jobs/export/export.h: EXPORT TABLE. The server writes each file under its final name, since
 * it can rename none; _SUCCESS says when they are all there.
 *
 *   plan ─► list the destination ─► write ─► remove what is replaced ─► _SUCCESS
 *   plan.c       destination.c      write.c         destination.c
 *
 * Every file's name holds the job's id, so a later attempt knows what an earlier one left. */
#ifndef JOBS_EXPORT_EXPORT_H
#define JOBS_EXPORT_EXPORT_H
#include "connectors/export.h"
#include "jobs/runtime/job.h"

#define SUCCESS_FILE "_SUCCESS"

struct export_format {
    const char *names; /* That the option may give. */
    const char *name;  /* The server's. */
    const char *extension;
    const char *settings;
};

struct exporter {
    struct job *job;
    struct arena *arena;
    const struct file_source_ops *files;
    const struct export_ops *destination;
    const struct export_dialect *dialect;
    struct file_session session;
    const char *folder; /* As paths are written, with a last slash. */
    const struct export_format *format;
    struct options settings; /* Of the inserts. */
    int64_t max_file_size;

    struct table table;    /* The exported one. */
    struct fields columns; /* Of the files. */
    struct fields keys;    /* Of the folders. */
    const char *selected;  /* A relation with a row for each that is exported. */
    /* The same, converted: column i is export_column(i), and key i is text in export_key(i). */
    const char *converted;
};

/* plan.c */
/* Asks the server nothing, and is enough for destination.c. */
MUST_CHECK enum status export_open(struct job *job, struct exporter *exporter, struct error *err);
MUST_CHECK enum status export_plan(struct exporter *exporter, struct error *err);
const char *export_column(struct arena *arena, size_t index);
const char *export_key(struct arena *arena, size_t index);
const char *export_column_list(const struct exporter *exporter);
/* The statement that declares the files as a table to their readers. */
const char *export_table_ddl(struct exporter *exporter);

/* destination.c */
struct contents {
    struct strings own;    /* The paths of this job's files. */
    struct strings others; /* The paths of other data files. */
    int64_t own_bytes;
    int64_t largest_own;
    bool has_success;
};
MUST_CHECK enum status export_list(struct exporter *exporter, struct contents *contents,
                                   struct error *err);
/* number is SQL's {_partition_id} or digits. below is "" or ends in a slash. */
const char *export_file_path(const struct exporter *exporter, struct arena *arena,
                             const char *below, const char *number);
MUST_CHECK enum status export_remove(struct exporter *exporter, struct strings paths,
                                     struct error *err);
/* Where the server may write cut files, tries it on a hidden one, and fails if it does. */
MUST_CHECK enum status export_check_writes(struct exporter *exporter, struct error *err);
MUST_CHECK enum status export_mark_success(struct exporter *exporter, struct error *err);
/* Runs an INSERT into the export's own folder, which it makes if that is what is missing. */
MUST_CHECK enum status export_insert(struct exporter *exporter, struct clickhouse_query *query,
                                     struct error *err);
struct table_name export_scratch(const struct exporter *exporter, const char *purpose);

/* write.c */
/* Writes the data files and counts their rows. With a script, only adds the SQL that would. */
MUST_CHECK enum status export_write(struct exporter *exporter, struct strings *script,
                                    struct error *err);
/* "INSERT INTO FUNCTION ..." up to what is inserted. */
MUST_CHECK enum status export_into(struct exporter *exporter, struct arena *arena, const char *path,
                                   const char **sql, struct error *err);
const char *export_row_size_sql(const struct exporter *exporter);

/* staged.c: the way for PARTITION BY, and for many files. */
MUST_CHECK enum status export_write_staged(struct exporter *exporter, struct strings *script,
                                           struct error *err);
/* Ends the job's queries. With `drops`, forgets what is staged too. */
MUST_CHECK enum status export_stop_queries(struct exporter *exporter, bool drops,
                                           struct error *err);
bool export_is_staged(const struct exporter *exporter);
void export_forget_staged(struct exporter *exporter);
#endif
