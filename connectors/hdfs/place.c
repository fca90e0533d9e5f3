#include "connectors/hdfs/place.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "connectors/clickhouse/server.h"
#include "connectors/hdfs/tcp.h"
#include "parser/quote.h"

enum status hdfs_parse(struct arena *arena, const char *location, struct hdfs_place *place,
                       struct error *err)
{
    struct url_parts url;
    if (!url_split(arena, location, &url) || !string_equal_nocase(url.scheme, "hdfs") ||
        !tcp_is_address(url.host) || (*url.path && *url.path != '/') ||
        (url.userinfo && (!*url.userinfo || strpbrk(url.userinfo, ":@*?{}"))))
        return error_set(err, CH_BAD_ARGUMENTS,
                         "The location must look like hdfs://host:port/path, "
                         "hdfs://user@host:port/path or hdfs://nameservice/path");
    const char *path = url.path;
    while (strstr(path, "//"))
        path = string_replace(arena, path, "//", "/");
    *place =
        (struct hdfs_place){arena_printf(arena, "hdfs://%s%s%s/", url.userinfo ? url.userinfo : "",
                                         url.userinfo ? "@" : "", url.host),
                            url.userinfo, url.host, path + (*path == '/')};
    return ST_OK;
}

const char *hdfs_function(struct arena *arena, const struct file_session *session,
                          const struct hdfs_place *place, const char *path,
                          const struct read_request *request)
{
    path = glob_with_braced_names(arena, session, path, USUAL_BRACED_NAMES);
    return table_function(arena, session, "hdfs",
                          sql_string(arena, arena_printf(arena, "%s%s", place->url, path)),
                          request);
}

static struct file_reader read_one(struct arena *arena, const struct file_session *session,
                                   const struct hdfs_place *place, const char *path,
                                   const struct read_request *request)
{
    if (!strpbrk(path, "*?{"))
        return (struct file_reader){hdfs_function(arena, session, place, path, request), NULL};
    /* With a glob on HDFS, a plain `_path = ...` finds no file and reports nothing. */
    const char *glob = glob_for_part(arena, path);
    struct read_request one = *request;
    one.paths = (struct strings){&path, 1};
    struct file_reader reader = {hdfs_function(arena, session, place, glob, request),
                                 arena_printf(arena, "concat(_path, '/') = %s",
                                              sql_string(arena, arena_printf(arena, "%s/", path)))};
    return reader_guarded(arena, &one, hdfs_function(arena, session, place, glob, &listing_request),
                          RELATIVE_PATH, reader);
}

/* A {a,b} list takes the server straight to the files, and a missing one is an error. */
struct file_reader hdfs_reader(struct arena *arena, const struct file_session *session,
                               const struct hdfs_place *place, const struct read_request *request)
{
    struct file_readers readers = {0};
    struct strings listed = {0};
    EACH (path, request->paths) {
        if (path_fits_in_list(*path))
            PUSH(arena, listed, *path);
        else
            PUSH(arena, readers, read_one(arena, session, place, *path, request));
    }
    if (listed.count == 1)
        PUSH(arena, readers, read_one(arena, session, place, listed.items[0], request));
    if (listed.count > 1) {
        const char *pattern = glob_for_list(arena, listed);
        PUSH(arena, readers,
             (struct file_reader){hdfs_function(arena, session, place, pattern, request), NULL});
    }
    EACH (reader, readers) {
        if (request->structure && server_has(session->clickhouse, FEATURE_ABSOLUTE_PATHS))
            reader->table = table_with_path(arena, reader->table, RELATIVE_PATH, "1");
        *reader = reader_numbered(arena, session, request, *reader);
    }
    return readers_unite(arena, readers);
}

const char *hdfs_listing_sql(struct arena *arena, const struct file_session *session,
                             const struct hdfs_place *place, const char *pattern)
{
    return arena_printf(arena,
                        "SELECT " RELATIVE_PATH
                        ", concat(_size, ' bytes at ', toString(_time, 'UTC')), _size FROM %s",
                        hdfs_function(arena, session, place, pattern, &listing_request));
}
