#include "connectors/files.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "connectors/clickhouse/exception.h"
#include "connectors/clickhouse/server.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/formats/row_numbers.h"

#include <ctype.h>

const struct read_request listing_request = {.format = "One", .structure = "dummy UInt8"};

struct file_reader reader_numbered(struct arena *arena, const struct file_session *session,
                                   const struct read_request *request, struct file_reader reader)
{
    if (!request->structure ||
        (server_has(session->clickhouse, FEATURE_ROW_NUMBERS) && !request->counts_rows))
        return reader;
    const char *filter = reader.filter ? reader.filter : "1";
    return (struct file_reader){
        (request->spread ? row_numbers_omitted : row_numbers_counted)(arena, reader.table, filter),
        NULL};
}

struct file_reader reader_guarded(struct arena *arena, const struct read_request *request,
                                  const char *listing, const char *path, struct file_reader reader)
{
    if (request->is_load)
        reader.filter = arena_printf(
            arena,
            "%s AND NOT throwIf((SELECT countIf(%s IN (%s)) FROM %s) < %zu, '" FILE_REMOVED_GUARD
            "')",
            reader.filter ? reader.filter : "1", path, sql_strings(arena, request->paths), listing,
            request->paths.count);
    return reader;
}

struct file_reader readers_unite(struct arena *arena, struct file_readers readers)
{
    struct text united = text_new(arena);
    if (readers.count == 1)
        return readers.items[0];
    EACH (reader, readers)
        text_item(&united, " UNION ALL ",
                  "SELECT * EXCEPT (_path, _row_number), _path, _row_number FROM %s WHERE %s",
                  reader->table, reader->filter ? reader->filter : "1");
    return (struct file_reader){arena_printf(arena, "(%s)", united.data), NULL};
}

const char *table_with_path(struct arena *arena, const char *table, const char *path,
                            const char *filter)
{
    /* If the table is a subquery, * takes in its _path, which would hide the new one. */
    return arena_printf(arena,
                        "(SELECT * EXCEPT " NEW_PATH ", " NEW_PATH " AS _path FROM "
                        "(SELECT * EXCEPT _path, %s AS " NEW_PATH
                        ", _row_number FROM %s WHERE %s))",
                        path, table, filter);
}

const char *partition_key_sql(struct arena *arena, const char *column, const struct type *type,
                              const json_t *value)
{
    if (json_is_null(value))
        return arena_printf(arena, "isNull(%s)", column);
    return arena_printf(arena, "%s = accurateCastOrNull(%s, %s)", column,
                        sql_string(arena, json_string_value(value)),
                        sql_string(arena, type_print(arena, type_plain(arena, type))));
}

const char *paths_filter(struct arena *arena, struct strings paths)
{
    return arena_printf(arena, "_path IN (%s)", sql_strings(arena, paths));
}

/* Whether a part of the pattern starts with that character, and so asks for such names. */
static bool asks_for(const char *pattern, char first)
{
    return *pattern == first || strstr(pattern, (char[]){'/', first, '\0'});
}

bool path_is_hidden(const char *path, const char *pattern)
{
    const char *slash = memrchr(pattern, '/', glob_prefix_size(pattern));
    size_t folder_size = slash ? (size_t)(slash - pattern) + 1 : 0;
    /* A relative pattern comes back as an absolute path. */
    const char *folder = folder_size ? memmem(path, strlen(path), pattern, folder_size) : NULL;
    const char *name = strrchr(path, '/');
    const char *part = folder ? folder + folder_size : name ? name + 1 : path;
    for (; *part; part += *part == '/') {
        size_t size = strcspn(part, "/");
        bool is_key = memchr(part, '=', size) && part[size] == '/';
        if ((*part == '.' || (*part == '_' && !is_key)) && !asks_for(pattern + folder_size, *part))
            return true;
        part += size;
    }
    return has_glob(pattern) &&
           (string_ends_with(path, "._COPYING_") || string_ends_with(path, ".tmp") ||
            string_ends_with(path, "_$folder$")) &&
           string_ends_with(pattern, "*");
}

const char *path_is_hidden_sql(struct arena *arena, const char *pattern)
{
    const char *slash = memrchr(pattern, '/', glob_prefix_size(pattern));
    size_t folder_size = slash ? (size_t)(slash - pattern) + 1 : 0;
    struct text hidden = text_new(arena);
    if (!asks_for(pattern + folder_size, '.'))
        text_item(&hidden, "|", "(^|/)[.]");
    if (!asks_for(pattern + folder_size, '_'))
        text_item(&hidden, "|", "(^|/)_([^/=]*/|[^/]*$)");
    if (string_ends_with(pattern, "*"))
        text_item(&hidden, "|", "([.]_COPYING_|[.]tmp|_[$]folder[$])$");
    return hidden.size ? arena_printf(arena, "match(substring(_path, %zu), %s)", folder_size + 1,
                                      sql_string(arena, hidden.data))
                       : "0";
}

