#include "jobs/load/file_column.h"

#include "base/text.h"
#include "parser/options.h"
#include "parser/quote.h"

#define FILE_COLUMN HIDDEN_PREFIX "file_id"

/* DISTINCT would keep a row of each file. */
static bool can_fill(const struct load *load)
{
    return load->session.origin &&
           !expression_mentions(load->arena, load->job->statement.clauses.columns, "DISTINCT");
}

/* Any other engine would have to combine the numbers of several files. */
static bool is_added(const struct load *load)
{
    struct engine engine = engine_of(load->storage);
    return !load->target.exists && can_fill(load) && engine.kind == ENGINE_MERGE_TREE &&
           (!engine.merges_rows || engine.replaces_rows);
}

struct columns file_column_add(const struct load *load)
{
    struct columns columns = {0};
    EACH (column, load->columns)
        PUSH(load->arena, columns, *column);
    if (is_added(load))
        PUSH(load->arena, columns,
             (struct column){
                 .name = FILE_COLUMN, .type = type_parse(load->arena, "UInt64"), .computed = true});
    return columns;
}

void file_column_fill(const struct load *load, struct arena *arena, struct projection *projection,
                      const char **relation, struct options *settings)
{
    bool has_column = is_added(load);
    EACH (column, load->target.columns)
        has_column |= column->computed && !column->is_virtual &&
                      string_equal(column->name, FILE_COLUMN) && can_fill(load);
    if (!has_column)
        return;
    struct history_scope scope = history_scope(&load->publisher.history, load->session.origin);
    projection->carried = (struct strings){0};
    PUSH(arena, projection->carried, FILE_COLUMN);
    *relation = arena_printf(
        arena, "(SELECT *, sipHash64(%s, concat(" HIDDEN_FILE ", %s)) AS " FILE_COLUMN " FROM %s)",
        sql_string(arena, scope.origin), sql_string(arena, scope.suffix), *relation);
    *settings = options_with(arena, *settings, "insert_allow_materialized_columns", "1");
}
