/* jobs/load/load.h: the one load protocol of every file source.
 *
 *   list ─► drop what the table holds ─► scan the schemas ─► plan ─┬─► stage a batch ─► publish ─┐
 *   listing.c          changes.c       schema_scan.c       plan.c └───────── batch.c ◄──────────┘
 *
 * The files are rows of the store, so memory does not grow with their number. Everything else is
 * worked out again at each attempt. */
#ifndef JOBS_LOAD_LOAD_H
#define JOBS_LOAD_LOAD_H
#include "connectors/files.h"
#include "connectors/schema_syntax.h"
#include "jobs/target/publish/publish.h"
#include "jobs/target/versioned/versioned.h"
#include "rewriter/formats/inference/inference.h"
#include "rewriter/formats/json/json_structure.h"

/* A column of the relation that is worked out once for each file, from a key=value folder. */
struct folder_column {
    const char *name;
    const char *key;
    const char *sql; /* Takes the folder's text as $x. */
};

/* Files that are read the same way. */
struct group {
    const char *key;
    struct read_plan read_plan;
    struct strings partition_keys;
    int64_t file_count;
    struct json_structure *json; /* NULL unless the read plan comes from it. */
    struct inference *inference;
    struct strings ending_in_quote; /* The batch's files whose last row has an open quote. */

    /* Set by load_plan. */
    struct strings raw_sql; /* What column i is read as. NULL for a key=value folder. */
    struct {
        struct folder_column *items;
        size_t count;
    } folder_columns;
    struct strings text_cells; /* The CSV cells that stay text, as the read plan names them. */
    struct strings united;     /* Columns that another group gives a wider type. */
    struct projection projection;
};

/* What becomes of the rows that the table has. See changes.h. */
struct changes {
    json_t *partitions;  /* From the listing: for each, whether WHERE leaves it out. */
    json_t *compactions; /* From the listing: pairs of lists of [path, version, partition]. */

    bool is_due; /* A batch is published in this mode, even if no file is pending. */
    enum publish_mode mode;
    struct removal removal;
    int64_t changed_files;
    int64_t gone_files;
    bool has_sequel;       /* Some files wait for another pass. */
    bool adds_to_unmarked; /* Some files have earlier rows that do not name them. */
};

/* Which files WHERE has chosen by their folders. See folder_choice.h. */
struct folder_choice {
    json_t *folders;     /* From the listing, if there is a WHERE: {partition: its object}. */
    json_t *digests;     /* The same: {partition: the sum of its files' digests}. */
    struct strings keys; /* Those that chose. Without any, the rest is not set. */
    const char *row_condition;
    const char *left_out; /* A JSON array of partitions, or NULL. */
    bool is_empty;
    bool is_off;
};

struct load {
    struct job *job;
    struct arena *arena;
    const struct file_source_ops *source;
    struct file_session session;
    struct listing *listing;
    struct folder_choice choice;
    struct changes changes;

    struct table target;
    struct publisher publisher;
    const char *position; /* Recorded with the batch, if the source is a table. */
    struct destination destination;
    const struct versioned_view *view; /* Of the target's newest rows, or NULL. */
    struct select_list select_list;    /* Set by load_plan, as are the next two. */
    struct fields outputs;             /* What comes out of COLUMNS. */
    struct strings skipped;            /* Outputs and nested fields that the target lacks. */
    bool is_keyed;                     /* See keyed.h. Then load_plan sets the next two. */
    struct strings key;
    const struct field *cursor; /* May be NULL. */
    struct foreign_schema foreign_schema;
    struct strings known_names;
    struct strings text_columns; /* Whose wider type proved not to hold a value. */
    int64_t server_threads;
    int64_t insert_threads;

    struct {
        struct group **items; /* job_file.layout is the index. */
        size_t count;
    } groups;
    int64_t scanned_files; /* The Parquet files whose footers were read, and their rows. */
    int64_t scanned_rows;
    bool counts_footer_rows; /* The batch must yield just those rows. */
    bool is_refined;         /* The guesses hold for every row. */
    bool reads_by_line;
    bool parquet_is_bare; /* Though it is named as if it were wrapped in gzip or the like. */
    bool reads_far_times;
    bool quotes_are_scanned; /* In this batch. */
    bool null_marks_are_scanned;
    bool takes_shortcuts; /* Until an insert fails. They are simple_lines.h and by_listing. */

