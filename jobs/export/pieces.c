#include "jobs/export/pieces.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "jobs/export/pieces.sql.h"
#include "parser/quote.h"
#include "rewriter/sql/template.h"

#define MAX_FOLDERS 100000

const char *export_staged_table(const struct exporter *exporter)
{
    return sql_table(exporter->arena, export_scratch(exporter, "rows"));
}

const char *export_each_key(const struct exporter *exporter, const char *template)
{
    struct text list = text_new(exporter->arena);
    for (size_t i = 0; i < exporter->keys.count; i++)
        text_printf(&list, "%s, ",
                    sql_fill(exporter->arena, template, export_key(exporter->arena, i)));
    return list.data;
}

/* values are the keys', percent-encoded. */
static enum status name_folder(const struct exporter *exporter, const char **values,
                               struct piece *piece, struct error *err)
{
    struct arena *arena = exporter->arena;
    struct text below = text_new(arena), filter = text_new(arena);
    text_add(&filter, "1");
    for (size_t i = 0; i < exporter->keys.count; i++) {
        const char *name = exporter->keys.items[i].name;
        char *value = arena_strdup(arena, values[i]);
        if (!*value)
            return error_set(
                err, CH_INCORRECT_DATA,
                "The key %s is an empty string in some rows, and a folder cannot "
                "tell that from NULL. If NULL will do, write PARTITION BY nullIf(..., '') AS %s",
                name, name);
        struct span decoded = {value, url_decode_into(value, span_of(values[i]), false)};
        text_printf(&below, "%s/", exporter->dialect->folder_name(arena, name, decoded));
        text_printf(&filter, " AND %s = decodeURLComponent(%s)", export_key(arena, i),
                    sql_string(arena, values[i]));
    }
    *piece = (struct piece){below.data, filter.data, 0};
    return ST_OK;
}

static enum status split_folder(struct exporter *exporter, struct piece folder,
                                struct pieces *pieces, struct error *err)
{
    struct arena *arena = exporter->arena;
    struct rows ranges;
    TRY(clickhouse_select(exporter->job->clickhouse, arena,
                          SQL_FILL(arena, FILE_RANGES_SQL, "table", export_staged_table(exporter),
                                   "folder", folder.filter, "file_size",
                                   string_of_integer(arena, exporter->max_file_size)),
                          3, &ranges, err));
    EACH (range, ranges)
        PUSH(arena, *pieces,
             (struct piece){folder.below,
                            arena_printf(arena, "%s AND " HIDDEN_ROW " BETWEEN %s AND %s",
                                         folder.filter, range->items[0], range->items[1]),
                            integer_of(range->items[2])});
    return ST_OK;
}

enum status export_plan_pieces(struct exporter *exporter, struct pieces *pieces, struct error *err)
{
    struct arena *arena = exporter->arena;
    struct rows folders;
    struct strings paths = {0};
    TRY(clickhouse_select(exporter->job->clickhouse, arena,
                          SQL_FILL(arena, FOLDERS_SQL, "encoded_keys",
                                   export_each_key(exporter, "encodeURLComponent($x)"), "table",
                                   export_staged_table(exporter), "keys",
                                   export_each_key(exporter, "$x"), "limit",
                                   string_of_integer(arena, MAX_FOLDERS + 1)),
                          exporter->keys.count + 2, &folders, err));
    if (folders.count > MAX_FOLDERS)
        return error_set(err, CH_LIMIT_EXCEEDED, "PARTITION BY gives more than %d folders",
                         MAX_FOLDERS);
    EACH (row, folders) {
        struct piece folder;
        TRY(name_folder(exporter, row->items, &folder, err));
        folder.rows = integer_of(row->items[exporter->keys.count]);
        if (integer_of(row->items[exporter->keys.count + 1]) > exporter->max_file_size)
            TRY(split_folder(exporter, folder, pieces, err));
        else if (folder.rows)
            PUSH(arena, *pieces, folder);
        char *path = arena_printf(arena, "%s%s", exporter->folder, folder.below);
        PUSH(arena, paths, arena_copy(arena, path, strlen(path) - (*path != '\0')));
    }
    if (!exporter->keys.count || !paths.count || !exporter->destination->make_folders)
        return ST_OK;
    return exporter->destination->make_folders(&exporter->session, paths, err);
}
