/* Which of the files that a glob matches are to be loaded. */
#include "connectors/files.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/table_formats.h"
#include "parser/options.h"

#include <regex.h>

/* Read both by regcomp and by the server, ignoring case. licenses.csv is data. */
#define STRAY_NAMES                                               \
    "(^|/)(readme|licen[cs]e|copying)(-[^/.]*)?([.](txt|rst))?$|" \
    "[.](md|png|jpe?g|gif|svg|pdf|html?)$"
#define MAX_NAMED_STRAYS 10

struct listing {
    struct file_session *session;
    const char *pattern;
    const char *folder; /* The pattern's folders before its first glob. */
    struct arena *scratch;
    int64_t *matches;
    const regex_t *stray_names; /* NULL if no file is stray. */
    struct text strays;
    int64_t stray_count;
    struct table_search tables;
};

/* Undoes what glob_for_listing lets in. */
static bool has_anchors_of(const char *path, const char *pattern)
{
    for (const char *at = pattern; *at;) {
        size_t size = strcspn(at, "*?{/");
        if (strcspn(at, "$^") < size && !memmem(path, strlen(path), at, size))
            return false;
        at += size;
        at += *at == '{' ? strcspn(at, "}") : *at != '\0';
    }
    return true;
}

static bool skips_strays(const struct file_session *session)
{
    const char *pattern = session->pattern, *slash = pattern ? strrchr(pattern, '/') : NULL;
    return pattern && string_in(slash ? slash + 1 : pattern, "* ** *.*") &&
           !options_find(session->source->options, "format");
}

const char *path_is_stray_sql(const struct file_session *session)
{
    return skips_strays(session) ? "match(_path, '(?i)" STRAY_NAMES "')" : "0";
}

/* The size of what a path has before a relative pattern. If two stars leave that open, the most
 * that it can be. */
static size_t root_size(const struct listing *listing, const char *path)
{
    if (*path != '/' || *listing->pattern == '/')
        return 0;
    size_t slashes = 0, size = strlen(path);
    if (!strstr(listing->pattern, "**"))
        for (const char *at = listing->pattern; (at = strchr(at, '/')); at++)
            slashes++;
    for (size_t seen = 0; size; size--)
        if (path[size - 1] == '/' && seen++ >= slashes &&
            string_starts_with(path + size, listing->folder))
            break;
    return size;
}

static bool is_stray(struct listing *listing, const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    if (!listing->stray_names || regexec(listing->stray_names, name, 0, NULL, 0) != 0)
        return false;
    if (++listing->stray_count <= MAX_NAMED_STRAYS)
        text_item(&listing->strays, ", ", "%s", name);
    return true;
}

static enum status add_row(void *context, struct strings row, struct error *err)
{
    struct listing *listing = context;
    struct file_session *session = listing->session;
    const char *path = row.items[0];
    if (!has_anchors_of(path, listing->pattern))
        return ST_OK;
    if (!(*listing->matches)++)
        session->root = arena_copy(session->arena, path, root_size(listing, path));
    TRY(table_search_add(&listing->tables, path, err));
    arena_reset(listing->scratch);
    struct source_file file = {path, row.items[1], integer_of(row.items[2]), NULL,
                               path_partition(listing->scratch, path)};
    if (path_is_hidden(path, listing->pattern) || is_stray(listing, path))
        return session->add_unused(session, &file, FILE_IS_PASSED_OVER, err);
    return string_equal(row.items[2], "0") ? session->add_unused(session, &file, FILE_IS_EMPTY, err)
                                           : session->add_file(session, &file, err);
}

/* The server would take the star for a character of the name, and find nothing. */
static bool has_star_in_list(const char *pattern)
{
    for (const char *at = pattern; (at = strchr(at, '{')); at++)
        if (at[strcspn(at, "*}")] == '*' && strchr(at, '}'))
            return true;
    return false;
}

enum status files_add_listed(struct file_session *session, listing_sql_fn *listing_sql,
                             const char *pattern, int64_t *matches, struct error *err)
{
    struct arena *arena = session->arena;
    const char *slash = memrchr(pattern, '/', glob_prefix_size(pattern));
    struct listing listing = {
        .session = session,
        .pattern = pattern,
        .folder = arena_copy(arena, pattern, slash ? (size_t)(slash - pattern) + 1 : 0),
        .scratch = arena_child(arena),
        .matches = matches,
        .strays = text_new(arena),
        .tables = {.session = session, .pattern = pattern}};
    *matches = 0;
    session->pattern = pattern;
    if (has_star_in_list(pattern))
        return error_set(err, CH_BAD_ARGUMENTS,
                         "A list in braces cannot hold a star. Write {a,b}*.csv for {a*,b*}.csv");
    const char *sql = listing_sql(session, glob_for_listing(session, pattern)), *filter;
    TRY(glob_filter(session, pattern, "tuple(*).1", &filter, err));
    if (filter)
        sql = arena_printf(arena, "SELECT * FROM (%s) WHERE %s", sql, filter);
    regex_t names;
    if (skips_strays(session)) {
        if (regcomp(&names, STRAY_NAMES, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
            return error_set(err, CH_SYSTEM_ERROR, "Out of memory");
        listing.stray_names = &names;
    }
    enum status st = clickhouse_run(
        session->clickhouse,
        &(struct clickhouse_query){
            .sql = sql, .columns = LISTING_COLUMNS, .on_row = add_row, .context = &listing},
        err);
    if (listing.stray_names)
        regfree(&names);
    if (listing.stray_count > MAX_NAMED_STRAYS)
        text_printf(&listing.strays, " and %lld more",
                    (long long)listing.stray_count - MAX_NAMED_STRAYS);
    if (listing.stray_count)
        session->note(session, "strays",
                      arena_printf(arena, "skipped as not being data: %s", listing.strays.data));
    return st == ST_OK ? table_search_finish(&listing.tables, listing_sql, err) : st;
}
