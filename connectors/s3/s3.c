/* The sources s3 and gcs. GCS is read through its S3 interface, with HMAC keys. */
#include "connectors/s3/bucket.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/export.h"
#include "connectors/link.h"
#include "connectors/s3/options.h"
#include "parser/options.h"

static enum status parse(struct arena *arena, const char *location, struct options options,
                         struct bucket *bucket, struct error *err)
{
    return bucket_parse(arena, location, options_text(options, "endpoint", NULL), options, bucket,
                        err);
}

static enum status check_stored(struct arena *arena, struct options options, struct error *err)
{
    struct bucket bucket;
    TRY(require_url_option(arena, options, err));
    return parse(arena, options_text(options, "url", NULL), options, &bucket, err);
}

static enum status resolve(struct arena *arena, struct source *source, struct error *err)
{
    struct bucket bucket;
    TRY(location_under_prefix(arena, source, err));
    return parse(arena, source->location, source->options, &bucket, err);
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
    return files_add_listed(session, listing_sql, arena_printf(arena, "%s/%s", bucket->name, key),
                            matches, err);
}

static enum status list_folder(struct file_session *session, struct bucket *bucket,
                               const char *folder, struct error *err)
{
    int64_t matches;
    TRY(glob_for_tree(session, folder, &folder, err));
    return list_key(session, bucket, folder, &matches, err);
}

static enum status list(struct file_session *session, struct error *err)
{
    struct arena *arena = session->arena;
    struct bucket *bucket = session->state = ARENA_NEW(arena, struct bucket);
    int64_t matches;
    TRY(parse(arena, session->source->location, session->source->options, bucket, err));
    session->origin = bucket->url;
    const char *key = bucket->key;
    if (!*key || string_ends_with(key, "/"))
        return list_folder(session, bucket, key, err);
    enum status st = list_key(session, bucket, key, &matches, err);
    bool no_such_object = st == ST_FAILED && !has_glob(key) && err->cause == CAUSE_NO_SUCH_FILE;
    return no_such_object ? list_folder(session, bucket, arena_printf(arena, "%s/", key), err) : st;
}

static enum status read_files(struct file_session *session, struct arena *arena,
                              const struct read_request *request, struct file_reader *reader,
                              struct error *err)
{
    (void)err;
    *reader = bucket_reader(arena, session, session->state, request);
    return ST_OK;
}

static enum status function_for(struct file_session *session, struct arena *arena, const char *path,
                                const struct read_request *request, const char **function,
                                struct error *err)
{
    struct bucket bucket;
    TRY(parse(arena, session->source->location, session->source->options, &bucket, err));
    *function = bucket_function(arena, session, &bucket, bucket_key_of(path), request);
    return ST_OK;
}

static enum status path_of(struct file_session *session, const char **path, struct error *err)
{
    struct bucket bucket;
    TRY(parse(session->arena, session->source->location, session->source->options, &bucket, err));
    *path = arena_printf(session->arena, "%s/%s", bucket.name, bucket.key);
    return ST_OK;
}

static const char *s3_url(struct file_session *session, const char *path)
{
    return arena_printf(session->arena, "s3a://%s", path);
}

static const char *gcs_url(struct file_session *session, const char *path)
{
    return arena_printf(session->arena, "gs://%s", path);
}

#define EXPORT_SETTINGS \
    "s3_truncate_on_insert=1 s3_skip_empty_files=0 s3_throw_on_zero_files_match=0"

static const struct file_source_ops files = {
    .list = list, .read = read_files, .function_for = function_for};
static const struct link_ops linking = {.engine = "S3", .settings = "s3_skip_empty_files=1"};
static const struct export_ops s3_export = {
    .dialect = &hive_dialect, .settings = EXPORT_SETTINGS, .path_of = path_of, .url_of = s3_url};
static const struct export_ops gcs_export = {
    .dialect = &hive_dialect, .settings = EXPORT_SETTINGS, .path_of = path_of, .url_of = gcs_url};

const struct connector s3_connector = {
    .kind = "s3",
    .grant = "S3",
    .offers = OFFERS_FILES | OFFERS_WATCH | OFFERS_LINK | OFFERS_EXPORT,
    .options = {OPTION_TABLES(bucket_options, aws_options, PATH_SOURCE_OPTIONS)},
    .check_stored = check_stored,
    .resolve = resolve,
    .files = &files,
    .link = &linking,
    .export = &s3_export,
};
const struct connector gcs_connector = {
    .kind = "gcs",
    .grant = "S3",
    .offers = OFFERS_FILES | OFFERS_WATCH | OFFERS_LINK | OFFERS_EXPORT,
    .options = {OPTION_TABLES(bucket_options, PATH_SOURCE_OPTIONS)},
    .check_stored = check_stored,
    .resolve = resolve,
    .files = &files,
    .link = &linking,
    .export = &gcs_export,
};
