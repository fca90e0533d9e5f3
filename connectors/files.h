/* connectors/files.h: a source that comes down to files that ClickHouse reads. It supplies a list
 * of them and the SQL that reads some; jobs/load does the rest, the same for every source. */
#ifndef CONNECTORS_FILES_H
#define CONNECTORS_FILES_H
#include "base/json.h"
#include "connectors/clickhouse/client.h"
#include "connectors/connector.h"
#include "rewriter/formats/read_plan.h"

/* Why a listed file is not loaded. */
enum unused {
    FILE_IS_EMPTY,
    FILE_IS_PASSED_OVER, /* Hidden, or no data by its name. History must know that it is there. */
};

struct source_file {
    const char *path;    /* As the server's _path has it. */
    const char *version; /* Changes when the content does. */
    int64_t size;
    const char *format;    /* NULL: by the option, the name or the content. */
    const char *partition; /* A JSON object of column names to text or null. NULL for none. */
};

struct source_files {
    struct source_file *items;
    size_t count;
};

/* One attempt's use of a source. */
struct file_session {
    struct arena *arena;
    const struct source *source;
    const struct table_clauses *clauses;
    const struct table *target;
    struct clickhouse *clickhouse;
    const struct stop *stop;
    const char *job_id;
    bool is_sync;
    bool allows_empty;
    const char *cluster;       /* Read through the ...Cluster function, or NULL. */
    struct table_name scratch; /* Tables whose names start like this are dropped afterwards. */

    /* The source's part of the checkpoint. save() puts it on disk. Not encrypted. */
    json_t *memory;
    enum status (*save)(struct file_session *session, struct error *err);
    void (*note)(struct file_session *session, const char *key, const char *text);
    void (*phase)(struct file_session *session, const char *phase);
    enum status (*add_file)(struct file_session *session, const struct source_file *file,
                            struct error *err);
    enum status (*add_unused)(struct file_session *session, const struct source_file *file,
                              enum unused why, struct error *err);
    /* For a source that mirrors: the partition exists, with or without files, so it is not a
     * dropped one. The table keeps what it has of one that WHERE leaves out. */
    enum status (*add_partition)(struct file_session *session, const char *partition,
                                 bool is_left_out, struct error *err);
    /* For a source that mirrors: the files `after` took the place of those `before`, with the same
     * rows. Give each file as list would have then, and the oldest compaction first. It only saves
     * a reload, and is ignored unless the table holds all of `before` in those versions. */
    void (*add_compaction)(struct file_session *session, struct source_files before,
                           struct source_files after);
    /* Set in EXPLAIN: change nothing, and add here what would be done first. */
    struct strings *script;
    bool is_preview; /* Only the first rows are wanted, and nothing may be billed. */

    /* Set by list. */
    void *state;
    const char *origin; /* The host that paths are on, and any query string that they share. NULL
                           for a table that is recorded as a whole. */
    struct fields declared; /* The source's own schema, if it has one. */
    struct table_hints hints;
    const char *pattern;    /* The glob that was listed, written as paths are. May be NULL. */
    double listing_seconds; /* Set if the server can read the files by listing that glob again. */
    const char *root;       /* What paths have before a relative pattern. May be NULL. */
    bool where_pushed_down; /* WHERE chose whole files, and has nothing to say about their rows. */
    bool knows_rows;        /* Then its Parquet files must hold expected_rows in all. */
    int64_t expected_rows;
    bool is_partial;  /* In a preview: the source may have more rows than the listed files. */
    bool is_outdated; /* It repeated an earlier attempt's listing, so a sync lists again at once. */
};

struct read_request {
    struct strings paths; /* At most MAX_PATHS_PER_READ. */
    const char *format;
    /* NULL: the server infers it from the one path, and the result is only described. */
    const char *structure;
    struct options settings;
    int64_t needed_rows; /* 0: all of them. */
    bool is_load;        /* It is the load itself, so a file that has gone must be an error. */
    bool spread;         /* That load may use a cluster, and read in any order. */
    bool
        by_listing; /* The caller notices a file that has gone, and has the server list them all. */
    bool stays_compressed;
    bool counts_rows; /* The server gives this format no _row_number, and it is needed. */
};

extern const struct read_request listing_request; /* One row for each file, which is not read. */

/* It is also the most keys that the server looks up for `_path IN (...)` without a listing. */
#define MAX_PATHS_PER_READ 1000

