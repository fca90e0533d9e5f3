#include "rewriter/formats/csv/open_quote.h"

#include "base/text.h"
#include "parser/quote.h"
#include "rewriter/formats/csv/open_quote.sql.h"
#include "rewriter/sql/template.h"

#define MAX_PATTERN_REPEATS 1000 /* RE2's limit. */

static const char *last_cell(struct arena *arena, const struct read_plan *read_plan)
{
    return arena_printf(arena, "c%zu", read_plan->quoting.width);
}

static const char *holds_whole_rows(struct arena *arena, const struct read_plan *read_plan)
{
    size_t width = read_plan->quoting.width;
    char separator = read_plan->quoting.separator;
    if (width == 1 || width > MAX_PATTERN_REPEATS)
        return "0";
    const char *rows =
        arena_printf(arena, "^[^\\n]*(\\n([^\\n\\x%02x]*\\x%02x){%zu}[^\\n\\x%02x]*)+\\n\\s*$",
                     separator, separator, width - 1, separator);
    return arena_printf(arena, "ifNull(position($x, '\\n') > 0 AND match($x, %s), 0)",
                        sql_string(arena, rows));
}

void open_quote_watch(struct arena *arena, char separator, bool is_padded,
                      struct read_plan *read_plan)
{
    read_plan->quoting =
        (struct quoting){separator, is_padded, read_plan->columns.count, read_plan->checks.count};
    const char *cell = last_cell(arena, read_plan);
    PUSH(arena, read_plan->checks,
         (struct check){sql_fill(arena, holds_whole_rows(arena, read_plan), cell), FLAW_INVALID, "",
                        cell,
                        "has a quote that seems never to be closed. If it is one value, give "
                        "SETTINGS format_csv_allow_double_quotes = 1"});
}

/* The cell then ends with the file's last line break, or with its last row. */
const char *open_quote_suspect_sql(struct arena *arena, const struct read_plan *read_plan)
{
    const char *template =
        arena_printf(arena,
                     "ifNull(position($x, '\\n') > 0 AND (endsWith($x, '\\n') OR "
                     "countSubstrings(substringIndex($x, '\\n', -1), '\\x%02x') >= %zu), 0)",
                     read_plan->quoting.separator, read_plan->quoting.width - 1);
    return sql_fill(arena, template, last_cell(arena, read_plan));
}

const char *open_quote_scan_sql(struct arena *arena, const struct read_plan *read_plan,
                                const char *lines)
{
    char separator = read_plan->quoting.separator;
    const char *opens = arena_printf(arena, "(^|[\\r\\x%02x])%s\"", separator,
                                     read_plan->quoting.is_padded ? " *" : "");
    return SQL_FILL(arena, OPEN_QUOTE_SCAN_SQL, "lines", lines, "opens_text",
                    arena_printf(arena, "%s *[^\" \\r\\x%02x][^\"]*$", opens, separator),
                    "may_open", arena_printf(arena, "%s[^\"]*$", opens));
}
