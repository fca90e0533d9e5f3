/* The source hdfs: a file, folder or glob that the server's hdfs() can read. */
#include "connectors/hdfs/place.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/export.h"
#include "connectors/hdfs/namenode.h"
#include "connectors/hdfs/tcp.h"
#include "connectors/link.h"
#include "parser/options.h"

/* HDFS identifies the server by its account name, which SQL cannot ask for. ClickHouse's packages
 * use this one. */
#define USUAL_SERVER_USER "clickhouse"
/* The NameNode allows no deeper path. */
#define MAX_NAMES_IN_PATH 1000

static enum status check_stored(struct arena *arena, struct options options, struct error *err)
{
    struct hdfs_place place;
    TRY(require_url_option(arena, options, err));
    return hdfs_parse(arena, options_text(options, "url", NULL), &place, err);
}

static enum status resolve(struct arena *arena, struct source *source, struct error *err)
{
    struct hdfs_place place;
    TRY(location_under_prefix(arena, source, err));
    return hdfs_parse(arena, source->location, &place, err);
}

static const char *listing_sql(struct file_session *session, const char *glob)
{
    glob = glob_with_braced_names(session->arena, session, glob, MAX_NAMES_IN_PATH);
    return hdfs_listing_sql(session->arena, session, session->state, glob);
}

static enum status list_folder(struct file_session *session, const char *folder, struct error *err)
{
    const char *pattern;
    int64_t matches;
    TRY(glob_for_tree(session, folder, &pattern, err));
    return files_add_listed(session, listing_sql, pattern, &matches, err);
}

/* The server lists a folder as one file of no bytes, or finds no such file. What is not there yet
 * may become a folder. */
static enum status is_file(struct file_session *session, const char *path, bool *found,
                           struct error *err)
{
    struct rows rows = {0};
    enum status st =
        clickhouse_select(session->clickhouse, session->arena,
                          hdfs_listing_sql(session->arena, session, session->state, path),
                          LISTING_COLUMNS, &rows, err);
    *found = st == ST_OK && rows.count && integer_of(rows.items[0].items[2]) > 0;
    return st == ST_FAILED && err->cause == CAUSE_NO_SUCH_FILE ? ST_OK : st;
}

static enum status list(struct file_session *session, struct error *err)
{
    struct arena *arena = session->arena;
    struct hdfs_place *place = session->state = ARENA_NEW(arena, struct hdfs_place);
    int64_t matches = 0;
    TRY(hdfs_parse(arena, session->source->location, place, err));
    session->origin = arena_printf(arena, "hdfs://%s/", place->host);
    const char *path = place->path;
    if (!*path || string_ends_with(path, "/"))
        return list_folder(session, path, err);
    bool names_files = true;
    if (!has_glob(path))
        TRY(is_file(session, path, &names_files, err));
    if (names_files)
        TRY(files_add_listed(session, listing_sql, path, &matches, err));
    /* As in Hadoop, a glob such as day=2024-* may name folders. */
    if (matches || string_ends_with(path, "**"))
        return ST_OK;
    return list_folder(session, arena_printf(arena, "%s/", path), err);
}

static enum status read_files(struct file_session *session, struct arena *arena,
                              const struct read_request *request, struct file_reader *reader,
                              struct error *err)
{
    (void)err;
    *reader = hdfs_reader(arena, session, session->state, request);
    return ST_OK;
}

static enum status function_for(struct file_session *session, struct arena *arena, const char *path,
                                const struct read_request *request, const char **function,
                                struct error *err)
{
    struct hdfs_place place;
    TRY(hdfs_parse(arena, session->source->location, &place, err));
    *function = hdfs_function(arena, session, &place, path, request);
    return ST_OK;
}

static enum status path_of(struct file_session *session, const char **path, struct error *err)
{
    struct hdfs_place place;
    TRY(hdfs_parse(session->arena, session->source->location, &place, err));
    *path = place.path;
    return ST_OK;
}

static enum status make_folders(struct file_session *session, struct strings paths,
                                struct error *err)
{
    struct hdfs_place place;
    TRY(hdfs_parse(session->arena, session->source->location, &place, err));
    if (!tcp_has_port(place.host))
        return error_set(err, CH_BAD_ARGUMENTS,
                         "ClickHouse cannot make the folder /%s, and only it knows where %s is. "
                         "Make the folder first, or name the active NameNode as host:port",
                         paths.items[0], place.host);
    enum status st = namenode_make_folders(session->arena, place.host,
                                           place.user ? place.user : USUAL_SERVER_USER, paths,
                                           session->stop, err);
    if (st == ST_FAILED && err->code == CH_ACCESS_DENIED)
        error_append(err, ". Make the folder first, or name a user who may: hdfs://user@%s/...",
                     place.host);
    return st;
}

static const char *url_of(struct file_session *session, const char *path)
{
    (void)path;
    return session->source->location;
}

static const struct file_source_ops files = {
    .list = list, .read = read_files, .function_for = function_for};
static const struct link_ops linking = {.engine = "HDFS", .settings = "hdfs_skip_empty_files=1"};
static const struct export_ops exporting = {
    .dialect = &hive_dialect,
    .settings =
        "hdfs_truncate_on_insert=1 hdfs_skip_empty_files=0 hdfs_throw_on_zero_files_match=0",
    .may_lose_ends = true,
    .path_of = path_of,
    .url_of = url_of,
    .make_folders = make_folders};

const struct connector hdfs_connector = {
    .kind = "hdfs",
    .grant = "HDFS",
    .offers = OFFERS_FILES | OFFERS_WATCH | OFFERS_LINK | OFFERS_EXPORT,
    .options = {OPTION_TABLES(PATH_SOURCE_OPTIONS)},
    .check_stored = check_stored,
    .resolve = resolve,
    .files = &files,
    .link = &linking,
    .export = &exporting,
};
