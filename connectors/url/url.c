/* The source url: what the server's url() can fetch. */
#include "connectors/files.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "rewriter/quote.h"

static enum status check_url(struct arena *arena, const char *location, struct url_parts *url,
                             struct error *err)
{
    if (url_split(arena, location, url) && string_in(url->scheme, "http https") && *url->host &&
        !has_glob(url->host))
        return ST_OK;
    return error_set(err, CH_BAD_ARGUMENTS,
                     "The location must be an http:// or https:// URL with one host");
}

static enum status resolve(struct arena *arena, struct source *source, struct error *err)
{
    struct url_parts url;
    TRY(location_under_prefix(arena, source, err));
    return check_url(arena, source->location, &url, err);
}

static enum status list(struct file_session *session, struct error *err)
{
    struct arena *arena = session->arena;
    struct url_parts url;
    int64_t matches;
    TRY(check_url(arena, session->source->location, &url, err));
    session->origin =
        arena_printf(arena, "%s://%s%s", url.scheme, url.host, strchrnul(url.path, '?'));
    /* _path has no query string, so URLs that differ only there count as one file. Where the
     * site says nothing of the content, no two looks at it count as the same. */
    const char *sql = arena_printf(
        arena,
        "SELECT _path, arrayStringConcat(arraySort(groupArray(coalesce("
        "concat(_size, ' bytes at ', toString(_time, 'UTC')), concat('unknown to ', %s)))), ', '), "
        "sum(ifNull(_size, 1000000000)) FROM url(%s, One) GROUP BY _path",
        sql_string(arena, session->job_id), sql_string(arena, session->source->location));
    return files_add_listed(session, sql, NULL, &matches, err);
}

static enum status read_files(struct file_session *session, struct arena *arena,
                              const struct read_request *request, struct file_reader *reader,
                              struct error *err)
{
    const char *location = session->source->location;
    struct url_parts url;
    TRY(check_url(arena, location, &url, err));
    if (!request->structure && memchr(url.path, '{', strcspn(url.path, "?")))
        location = arena_printf(arena, "%.*s%s%s", (int)(url.path - location), location,
                                url_encode(arena, request->paths.items[0], "/=,"),
                                strchrnul(url.path, '?'));
    *reader = (struct file_reader){
        table_function(arena, session, "url", sql_string(arena, location), request),
        strchr(location, '{') ? paths_filter(arena, request->paths) : NULL};
    return ST_OK;
}

static enum status function_for(struct file_session *session, struct arena *arena, const char *path,
                                const struct read_request *request, const char **function,
                                struct error *err)
{
    (void)path; /* A site cannot be listed, so the location names all that there is. */
    (void)err;
    *function = table_function(arena, session, "url", sql_string(arena, session->source->location),
                               request);
    return ST_OK;
}

static const struct file_source_ops files = {
    .list = list, .read = read_files, .function_for = function_for};

const struct connector url_connector = {.kind = "url",
                                        .grant = "URL",
                                        .check_stored = require_url_option,
                                        .resolve = resolve,
                                        .files = &files};
