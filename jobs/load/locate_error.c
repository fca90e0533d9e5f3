/* Makes an error of the server's readers name the file and the cause, and little else. */
#include "jobs/load/load.h"

#include "base/error.h"
#include "base/text.h"

#define FILE_MARK ": (in file/uri "
#define ROW_MARK ": (at row "
#define STD_EXCEPTION 1001 /* The Avro library's errors come as this. */

bool error_is_about_data(const struct error *err)
{
    return string_starts_with(err->name, "CANNOT_PARSE") ||
           string_starts_with(err->name, "CANNOT_READ") ||
           string_in(err->name, "INCORRECT_DATA NOT_FOUND_COLUMN_IN_BLOCK");
}

static bool fails_alike(struct load *load, struct arena *arena, const struct chunk *chunk,
                        const struct error *err)
{
    struct projection projection = chunk->group->projection;
    const char *relation;
    struct error again;
    projection.arena = arena;
    if (load_relation(load, arena, chunk, chunk->group->raw_sql, 0, false, &relation, &again) !=
        ST_OK)
        return false;
    const char *sql = arena_printf(arena, "SELECT count() FROM (%s) WHERE NOT ignore(*)",
                                   projection_select(&projection, relation, GUARD_SKIPPING));
    struct clickhouse_query query = {
        .sql = sql, .settings = chunk->group->read_plan.settings, .id = load->job->id};
    return clickhouse_run(load->job->clickhouse, &query, &again) == ST_FAILED &&
           again.code == err->code;
}

static struct chunk part_of(struct chunk chunk, size_t first, size_t count)
{
    chunk.paths = (struct strings){chunk.paths.items + first, count};
    chunk.partitions = (struct strings){chunk.partitions.items + first, count};
    return chunk;
}

void load_locate_error(struct load *load, struct arena *arena, struct chunk chunk,
                       struct error *err)
{
    if (strstr(err->message, FILE_MARK) ||
        (!error_is_about_data(err) && err->code != STD_EXCEPTION))
        return;
    while (chunk.paths.count > 1) {
        size_t half = chunk.paths.count / 2;
        struct chunk first = part_of(chunk, 0, half);
        chunk = fails_alike(load, arena, &first, err)
                    ? first
                    : part_of(chunk, half, chunk.paths.count - half);
    }
    /* The table's constraints and views raise these too. */
    if (fails_alike(load, arena, &chunk, err))
        error_prefix(err, "File %s: ", chunk.paths.items[0]);
}

static void cut_at(char *message, const char *mark)
{
    char *at = strstr(message, mark);
    if (at)
        *at = '\0';
}

void load_tidy_error(struct arena *arena, struct error *err)
{
    const char *file = strstr(err->message, FILE_MARK), *row = strstr(err->message, ROW_MARK);
    file = file ? arena_strdup(arena, file + strlen(FILE_MARK)) : NULL;
    int64_t row_number = row ? integer_of(row + strlen(ROW_MARK)) : 0;
    /* After the row comes a dump of rows, which takes our spare cells for a fault of the file. */
    bool is_in_csv = row && strstr(row, "Column 0,") && strstr(err->message, "' before: '");
    cut_at(err->message, ROW_MARK);
    cut_at(err->message, FILE_MARK);
    cut_at(err->message, ": while executing 'FUNCTION");
    cut_at(err->message, "\nYou can specify the structure manually");
    if (is_in_csv)
        error_append(err,
                     ". Text follows a closing quote. Double each quote inside a quoted cell, "
                     "or give SETTINGS format_csv_allow_double_quotes = 0 if no cell is quoted");
    if (!file || string_starts_with(err->message, "File ")) {
        if (row_number)
            error_append(err, " (row %lld)", (long long)row_number);
        return;
    }
    const char *end = strstr(file, "): While executing");
    int size = (int)(end ? (size_t)(end - file) : strcspn(file, ")"));
    if (row_number)
        error_prefix(err, "File %.*s, row %lld: ", size, file, (long long)row_number);
    else
        error_prefix(err, "File %.*s: ", size, file);
}