/* A table with the structure's columns, _path and _row_number. */
struct file_reader {
    const char *table;
    const char *filter; /* May be NULL. */
};

struct file_readers {
    struct file_reader *items;
    size_t count;
};
/* Every reader of a table function goes through this. Where the server does not number rows, it
 * does so itself, unless the request is spread. */
struct file_reader reader_numbered(struct arena *arena, const struct file_session *session,
                                   const struct read_request *request, struct file_reader reader);
/* A glob passes over a file that has gone. This makes the load fail if `listing`, a table of the
 * files in the format One, lacks one of the request's paths. `path` is the expression for them. */
struct file_reader reader_guarded(struct arena *arena, const struct read_request *request,
                                  const char *listing, const char *path, struct file_reader reader);
struct file_reader readers_unite(struct arena *arena, struct file_readers readers);

/* A request's body, as it arrives. */
struct upload {
    int fd;               /* Blocking. Reaches its end when the body does. */
    atomic_bool complete; /* Set before fd ends, unless the body was cut short. */
    const char *encoding;
};

struct file_source_ops {
    bool is_table;  /* Importing it twice is refused as a whole, before list. */
    bool is_upload; /* It can be read only once, and has receive and finish. */
    /* Its files are made for one load and last only until finish, so they are published in one
     * step. It has describe. */
    bool is_snapshot;
    /* It knows which rows belong to which of its partitions, and has approve_replacing. */
    bool has_partitions;
    /* It is a table, so a sync follows its changed and vanished files with no option. The option
     * on_missing_file then speaks only of dropped partitions. list sets origin. */
    bool mirrors;
    bool keeps_dropped_partitions; /* Unless that option says otherwise. */
    double interval_seconds;       /* A sync's default, if not the usual one. */

    /* On the statement's thread: takes the request's body. */
    enum status (*receive)(struct file_session *session, struct upload *upload, struct error *err);
    /* Sets declared and hints ahead of a costly list, so that a mismatch fails before it. */
    enum status (*describe)(struct file_session *session, struct error *err);
    /* Calls add_file for each file that holds data. A table source that is declared and empty
     * may list none. Repeated at each attempt, and then must give the same paths. */
    enum status (*list)(struct file_session *session, struct error *err);
    /* Optional, for a snapshot whose files cost something to make. list then adds units, such as
     * partitions, in place of files, and they are what the ledger records. This gets the units that
     * are to be loaded, if there are any, and calls add_file for their files, of which a unit may
     * have none. read must give each row its unit's path as _path. A unit's version must have been
     * read before its rows are. */
    enum status (*fetch)(struct file_session *session, struct source_files units,
                         struct error *err);
    enum status (*read)(struct file_session *session, struct arena *arena,
                        const struct read_request *request, struct file_reader *reader,
                        struct error *err);
    /* Optional: plans the reading of a format that only the source knows, and then sets the plan's
     * format. */
    enum status (*read_plan)(struct file_session *session, struct arena *arena,
                             const struct source_file *file, struct read_plan *read_plan,
                             struct error *err);
    /* Optional: adjusts the read plan that a typed file's own schema gave. */
    void (*adjust)(struct file_session *session, struct arena *arena, struct read_plan *read_plan);
    /* May refuse the staged rows, before they take the place of their partitions. */
    enum status (*approve_replacing)(struct file_session *session, struct table_name staged,
                                     struct error *err);
    /* Optional, for a mirror whose table has no file column: a condition on the source's columns
     * that holds for just the rows of that partition, or NULL. By default each key is a column. */
    const char *(*partition_condition)(struct file_session *session, struct arena *arena,
                                       const char *partition);
    /* Optional: the job has ended, for good or with a failure. list may not have run. */
    enum status (*finish)(struct file_session *session, struct error *err);

    /* With OFFERS_LINK or OFFERS_EXPORT: the table function for a path, which may hold globs. */
    enum status (*function_for)(struct file_session *session, struct arena *arena, const char *path,
                                const struct read_request *request, const char **function,
                                struct error *err);
};

/* For sources whose location is a path with globs. */

