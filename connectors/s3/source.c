#include "connectors/s3/source.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "parser/options.h"

static enum status parse(struct arena *arena, const struct source *source, struct bucket *bucket,
                         struct error *err)
{
    const struct bucket_source *kind = (const struct bucket_source *)source->connector->files;
    return kind->parse(arena, source->location, source->options, bucket, err);
}

enum status bucket_source_check_stored(const struct bucket_source *kind, struct arena *arena,
                                       struct options options, struct error *err)
{
    struct bucket bucket;
    TRY(require_url_option(arena, options, err));
    return kind->parse(arena, options_text(options, "url", NULL), options, &bucket, err);
}

enum status bucket_source_resolve(struct arena *arena, struct source *source, struct error *err)
{
    struct bucket bucket;
    TRY(location_under_prefix(arena, source, err));
    return parse(arena, source, &bucket, err);
}

static const char *listing_sql(struct file_session *session, const char *glob)
{
    glob = glob_with_braced_names(session->arena, session, glob, MAX_NAMES_IN_KEY);
    return bucket_listing_sql(session->arena, session, session->state, bucket_key_of(glob));
}

static enum status list_key(struct file_session *session, struct bucket *bucket, const char *key,
                            int64_t *matches, struct error *err)
{
    struct arena *arena = session->arena;
    bucket->key = glob_for_listing(session, key);
    double start = clock_steady();
    TRY(files_add_listed(session, listing_sql, arena_printf(arena, "%s/%s", bucket->name, key),
                         matches, err));
    session->listing_seconds = clock_steady() - start;
    return ST_OK;
}

static enum status list_folder(struct file_session *session, struct bucket *bucket,
                               const char *folder, struct error *err)
{
    int64_t matches;
    TRY(glob_for_tree(session, folder, &folder, err));
    return list_key(session, bucket, folder, &matches, err);
}

enum status bucket_source_list(struct file_session *session, struct error *err)
{
    struct arena *arena = session->arena;
    struct bucket *bucket = session->state = ARENA_NEW(arena, struct bucket);
    int64_t matches;
    TRY(parse(arena, session->source, bucket, err));
    session->origin = bucket->url;
    const char *key = bucket->key;
    if (!*key || string_ends_with(key, "/"))
        return list_folder(session, bucket, key, err);
    enum status st = list_key(session, bucket, key, &matches, err);
    bool no_such_object = st == ST_FAILED && !has_glob(key) && err->cause == CAUSE_NO_SUCH_FILE;
    return no_such_object ? list_folder(session, bucket, arena_printf(arena, "%s/", key), err) : st;
}

enum status bucket_source_read(struct file_session *session, struct arena *arena,
                               const struct read_request *request, struct file_reader *reader,
                               struct error *err)
{
    (void)err;
    *reader = bucket_reader(arena, session, session->state, request);
    return ST_OK;
}

enum status bucket_source_function(struct file_session *session, struct arena *arena,
                                   const char *path, const struct read_request *request,
                                   const char **function, struct error *err)
{
    struct bucket bucket;
    TRY(parse(arena, session->source, &bucket, err));
    *function = bucket_function(arena, session, &bucket, bucket_key_of(path), request);
    return ST_OK;
}

enum status bucket_source_path(struct file_session *session, const char **path, struct error *err)
{
    struct bucket bucket;
    TRY(parse(session->arena, session->source, &bucket, err));
    *path = arena_printf(session->arena, "%s/%s", bucket.name, bucket.key);
    return ST_OK;
}