    bool must_restart; /* The target was rebuilt, or the choice of files is void. */
    bool is_reading;   /* A failure now may be a file's fault. */
    bool is_trial;     /* It only finds out whether its files would load. */
    json_t *bad_paths; /* Of the files that this round has set aside. See bad_files.h. */
    json_t *bad_files; /* Those of the last listing that are set aside. */

    /* For VERIFY: sees the staged rows, and says whether they are to be published. */
    enum status (*before_publish)(struct load *load, struct table_name staged, bool *publish,
                                  struct error *err);

    struct columns columns; /* The target's, or the ones that it will have. */
    const char *storage;    /* Of a target that is to be created. */
    int64_t total_bytes;    /* What the job will have loaded, for progress. */
};

/* Some of one group's files. */
struct chunk {
    struct group *group;
    struct strings paths;
    struct strings partitions;
    int64_t bytes;
};

struct pending {
    int64_t files;
    int64_t bytes;
};

/* runner.c: all the steps, from holding the target to the source's finish(). */
MUST_CHECK enum status load_once(struct load *load, struct error *err);

/* listing.c */
void load_open(struct job *job, struct arena *arena, struct load *load);
/* Makes the job's files those of the source, 'pending' unless this job has loaded them. */
MUST_CHECK enum status load_list(struct load *load, struct error *err);
/* The same for a sync's round. If the files and the history are as they were in the last round that
 * called load_is_idle, it sets *is_unchanged and writes nothing. */
MUST_CHECK enum status load_list_changes(struct load *load, bool *is_unchanged, struct error *err);
void load_is_idle(const struct load *load);
/* For a source with units: the 'pending' ones become 'fetched', and their files 'pending'. */
MUST_CHECK enum status load_fetch(struct load *load, struct error *err);
MUST_CHECK enum status load_count(struct load *load, const char *state, struct pending *pending,
                                  struct error *err);
/* Calls visit for the files in that state, a chunk at a time, each in an arena of its own. */
typedef enum status chunk_fn(struct load *load, struct arena *arena, const struct chunk *chunk,
                             void *context, struct error *err);
MUST_CHECK enum status load_each_chunk(struct load *load, const char *state, chunk_fn *visit,
                                       void *context, struct error *err);

/* schema_scan.c: gives each pending file its group. */
MUST_CHECK enum status load_scan_schemas(struct load *load, struct error *err);

/* read.c */
#define QUOTE_SUSPECTED "chgate: a quote may be open"
#define NULL_MARK_SUSPECTED "chgate: a NULL mark may be in quotes"
MUST_CHECK enum status load_reader(struct load *load, struct arena *arena,
                                   struct read_request request, struct file_reader *reader,
                                   struct error *err);
/* What follows FROM to read those files. It ends in a WHERE. */
MUST_CHECK enum status load_read(struct load *load, struct arena *arena,
                                 const struct read_request *request, const char **from,
                                 struct error *err);
/* Adds a setting that affects only speed, unless it is there or the statement has it. */
struct options load_tuned(const struct load *load, struct arena *arena, struct options settings,
                          const char *name, int64_t value);
/* Whether the server should list the files again in place of looking up each. That takes the
 * request's by_listing, and settings_for_listing. */
bool load_listing_is_quicker(const struct load *load, size_t files);
bool load_inserts_by_listing(const struct load *load, const struct chunk *chunk);
struct options settings_for_listing(struct arena *arena, struct options settings);
/* Adds what suits the load itself if it splits the chunk's lines. */
struct options load_splitting(const struct load *load, struct arena *arena, struct options settings,
                              const struct chunk *chunk);
/* Adds the threads that keep many small files from being fetched one or two at a time. */
struct options load_overlapping(const struct load *load, struct arena *arena,
                                struct options settings, size_t files, int64_t bytes);