size_t glob_prefix_size(const char *pattern); /* Up to the first glob, or all of it. */
bool has_glob(const char *pattern);
/* Refuses braces that would fill the server's memory. */
MUST_CHECK enum status glob_check_size(const char *pattern, struct error *err);
/* Writes out a pattern's {a,b} and {1..9}. False if that makes more than MAX_PATHS_PER_READ. */
bool glob_expand(struct arena *arena, const char *pattern, struct strings *expanded);
/* "folder/{a,b}", which the server reads with no listing. Each path must fit. */
const char *glob_for_list(struct arena *arena, struct strings paths);
bool path_fits_in_list(const char *path);
/* A pattern that matches this path and next to nothing else. */
const char *glob_for_path(struct arena *arena, const char *path);
/* As glob_for_path, for use inside a glob, where the server takes $ and ^ for anchors. */
const char *glob_for_part(struct arena *arena, const char *path);
/* The user's pattern, widened where the server would match too little: at $ and ^, and where it
 * takes two stars and a slash for at least one folder. files_add_listed takes the original. */
const char *glob_for_listing(const struct file_session *session, const char *pattern);
/* A condition on path that rejects the extra matches of the widened two stars. NULL if there can be
 * none. */
MUST_CHECK enum status glob_filter(const struct file_session *session, const char *pattern,
                                   const char *path, const char **filter, struct error *err);
/* A pattern for all that is below a folder, which ends in a slash. */
MUST_CHECK enum status glob_for_tree(const struct file_session *session, const char *folder,
                                     const char **pattern, struct error *err);
/* On S3 and HDFS, older servers let a final two stars pass over names with a brace. This widens the
 * pattern to paths with up to count such names. Each costs the server 0.2 ms. */
const char *glob_with_braced_names(struct arena *arena, const struct file_session *session,
                                   const char *pattern, size_t count);
#define USUAL_BRACED_NAMES 8
/* _path without the first slash that later servers give it, so that a file keeps its name. */
#define RELATIVE_PATH "trimLeft(_path, '/')"
/* The table with that expression for its _path. In filter, the new value is NEW_PATH. The
 * expression must read _path: some servers fail on a query that names it first after _row_number.
 */
#define NEW_PATH "chgate_path"
const char *table_with_path(struct arena *arena, const char *table, const char *path,
                            const char *filter);
/* "_path IN (...)" */
const char *paths_filter(struct arena *arena, struct strings paths);

/* A query for the (path, version, size) of what a glob matches. The glob is written as paths are.
 */
typedef const char *listing_sql_fn(struct file_session *session, const char *glob);
#define LISTING_COLUMNS 3

/* Adds the files that the pattern matches, with their key=value folders as
 * columns. It leaves out empty files, and those such as _SUCCESS or .crc that the pattern, which
 * is written as paths are, does not ask for by name. Fails on a table format's folder. */
MUST_CHECK enum status files_add_listed(struct file_session *session, listing_sql_fn *listing_sql,
                                        const char *pattern, int64_t *matches, struct error *err);
bool path_is_hidden(const char *path, const char *pattern);
const char *path_is_hidden_sql(struct arena *arena, const char *pattern); /* The same, of _path. */
/* Whether _path is a README, a picture or the like that the listing has passed over. */
const char *path_is_stray_sql(const struct file_session *session);
/* The key=value folders of a path, as source_file has them. */
const char *path_partition(struct arena *arena, const char *path);
/* A condition that the column, given as SQL, holds one of a partition's values. */
const char *partition_key_sql(struct arena *arena, const char *column, const struct type *type,
                              const json_t *value);
/* What paths have in common, up to and with a slash. */
const char *common_folder(struct arena *arena, struct strings paths);

/* A folder's or partition's value for NULL. */
#define NULL_FOLDER "__HIVE_DEFAULT_PARTITION__"

/* A stored source's `url` and a statement's location, joined so as to stay under the former. */
MUST_CHECK enum status location_under_prefix(struct arena *arena, struct source *source,
                                             struct error *err);
MUST_CHECK enum status require_url_option(struct arena *arena, struct options options,
                                          struct error *err);

/* name(arguments, format, structure), or nameCluster(cluster, ...). */
const char *table_function(struct arena *arena, const struct file_session *session,
                           const char *name, const char *arguments,
                           const struct read_request *request);

/* The same function, sending that Authorization header. */
const char *function_with_authorization(struct arena *arena, const char *function,
                                        const char *value);

/* S3(...) for s3(...), and so on. The function must have no structure. */
const char *engine_of_function(struct arena *arena, const char *function);
#endif
