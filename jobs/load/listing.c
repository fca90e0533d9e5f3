/* The job's files, as rows of the store. */
#include "jobs/load/load.h"

#include "base/error.h"
#include "base/text.h"
#include "jobs/target/history.h"
#include "parser/options.h"

#define FILES_PER_WRITE 5000
#define MAX_CHUNK_BYTES (16LL << 30)
#define MAX_CLUSTER_CHUNK_BYTES (256LL << 30)

struct listed {
    struct source_file file;
    const char *state;
};

struct listing {
    struct arena *arena;
    struct {
        struct listed *items;
        size_t count;
    } files;
    int64_t added;
};

static struct load *load_of(struct file_session *session)
{
    return (struct load *)(void *)((char *)session - offsetof(struct load, session));
}

static enum status write_files(void *context, struct error *err)
{
    struct load *load = context;
    struct listing *listing = load->listing;
    EACH (listed, listing->files) {
        const struct source_file *file = &listed->file;
        TRY(store_run(load->job->gateway->store,
                      "INSERT OR IGNORE INTO job_file VALUES (?1, ?2, ?3, ?4, ?5, ?6, NULL, ?7)",
                      STRINGS(load->job->id, file->path, file->version,
                              string_of_integer(listing->arena, file->size), file->format,
                              file->partition, listed->state),
                      err));
    }
    arena_reset(listing->arena);
    *listing = (struct listing){.arena = listing->arena, .added = listing->added};
    return ST_OK;
}

static enum status add_in_state(struct file_session *session, const struct source_file *file,
                                const char *state, struct error *err)
{
    struct load *load = load_of(session);
    struct arena *arena = load->listing->arena;
    load->listing->added++;
    PUSH(arena, load->listing->files,
         (struct listed){{arena_strdup(arena, file->path), arena_strdup(arena, file->version),
                          file->size, arena_strdup(arena, file->format),
                          arena_strdup(arena, file->partition)},
                         state});
    if (load->listing->files.count < FILES_PER_WRITE)
        return ST_OK;
    return store_group(load->job->gateway->store, write_files, load, err);
}

static enum status add_file(struct file_session *session, const struct source_file *file,
                            struct error *err)
{
    return add_in_state(session, file, "pending", err);
}

static enum status add_unused(struct file_session *session, const struct source_file *file,
                              enum unused why, struct error *err)
{
    return add_in_state(session, file, why == FILE_IS_EMPTY ? "no bytes" : "passed over", err);
}

static enum status save(struct file_session *session, struct error *err)
{
    struct job *job = load_of(session)->job;
    json_object_set(job->checkpoint, "source", session->memory);
    return job->active ? job_save(job, err) : ST_OK;
}

static void note(struct file_session *session, const char *key, const char *text)
{
    job_note(load_of(session)->job, key, "%s", text);
}

static void phase(struct file_session *session, const char *text)
{
    job_phase(load_of(session)->job, text);
}

void load_open(struct job *job, struct arena *arena, struct load *load)
{
    json_t *memory = json_object_get(job->checkpoint, "source");
    *load = (struct load){.job = job, .arena = arena, .source = job->source.connector->files};
    load->session = (struct file_session){
        .arena = arena,
        .source = &job->source,
        .clauses = &job->statement.clauses,
        .target = &load->target,
        .clickhouse = job->clickhouse,
        .stop = job->stop,
        .job_id = job->id,
        .allows_empty =
            options_flag(job->source.options, "allow_empty", job->statement.kind == STATEMENT_SYNC),
        .cluster = options_text(job->source.options, "cluster", job->statement.clauses.cluster),
        .scratch = {job->statement.target.database,
                    arena_printf(arena, "_chgate_%s_scratch", job->id)},
        .memory = json_owned(arena, memory ? json_incref(memory) : json_object()),
        .save = save,
        .note = note,
        .phase = phase,
        .add_file = add_file,
        .add_unused = add_unused};
}

enum status load_list(struct load *load, struct error *err)
{
    struct job *job = load->job;
    load->listing = ARENA_NEW(load->arena, struct listing);
    load->listing->arena = arena_child(load->arena);
    /* A sync goes by the table's history alone, so that it sees files change and vanish. */
    TRY(store_run(job->gateway->store,
                  "DELETE FROM job_file WHERE job = ?1 AND (state != 'loaded' OR ?2 = 'all')",
                  STRINGS(job->id, job->statement.kind == STATEMENT_SYNC ? "all" : ""), err));
    TRY(load->source->list(&load->session, err));
    if (load->session.where_pushed_down)
        json_object_set_new(job->checkpoint, HISTORY_WHOLE_FILES, json_true());
    else
        json_object_del(job->checkpoint, HISTORY_WHOLE_FILES);
    const struct file_session *session = &load->session;
    history_listed(job, session->root
                            ? arena_printf(load->arena, "%s%s", session->root, session->pattern)
                            : NULL);
    const char *distinct;
    TRY(store_group(job->gateway->store, write_files, load, err));
    TRY(store_value(job->gateway->store, load->arena, "SELECT count() FROM job_file WHERE job = ?1",
                    STRINGS(job->id), &distinct, err));
    /* The server would read such a file twice too. */
    if (integer_of(distinct) < load->listing->added)
        return error_set(err, CH_BAD_ARGUMENTS, "%s names a file more than once",
                         job->source.location);
    return ST_OK;
}

enum status load_count(struct load *load, const char *state, struct pending *pending,
                       struct error *err)
{
    struct rows rows;
    TRY(store_select(load->job->gateway->store, load->arena,
                     "SELECT count(), sum(size) FROM " JOB_FILES_BY_STATE
                     " WHERE job = ?1 AND state = ?2",
                     STRINGS(load->job->id, state), &rows, err));
    *pending =
        (struct pending){integer_of(rows.items[0].items[0]), integer_of(rows.items[0].items[1])};
    return ST_OK;
}

static enum status next_chunk(struct load *load, struct arena *arena, const char *state,
                              size_t group, const char *after, struct chunk *chunk,
                              struct error *err)
{
    struct rows rows;
    TRY(store_select(load->job->gateway->store, arena,
                     "SELECT path, partition, size FROM " JOB_FILES_BY_STATE " WHERE job = ?1 AND "
                     "state = ?2 AND layout = ?3 AND path > ?4 ORDER BY path LIMIT ?5",
                     STRINGS(load->job->id, state, string_of_integer(arena, (int64_t)group), after,
                             string_of_integer(arena, MAX_PATHS_PER_READ)),
                     &rows, err));
    *chunk = (struct chunk){.group = load->groups.items[group]};
    EACH (row, rows) {
        PUSH(arena, chunk->paths, row->items[0]);
        PUSH(arena, chunk->partitions, row->items[1]);
        chunk->bytes += integer_of(row->items[2]);
        if (chunk->bytes >= (load->session.cluster ? MAX_CLUSTER_CHUNK_BYTES : MAX_CHUNK_BYTES))
            break;
    }
    return ST_OK;
}

enum status load_each_chunk(struct load *load, const char *state, chunk_fn *visit, void *context,
                            struct error *err)
{
    struct arena *arena = arena_child(load->arena);
    for (size_t group = 0; group < load->groups.count; group++) {
        for (const char *after = "";;) {
            struct chunk chunk;
            arena_reset(arena);
            TRY(next_chunk(load, arena, state, group, after, &chunk, err));
            if (!chunk.paths.count)
                break;
            after = arena_strdup(load->arena, chunk.paths.items[chunk.paths.count - 1]);
            TRY(visit(load, arena, &chunk, context, err));
        }
    }
    return ST_OK;
}
