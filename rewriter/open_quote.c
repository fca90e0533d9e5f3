#include "rewriter/open_quote.h"

#include "base/text.h"
#include "rewriter/quote.h"

#define MAX_PATTERN_REPEATS 1000 /* RE2's limit. */

static const char *last_cell(struct arena *arena, const struct layout *layout)
{
    return arena_printf(arena, "c%zu", layout->quoting.width);
}

static const char *holds_whole_rows(struct arena *arena, const struct layout *layout)
{
    size_t width = layout->quoting.width;
    char separator = layout->quoting.separator;
    if (width == 1 || width > MAX_PATTERN_REPEATS)
        return "0";
    const char *rows =
        arena_printf(arena, "^[^\\n]*(\\n([^\\n\\x%02x]*\\x%02x){%zu}[^\\n\\x%02x]*)+\\n\\s*$",
                     separator, separator, width - 1, separator);
    return arena_printf(arena, "ifNull(position($x, '\\n') > 0 AND match($x, %s), 0)",
                        sql_string(arena, rows));
}

void open_quote_watch(struct arena *arena, char separator, bool is_padded, struct layout *layout)
{
    layout->quoting =
        (struct quoting){separator, is_padded, layout->columns.count, layout->checks.count};
    const char *cell = last_cell(arena, layout);
    PUSH(arena, layout->checks,
         (struct check){sql_fill(arena, holds_whole_rows(arena, layout), cell), FLAW_INVALID, "",
                        cell,
                        "has a quote that seems never to be closed. If it is one value, give "
                        "SETTINGS format_csv_allow_double_quotes = 1"});
}

/* The cell then ends with the file's last line break, or with its last row. */
const char *open_quote_suspect_sql(struct arena *arena, const struct layout *layout)
{
    const char *template =
        arena_printf(arena,
                     "ifNull(position($x, '\\n') > 0 AND (endsWith($x, '\\n') OR "
                     "countSubstrings(substringIndex($x, '\\n', -1), '\\x%02x') >= %zu), 0)",
                     layout->quoting.separator, layout->quoting.width - 1);
    return sql_fill(arena, template, last_cell(arena, layout));
}

/* Doubled quotes aside, the file's last quote opens a cell if it starts one and text follows it.
 * If a separator or the line's end follows, it may as well close one, and the count decides. */
const char *open_quote_scan_sql(struct arena *arena, const struct layout *layout, const char *lines)
{
    char separator = layout->quoting.separator;
    const char *opens = arena_printf(arena, "(^|[\\r\\x%02x])%s\"", separator,
                                     layout->quoting.is_padded ? " *" : "");
    return arena_printf(
        arena,
        "SELECT _path, opened, last_filled >= opened FROM (SELECT _path, "
        "maxIf(_row_number, quotes > 0) + 1 AS opened, sum(quotes) %% 2 AS is_odd, "
        "argMaxIf(bare, _row_number, quotes > 0) AS last_quoted, "
        "maxIf(_row_number, is_filled) AS last_filled FROM (SELECT _path, _row_number, "
        "replaceAll(line, '\"\"', '') AS bare, countSubstrings(bare, '\"') AS quotes, "
        "notEmpty(trimBoth(line, ' \\r')) AS is_filled FROM %s) GROUP BY _path) "
        "WHERE match(last_quoted, %s) OR (is_odd AND match(last_quoted, %s))",
        lines,
        sql_string(arena, arena_printf(arena, "%s *[^\" \\r\\x%02x][^\"]*$", opens, separator)),
        sql_string(arena, arena_printf(arena, "%s[^\"]*$", opens)));
}
