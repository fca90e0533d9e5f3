#include "connectors/s3/bucket.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "connectors/clickhouse/server.h"
#include "parser/options.h"
#include "parser/quote.h"

#include <fnmatch.h>

/* Where the bucket's name ends in a host such as bucket.s3.eu-west-1.amazonaws.com, else 0. These
 * are the services whose hosts the server itself reads that way. */
static size_t bucket_in_host(const char *host)
{
    static const char *const services[] = {".s3", ".cos", ".obs", ".oss", ".eos"};
    size_t size = 0;
    /* A PrivateLink endpoint starts with the word "bucket", and the path names the real one. */
    if (string_starts_with(host, "bucket.vpce-") && strstr(host, ".vpce.amazonaws.com"))
        return 0;
    for (size_t i = 0; i < COUNT_OF(services); i++)
        for (const char *at = host; (at = strstr(at, services[i])); at++)
            if (strchr(".-", at[strlen(services[i])]) && at[strlen(services[i])] &&
                (size_t)(at - host) > size)
                size = (size_t)(at - host);
    return size;
}

static enum status check_keys(struct options options, struct error *err)
{
    if (!options_find(options, "access_key_id") != !options_find(options, "secret_access_key"))
        return error_set(err, CH_BAD_ARGUMENTS, "access_key_id and secret_access_key go together");
    const char *role = options_text(options, "role_arn", NULL);
    if (role && fnmatch("arn:*:iam::*:role/?*", role, 0) != 0)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "role_arn must look like arn:aws:iam::123456789012:role/name");
    if (role && options_find(options, "named_collection"))
        return error_set(err, CH_BAD_ARGUMENTS,
                         "With named_collection, put role_arn into the collection");
    return ST_OK;
}

enum status bucket_parse(struct arena *arena, const char *location, const char *endpoint,
                         struct options options, struct bucket *bucket, struct error *err)
{
    struct url_parts url;
    TRY(check_keys(options, err));
    if (!url_split(arena, location, &url) ||
        !string_in(url.scheme, "s3 s3a s3n gs gcs http https") || url.userinfo || !*url.host)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "The location must look like s3://bucket/key, gs://bucket/key or "
                         "https://host/bucket/key, "
                         "with any keys in WITH (...)");
    *bucket =
        (struct bucket){.name = url.host, .key = url.path + (*url.path == '/'), .options = options};
    if (*url.scheme != 'h') {
        if (!endpoint && *url.scheme == 'g')
            endpoint = "https://storage.googleapis.com";
        if (endpoint && !string_starts_with(endpoint, "http://") &&
            !string_starts_with(endpoint, "https://"))
            return error_set(err, CH_BAD_ARGUMENTS,
                             "The endpoint must start with http:// or https://");
        bucket->url = endpoint ? arena_printf(arena, "%s%s%s/", endpoint,
                                              string_ends_with(endpoint, "/") ? "" : "/", url.host)
                               : arena_printf(arena, "https://%s.s3.amazonaws.com/", url.host);
    } else if (bucket_in_host(url.host)) {
        bucket->name = arena_copy(arena, url.host, bucket_in_host(url.host));
        bucket->url = arena_printf(arena, "%s://%s/", url.scheme, url.host);
    } else {
        bucket->name = arena_copy(arena, bucket->key, strcspn(bucket->key, "/"));
        bucket->key += strlen(bucket->name) + (bucket->key[strlen(bucket->name)] == '/');
        bucket->url = arena_printf(arena, "%s://%s/%s/", url.scheme, url.host, bucket->name);
    }
    if (!*bucket->name || has_glob(bucket->name))
        return error_set(err, CH_BAD_ARGUMENTS, "The location must name one bucket, without globs");
    /* An http URL has escapes, and s3:// names the key as it is. */
    if (*url.scheme == 'h' && !strchr(bucket->key, '?'))
        bucket->key = url_decode(arena, span_of(bucket->key), false);
    return ST_OK;
}

const char *bucket_key_of(const char *path)
{
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : "";
}

/* An escaped '?' is still a glob. A bare one would stop the server from decoding the rest. */
static const char *key_url(struct arena *arena, const struct bucket *bucket, const char *key)
{
    return sql_string(arena,
                      arena_printf(arena, "%s%s", bucket->url, url_encode(arena, key, "/*{},=")));
}