const char *common_folder(struct arena *arena, struct strings paths)
{
    const char *first = paths.items[0];
    size_t size = strlen(first);
    EACH (path, paths)
        while (strncmp(first, *path, size) != 0)
            size--;
    const char *slash = memrchr(first, '/', size);
    return arena_copy(arena, first, slash ? (size_t)(slash - first) + 1 : 0);
}

const char *path_partition(struct arena *arena, const char *path)
{
    json_t *values = json_owned(arena, json_object());
    struct strings parts = string_split(arena, path, '/');
    parts.count--;
    EACH (part, parts) {
        const char *equals = strchr(*part, '=');
        if (!equals || equals == *part)
            continue;
        const char *value = url_decode(arena, span_of(equals + 1), false);
        json_t *text = string_equal(value, NULL_FOLDER) ? json_null() : json_string(value);
        json_object_set_new(
            values, url_decode(arena, (struct span){*part, (size_t)(equals - *part)}, false),
            text ? text : json_string(url_encode(arena, value, "")));
    }
    return json_object_size(values) ? json_to_text(arena, values) : NULL;
}

enum status require_url_option(struct arena *arena, struct options options, struct error *err)
{
    (void)arena;
    const char *url = options_text(options, "url", "");
    if (*url && !has_glob(url))
        return ST_OK;
    return error_set(err, CH_BAD_ARGUMENTS,
                     "This kind of source needs url = '...', a folder without globs that locations "
                     "are relative to");
}

enum status location_under_prefix(struct arena *arena, struct source *source, struct error *err)
{
    const char *prefix = options_text(source->options, "url", NULL);
    TRY(glob_check_size(url_decode(arena, span_of(source->location), false), err));
    if (!prefix)
        return ST_OK;
    /* "." and ".." could also be put together from a {..} list, or from escapes. */
    struct text squeezed = text_new(arena);
    const char *decoded =
        url_decode(arena, span_of(url_decode(arena, span_of(source->location), false)), false);
    bool has_list = strchr(decoded, '{') != NULL;
    for (const char *at = decoded; *at; at++)
        if (!strchr("{}", *at))
            text_append(&squeezed, *at == '\\' || (has_list && *at == ',') ? "/" : at, 1);
    const char *marked = arena_printf(arena, "/%s/", squeezed.data);
    if (strstr(marked, "/../") || (has_list && strstr(marked, "/./")) || strstr(decoded, "://") ||
        strstr(decoded, "::") || strchr(decoded, '|'))
        return error_set(err, CH_ACCESS_DENIED,
                         "A location in source %s must be a path under its url, without '..'",
                         source->stored_name);
    source->location =
        arena_printf(arena, "%s%s%s", prefix, string_ends_with(prefix, "/") ? "" : "/",
                     source->location + strspn(source->location, "/"));
    return ST_OK;
}

const char *table_function(struct arena *arena, const struct file_session *session,
                           const char *name, const char *arguments,
                           const struct read_request *request)
{
    struct text sql = text_new(arena);
    if (request->spread && session->cluster)
        text_printf(&sql, "%sCluster(%s, ", name, sql_string(arena, session->cluster));
    else
        text_printf(&sql, "%s(", name);
    text_printf(&sql, "%s, %s", arguments, sql_string(arena, request->format));
    if (request->structure || request->stays_compressed)
        text_printf(&sql, ", %s",
                    sql_string(arena, request->structure ? request->structure : "auto"));
    if (request->stays_compressed)
        text_add(&sql, ", 'none'");
    text_add(&sql, ")");
    return sql.data;
}

const char *function_with_authorization(struct arena *arena, const char *function,
                                        const char *value)
{
    return arena_printf(arena, "%.*s, headers('Authorization' = %s))", (int)strlen(function) - 1,
                        function, sql_string(arena, value));
}

const char *engine_of_function(struct arena *arena, const char *function)
{
    char *engine = arena_strdup(arena, function);
    size_t size = strcspn(engine, "(");
    bool is_one_word = strcspn(engine, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") >= size;
    for (size_t i = 0; i < (is_one_word ? size : 1); i++)
        engine[i] = (char)toupper((unsigned char)engine[i]);
    return engine;
}
