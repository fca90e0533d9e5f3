#include "jobs/sync/rows/blanks.h"

#include "base/text.h"
#include "parser/expression.h"
#include "parser/quote.h"
#include "rewriter/tables/widen.h"

#define SAMPLED_ROWS "1000"

static const char *has_value_sql(struct arena *arena, const struct column *column)
{
    return arena_printf(arena, "%s(%s)", column->type->nullable ? "isNotNull" : "notEmpty",
                        sql_name(arena, column->name));
}

static enum status is_blank(struct worker *worker, struct arena *arena, const struct table *table,
                            const struct column *column, bool *blank, struct error *err)
{
    const char *found;
    TRY(clickhouse_value(worker->clickhouse, arena,
                         arena_printf(arena, "SELECT 1 FROM %s WHERE %s LIMIT 1",
                                      sql_table(arena, table->name), has_value_sql(arena, column)),
                         &found, err));
    *blank = !found;
    return ST_OK;
}

/* The first rows show values in most columns, which spares a query for each. */
enum status table_forget_blanks(struct worker *worker, struct table *table, struct error *err)
{
    struct arena *arena = worker->scratch;
    struct columns typed = {0};
    struct strings doubtful = {0};
    struct text tests = text_new(arena);
    struct rows filled;
    EACH (column, table->columns) {
        if (column->computed || !type_is_placeholder(arena, column->type) ||
            expression_mentions(arena, table->engine_full, column->name))
            continue;
        PUSH(arena, doubtful, column->name);
        text_item(&tests, ", ", "max(%s)", has_value_sql(arena, column));
    }
    if (!doubtful.count)
        return ST_OK;
    TRY(clickhouse_select(
        worker->clickhouse, arena,
        arena_printf(arena, "SELECT %s FROM (SELECT %s FROM %s LIMIT " SAMPLED_ROWS ")", tests.data,
                     sql_names(arena, doubtful), sql_table(arena, table->name)),
        doubtful.count, &filled, err));
    size_t next = 0;
    EACH (column, table->columns) {
        bool blank = false;
        if (strings_contain(doubtful, column->name) &&
            !(filled.count && integer_of(filled.items->items[next++])))
            TRY(is_blank(worker, arena, table, column, &blank, err));
        if (!blank)
            PUSH(arena, typed, *column);
    }
    table->columns = typed;
    return ST_OK;
}

enum status table_find_blanks(struct worker *worker, struct arena *arena, const struct table *table,
                              struct fields outputs, struct strings *blank, struct error *err)
{
    EACH (output, outputs) {
        const struct column *column = columns_find(table->columns, output->name);
        if (!column || !type_is_placeholder(arena, column->type) ||
            type_takes_exactly(arena, column->type, output->type) || type_is_string(output->type))
            continue;
        bool unused;
        TRY(is_blank(worker, arena, table, column, &unused, err));
        if (unused)
            PUSH(arena, *blank, column->name);
    }
    return ST_OK;
}
