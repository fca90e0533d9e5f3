/* connectors/hive/hive.h: one attempt's view of a Hive table.
 *
 *   table and partition names ─► prune ─► the chosen partitions ─► their files
 *          metastore.c          prune.c       metastore.c          folders.c
 *
 * formats.c says how each partition's files are read, and hive.c is the connector. */
#ifndef CONNECTORS_HIVE_HIVE_H
#define CONNECTORS_HIVE_HIVE_H
#include "connectors/files.h"
#include "connectors/hive/metastore.h"

/* The folder of a partition, or of a table that has none. */
struct hive_folder {
    const char *location;
    const char *format;
    const char *partition; /* As in struct source_file. */
};

struct hive_folders {
    struct hive_folder *items;
    size_t count;
};

struct hive {
    struct file_session *session;
    struct arena *arena;
    struct hive_table table;
    struct fields columns;
    struct fields keys;
    struct strings pruned;        /* The names of the partitions that WHERE leaves out. */
    struct strings choosing_keys; /* The partition keys that WHERE tests. */
    struct {
        struct read_plan *items;
        size_t count;
    } text_read_plans;
    json_t *formats; /* Of the storages seen so far. */
    struct hive_files *files;
};

/* prune.c: moves the names that WHERE rules out to hive->pruned. */
MUST_CHECK enum status hive_prune(struct hive *hive, struct strings *names, struct error *err);

/* replace.c */
MUST_CHECK enum status hive_approve_replacing(struct file_session *session,
                                              struct table_name staged, struct error *err);

/* formats.c. Errors end the sentence "The Hive table ...". */
/* Refuses a table whose files are not simply its rows. */
MUST_CHECK enum status hive_check_table(const struct hive_table *table, struct error *err);
MUST_CHECK enum status hive_format(struct hive *hive, const struct hive_storage *storage,
                                   const char **format, struct error *err);
MUST_CHECK enum status hive_read_plan(struct file_session *session, struct arena *arena,
                                      const struct source_file *file, struct read_plan *read_plan,
                                      struct error *err);
void hive_adjust(struct file_session *session, struct arena *arena, struct read_plan *read_plan);

/* folders.c */
MUST_CHECK enum status hive_list_files(struct hive *hive, struct hive_folders folders,
                                       int64_t *count, struct error *err);
MUST_CHECK enum status hive_read(struct file_session *session, struct arena *arena,
                                 const struct read_request *request, struct file_reader *reader,
                                 struct error *err);
#endif
