#include "rewriter/formats/row_numbers.h"

#include "base/text.h"
#include "rewriter/formats/row_numbers.sql.h"
#include "rewriter/sql/template.h"

const char *row_numbers_counted(struct arena *arena, const char *table, const char *filter)
{
    return SQL_FILL(arena, COUNTED_ROWS_SQL, "table", table, "filter", filter);
}

const char *row_numbers_omitted(struct arena *arena, const char *table, const char *filter)
{
    return arena_printf(
        arena, "(SELECT *, _path, CAST(NULL, 'Nullable(Int64)') AS _row_number FROM %s WHERE %s)",
        table, filter);
}

const char *row_numbers_from(struct arena *arena, size_t first)
{
    return arena_printf(arena,
                        "_row_number >= %zu + throwIf(ifNull(_row_number, -1) < 0, "
                        "'The server does not number rows')",
                        first);
}
