#include "rewriter/formats/csv/simple_lines.h"

#include "base/text.h"
#include "parser/quote.h"
#include "rewriter/formats/csv/simple_lines.sql.h"
#include "rewriter/sql/template.h"

static bool is_simple_cell(const char *cell)
{
    const char *second = *cell == '"' ? strchr(cell + 1, '"') : NULL;
    return !strchr(cell, '\r') && (second ? !second[1] : !strchr(cell, '"'));
}

static bool is_simple_line(struct arena *arena, const char *line, const struct csv_sniff *sniffed)
{
    size_t size = strlen(line) - string_ends_with(line, "\r"), width = 0;
    char *rest = arena_copy(arena, line, size), separator[] = {sniffed->separator, 0};
    for (const char *cell; (cell = strsep(&rest, separator)); width++)
        if (!is_simple_cell(cell))
            return false;
    return !size || width == sniffed->width;
}

void simple_lines_find(struct arena *arena, const struct delimited_clues *clues,
                       const struct csv_sniff *sniffed, struct read_plan *read_plan)
{
    /* With LineAsString, no setting skips the header. It is then told by its bytes. */
    bool needs_header = read_plan->skipped_rows > 0;
    if (!read_plan->quoting.separator || !read_plan->is_delimited || sniffed->is_padded ||
        sniffed->width < 2 || sniffed->width != sniffed->named_width || sniffed->first ||
        (sniffed->is_marked && (needs_header || !sniffed->has_header)) ||
        (needs_header &&
         (read_plan->skipped_rows > 1 || !sniffed->header_is_no_data || clues->encoding.charset)))
        return;
    struct strings lines = string_split(arena, clues->head, '\n');
    lines.count -= strlen(clues->head) >= HEAD_BYTES && lines.count > 1;
    EACH (line, lines)
        if (!is_simple_line(arena, *line, sniffed))
            return;
    read_plan->lines = (struct simple_lines){.are_simple = true,
                                             .have_quotes = strchr(clues->head, '"') != NULL,
                                             .have_returns = strchr(clues->head, '\r') != NULL,
                                             .header = needs_header ? lines.items[0] : NULL};
}

void simple_lines_unite(struct simple_lines *lines, struct simple_lines other)
{
    lines->are_simple &= other.are_simple && string_equal(lines->header, other.header);
    lines->have_quotes |= other.have_quotes;
    lines->have_returns |= other.have_returns;
}

const char *simple_lines_split(struct arena *arena, const struct read_plan *read_plan,
                               const char *from)
{
    struct simple_lines lines = read_plan->lines;
    size_t width = read_plan->quoting.width;
    struct text columns = text_new(arena);
    for (size_t i = 1; i <= width; i++)
        text_printf(&columns, "texts[%zu] AS c%zu, ", i, i);
    text_printf(&columns,
                "CAST(NULL, 'Nullable(String)') AS c%zu, toNullable(" MISSING_CELL ") AS c%zu",
                width + 1, width + 2);
    if (lines.header)
        from = arena_printf(arena, "%s AND line != %s", from, sql_string(arena, lines.header));
    return SQL_FILL(
        arena, SPLIT_LINES_SQL, "from", from, "columns", columns.data, "width",
        string_of_integer(arena, (int64_t)width), "separator",
        arena_copy(arena, &read_plan->quoting.separator, 1), "message", LINE_IS_NOT_SIMPLE, "text",
        lines.have_returns ? "substring(line, 1, length(line) - endsWith(line, '\\r'))" : "line",
        "unquoted",
        lines.have_quotes ? "arrayMap(c -> if(empty(c), NULL, trimBoth(c, '\"')), cells)"
                          : "arrayMap(c -> if(empty(c), NULL, c), cells)",
        "stray_quotes",
        lines.have_quotes ? "(countSubstrings(text, '\"') != 2 * arraySum(c -> startsWith(c, '\"') "
                            "* endsWith(c, '\"') * (length(c) > 1), cells)) + "
                            "position(text, '\"\\\\N\"')"
                          : "position(text, '\"')");
}