static const char *collection_function(struct arena *arena, const struct file_session *session,
                                       const char *collection, const char *url,
                                       const struct read_request *request)
{
    bool spread = request->spread && session->cluster;
    return arena_printf(arena, "s3%s%s%s%s, url = %s, format = %s, structure = %s%s)",
                        spread ? "Cluster(" : "(",
                        spread ? sql_string(arena, session->cluster) : "", spread ? ", " : "",
                        sql_name(arena, collection), url, sql_string(arena, request->format),
                        sql_string(arena, request->structure ? request->structure : "auto"),
                        request->stays_compressed ? ", compression_method = 'none'" : "");
}

static size_t braced_names_for(struct strings paths)
{
    EACH (path, paths) {
        size_t braces = 0;
        for (const char *at = *path; (at = strpbrk(at, "{}")); at++)
            braces++;
        if (braces > USUAL_BRACED_NAMES)
            return MAX_NAMES_IN_KEY;
    }
    return USUAL_BRACED_NAMES;
}

const char *bucket_role_argument(struct arena *arena, const struct bucket *bucket)
{
    const char *role = options_text(bucket->options, "role_arn", NULL);
    return role ? arena_printf(arena, ", extra_credentials(role_arn = %s)", sql_string(arena, role))
                : "";
}

const char *bucket_function(struct arena *arena, const struct file_session *session,
                            const struct bucket *bucket, const char *key,
                            const struct read_request *request)
{
    key = glob_with_braced_names(arena, session, key, braced_names_for(request->paths));
    if (bucket->blob_function)
        return bucket->blob_function(arena, session, bucket, key, request);
    const char *url = key_url(arena, bucket, key),
               *collection = options_text(bucket->options, "named_collection", NULL);
    if (collection)
        return collection_function(arena, session, collection, url, request);
    struct strings keys = {0};
    static const char *const names[] = {"access_key_id", "secret_access_key", "session_token"};
    for (size_t i = 0; i < COUNT_OF(names) && options_find(bucket->options, names[i]); i++)
        PUSH(arena, keys, options_text(bucket->options, names[i], NULL));
    const char *role = bucket_role_argument(arena, bucket), *arguments = url;
    if (keys.count || !*role)
        arguments =
            arena_printf(arena, "%s, %s", url, keys.count ? sql_strings(arena, keys) : "NOSIGN");
    const char *sql = table_function(arena, session, "s3", arguments, request);
    if (*role)
        return arena_printf(arena, "%.*s%s)", (int)strlen(sql) - 1, sql, role);
    if (keys.count || !bucket->bearer_token)
        return sql;
    return function_with_authorization(arena, sql,
                                       arena_printf(arena, "Bearer %s", bucket->bearer_token));
}

/* The key or the list in braces that names just these files. NULL if there is none. */
static const char *named_keys(struct arena *arena, const struct read_request *request)
{
    struct strings keys = {0};
    EACH (path, request->paths)
        PUSH(arena, keys, bucket_key_of(*path));
    if (keys.count == 1 && (!request->structure || !strpbrk(keys.items[0], "*?{}")))
        return glob_for_path(arena, keys.items[0]);
    EACH (key, keys)
        if (!path_fits_in_list(*key))
            return NULL;
    return glob_for_list(arena, keys);
}

/* A missing key is an error if the URL names it. With `_path IN`, most servers pass over it. */
struct file_reader bucket_reader(struct arena *arena, const struct file_session *session,
                                 const struct bucket *bucket, const struct read_request *request)
{
    const char *keys = request->by_listing ? NULL : named_keys(arena, request);
    struct file_reader reader = {
        bucket_function(arena, session, bucket, keys ? keys : bucket->key, request),
        keys ? NULL : paths_filter(arena, request->paths)};
    if (!keys && !request->by_listing) {
        struct read_request listing = listing_request;
        listing.paths = request->paths;
        reader = reader_guarded(arena, request,
                                bucket_function(arena, session, bucket, bucket->key, &listing),
                                "_path", reader);
    }
    return reader_numbered(arena, session, request, reader);
}

const char *bucket_listing_sql(struct arena *arena, const struct file_session *session,
                               const struct bucket *bucket, const char *key)
{
    const char *from = bucket_function(arena, session, bucket, key, &listing_request);
    /* Given a bare `_path IN`, 26.3 opens the blobs by name again, and so loses their ETags. */
    if (bucket->blob_function && !strpbrk(key, "*?") &&
        !server_has(session->clickhouse, FEATURE_BLOB_ETAGS))
        from = arena_printf(arena, "%s WHERE concat(_path, '') IN (SELECT _path FROM %s)",
                            bucket_function(arena, session, bucket, arena_printf(arena, "%s*", key),
                                            &listing_request),
                            from);
    return arena_printf(arena, "SELECT _path, trimBoth(_etag, '\"'), _size FROM %s", from);
}
