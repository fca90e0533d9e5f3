/* The source file: what the server's file() can read, on the server's own host. */
#include "connectors/files.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/server.h"
#include "parser/quote.h"

/* Where two stars and a slash match, the server doubles the slash in the path. */
#define TIDY_PATH "replaceAll(_path, '//', '/')"

static enum status resolve(struct arena *arena, struct source *source, struct error *err)
{
    TRY(location_under_prefix(arena, source, err));
    if (*source->location)
        return ST_OK;
    return error_set(err, CH_BAD_ARGUMENTS, "The location is empty");
}

static const char *listing_of(struct file_session *session, const char *pattern)
{
    struct arena *arena = session->arena;
    return arena_printf(arena,
                        "SELECT " TIDY_PATH
                        ", concat(_size, ' bytes at ', toString(_time, 'UTC')), _size "
                        "FROM file(%s, One, 'dummy UInt8', 'none')",
                        sql_string(arena, pattern));
}

static bool is_missing(enum status st, const struct error *err)
{
    return st == ST_FAILED && err->cause == CAUSE_NO_SUCH_FILE;
}

/* The server passes over a missing one among the names of a {a,b}. */
static enum status require_named(struct file_session *session, const char *pattern, int64_t matches,
                                 struct error *err)
{
    struct arena *arena = session->arena;
    struct strings names;
    if (strpbrk(pattern, "*?") || !strchr(pattern, ',') || !matches ||
        !glob_expand(arena, pattern, &names) || (int64_t)names.count <= matches)
        return ST_OK;
    EACH (name, names) {
        const char *found;
        enum status st =
            clickhouse_value(session->clickhouse, arena, listing_of(session, *name), &found, err);
        if (is_missing(st, err))
            return error_set(err, CH_FILE_DOESNT_EXIST, "The file %s does not exist", *name);
        TRY(st);
    }
    return ST_OK;
}

static enum status list(struct file_session *session, struct error *err)
{
    struct arena *arena = session->arena;
    const char *pattern = session->source->location, *first;
    session->origin = "file";
    /* Of a folder, file() would take only the top level. */
    bool is_folder = string_ends_with(pattern, "/");
    if (!is_folder && !has_glob(pattern)) {
        enum status st = clickhouse_value(
            session->clickhouse, arena,
            arena_printf(arena, "%s LIMIT 1", listing_of(session, pattern)), &first, err);
        if (is_missing(st, err))
            return ST_OK;
        TRY(st);
        is_folder = !first || !string_equal(basename(first), basename(pattern));
    }
    if (is_folder)
        TRY(glob_for_tree(
            session,
            arena_printf(arena, "%s%s", pattern, string_ends_with(pattern, "/") ? "" : "/"),
            &pattern, err));
    session->state = (void *)glob_for_listing(session, pattern);
    int64_t matches;
    TRY(files_add_listed(session, listing_of, pattern, &matches, err));
    return require_named(session, pattern, matches, err);
}

/* An array spares the server listing the glob again, and so does a {a,b} list. But the entries of
 * both are globs too. NULL if the files cannot be named. */
static const char *named_paths(const struct file_session *session, struct arena *arena,
                               const struct read_request *request)
{
    bool takes_array = server_has(session->clickhouse, FEATURE_FILE_LISTS) &&
                       !(request->spread && session->cluster);
    EACH (path, request->paths)
        if (strpbrk(*path, "*?{}") || (!takes_array && (strchr(*path, ',') || strstr(*path, ".."))))
            return NULL;
    if (takes_array)
        return arena_printf(arena, "[%s]", sql_strings(arena, request->paths));
    if (request->paths.count == 1)
        return sql_string(arena, request->paths.items[0]);
    return sql_string(arena, glob_for_list(arena, request->paths));
}

static struct file_reader read_by_glob(const struct file_session *session, struct arena *arena,
                                       const struct read_request *request)
{
    const char *table =
        table_function(arena, session, "file", sql_string(arena, session->state), request);
    if (!strstr(session->state, "**/"))
        return (struct file_reader){table, paths_filter(arena, request->paths)};
    const char *filter =
        arena_printf(arena, NEW_PATH " IN (%s)", sql_strings(arena, request->paths));
    return (struct file_reader){table_with_path(arena, table, TIDY_PATH, filter), NULL};
}

static enum status read_files(struct file_session *session, struct arena *arena,
                              const struct read_request *request, struct file_reader *reader,
                              struct error *err)
{
    (void)err;
    const char *paths = request->structure
                            ? named_paths(session, arena, request)
                            : sql_string(arena, glob_for_path(arena, request->paths.items[0]));
    *reader =
        paths ? (struct file_reader){table_function(arena, session, "file", paths, request), NULL}
              : read_by_glob(session, arena, request);
    /* For local files, a list in braces is a glob like any other. */
    if (!session->cluster && !server_has(session->clickhouse, FEATURE_FILE_LISTS))
        *reader = reader_guarded(arena, request,
                                 table_function(arena, session, "file",
                                                paths ? paths : sql_string(arena, session->state),
                                                &listing_request),
                                 TIDY_PATH, *reader);
    *reader = reader_numbered(arena, session, request, *reader);
    return ST_OK;
}

static const struct file_source_ops files = {.list = list, .read = read_files};

const struct connector file_connector = {
    .kind = "file",
    .grant = "FILE",
    .offers = OFFERS_FILES | OFFERS_WATCH,
    .options = {OPTION_TABLES(PATH_SOURCE_OPTIONS)},
    .check_stored = require_url_option,
    .resolve = resolve,
    .files = &files,
};