/* The chunk's rows, with the columns raw_name(i), the plan's checks, HIDDEN_FILE and HIDDEN_ROW.
 * raw_sql is the group's, or empty for the plan's own. With is_load it is the load itself,
 * which throws QUOTE_SUSPECTED or NULL_MARK_SUSPECTED if it needs a scan of quotes.c first. */
MUST_CHECK enum status load_relation(struct load *load, struct arena *arena,
                                     const struct chunk *chunk, struct strings raw_sql,
                                     int64_t needed_rows, bool is_load, const char **relation,
                                     struct error *err);

/* quotes.c: of the 'loading' files. Fails if an open quote takes in other rows. */
MUST_CHECK enum status load_scan_quotes(struct load *load, struct error *err);
/* Fails if a cell is "\N", in quotes. */
MUST_CHECK enum status load_scan_null_marks(struct load *load, struct error *err);

/* guess.c */
/* Guesses the types of text from a sample, and corrects the guesses from all pending files. */
MUST_CHECK enum status load_guess(struct load *load, struct error *err);
/* Only gives each group's read plan its columns, for which JSON is read whole. */
MUST_CHECK enum status load_find_columns(struct load *load, struct error *err);
/* Fails if weak evidence made a 'loading' file's 1.234 a whole number. */
MUST_CHECK enum status load_prove_points(struct load *load, struct error *err);
MUST_CHECK enum status load_refine(struct load *load, bool *changed, struct error *err);
/* Reads the pending files' nanosecond times, so that a far one shows before a table is made. */
MUST_CHECK enum status load_try_times(struct load *load, struct error *err);

/* resolve_target.c: looks up the target and the schema option. */
MUST_CHECK enum status load_resolve_target(struct load *load, struct error *err);

/* plan.c */
/* Stored tables bear it, so it never changes. */
#define GUESSED_TYPES_COMMENT "Column types inferred by chgate"
struct converter load_converter(const struct load *load);
struct fields load_declared_fields(struct load *load);
/* Whether chgate chose the existing target's types, from earlier files. */
bool load_types_were_guessed(const struct load *load);
/* From the guesses to the target's columns and each group's projection. */
MUST_CHECK enum status load_plan(struct load *load, struct error *err);

/* batch.c */
/* For a snapshot, before its costly export: tries the staging's DDL. */
MUST_CHECK enum status load_preflight(struct load *load, struct error *err);
/* Whether the source replaces the target's rows, even with none. */
bool load_empties_target(const struct load *load);
/* Loads and publishes the pending files. With a script, only adds the SQL that it would run. */
MUST_CHECK enum status load_batches(struct load *load, struct strings *script, struct error *err);
/* For a trial: reads and checks the pending files, and counts their rejects as the job's. */
MUST_CHECK enum status load_try(struct load *load, struct error *err);
/* Creates the target if it is missing, with columns that hold every pending file's values. */
MUST_CHECK enum status load_create_target(struct load *load, struct strings *script,
                                          struct error *err);

/* locate_error.c */
bool error_is_about_data(const struct error *err);
/* A query that computes all that the projection's insert would, and stores nothing. */
const char *load_dry_run_sql(const struct projection *projection, const char *relation,
                             enum guard guard);
/* After the chunk's insert has failed: finds the file, if the error is one's and names none. */
void load_locate_error(struct load *load, struct arena *arena, struct chunk chunk,
                       struct error *err);

/* insert.c: fills staging with the 'loading' files. */
struct outcome {
    int64_t rows;
    int64_t rejected;
    struct rejects rejects;
    json_t *counters;
    const char *outgrown; /* A united column that does not hold a value. */
};
/* Fails with the first row that cannot be stored, unless max_bad_records allows them all. */
MUST_CHECK enum status load_examine(struct load *load, struct arena *arena, struct outcome *outcome,
                                    struct error *err);
MUST_CHECK enum status load_insert(struct load *load, struct table_name into, enum guard guard,
                                   struct strings *script, struct outcome *outcome,
                                   struct error *err);
#endif
