/* Tells the separator and the header of a CSV or TSV file from its first lines. The server does
 * the reading: every cell as text, by position, so that any header works. */
#include "rewriter/layout.h"

#include "base/error.h"
#include "base/text.h"
#include "parser/options.h"
#include "rewriter/open_quote.h"
#include "rewriter/pinned.h"
#include "rewriter/quote.h"

#include <ctype.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define MAX_COLUMNS 5000
#define COMPARED_NAMES 32   /* A row that starts with so many of them is the header again. */
#define NO_SEPARATOR '\x1F' /* For a single column. */
/* What a cell reads as when the row ends before it. */
#define MISSING "'\\x01missing'"

struct sheet {
    char separator;
    struct rows records; /* Cells are unquoted and trimmed. */
    size_t usual_width;
    size_t agreeing; /* Records of that width. */
    bool has_quotes; /* Around a name, or around a cell that needs them. Others may be text. */
    bool is_padded;  /* As in: a, "b" */
};

static const char *read_cell(struct arena *arena, const char **at, struct sheet *sheet)
{
    struct text cell = text_new(arena);
    const char *start = *at;
    *at += strspn(*at, " ");
    if (**at == '"') {
        sheet->is_padded |= *at > start;
        for (++*at; **at && (**at != '"' || *++*at == '"'); ++*at)
            text_append(&cell, *at, 1);
        bool is_whole_cell = !**at || strchr("\t\r\n", **at);
        sheet->has_quotes |=
            is_whole_cell && (!sheet->records.count || !cell.size || strpbrk(cell.data, "\",\t\n"));
    }
    size_t size = strcspn(*at, (char[]){sheet->separator, '\n', '\r', '\0'});
    text_append(&cell, *at, size);
    *at += size;
    struct span trimmed = span_trim((struct span){cell.data, cell.size});
    return arena_copy(arena, trimmed.data, trimmed.size);
}

static size_t count_filled(struct strings record)
{
    size_t filled = 0;
    EACH (cell, record)
        filled += **cell != '\0';
    return filled;
}

static size_t width_without_blank_end(struct strings record)
{
    while (record.count && !*record.items[record.count - 1])
        record.count--;
    return record.count;
}

static struct sheet read_sheet(struct arena *arena, const char *at, char separator)
{
    struct sheet sheet = {.separator = separator};
    while (*at) {
        struct strings record = {0};
        bool all_padded = true;
        do {
            all_padded &= !record.count || *at == ' ';
            const char *cell = read_cell(arena, &at, &sheet);
            PUSH(arena, record, cell);
        } while (*at == separator && at++);
        if (record.count > 1 && !sheet.records.count)
            sheet.is_padded |= all_padded && separator != '\t';
        PUSH(arena, sheet.records, record);
        at += *at == '\r';
        at += *at == '\n';
    }
    EACH (record, sheet.records) {
        size_t agreeing = 0;
        EACH (other, sheet.records)
            agreeing += other->count == record->count && count_filled(*other);
        if (record->count > 1 && count_filled(*record) &&
            (agreeing > sheet.agreeing ||
             (agreeing == sheet.agreeing && record->count > sheet.usual_width))) {
            sheet.agreeing = agreeing;
            sheet.usual_width = record->count;
        }
    }
    return sheet;
}

static bool looks_like_value(const char *cell)
{
    return strpbrk(cell, "0123456789") && !cell[strspn(cell, "0123456789+-.,:/ TZeE")] &&
           !isalpha((unsigned char)*cell);
}

static bool holds_values(struct strings record)
{
    EACH (cell, record)
        if (looks_like_value(*cell))
            return true;
    return false;
}

/* A comment, or labels that each span several of the header's names, as merged cells are saved. */
static bool spans_header(const struct sheet *sheet, size_t index)
{
    const struct strings *record = &sheet->records.items[index];
    return index + 2 < sheet->records.count &&
           (3 * count_filled(record[0]) <= 2 * sheet->usual_width ||
            string_starts_with(*record[0].items, "# ")) &&
           count_filled(record[1]) == sheet->usual_width && !holds_values(record[0]) &&
           !holds_values(record[1]) && holds_values(record[2]);
}

/* The first record that is not blank or part of a title. */
static size_t find_first_row(const struct sheet *sheet)
{
    struct rows records = sheet->records;
    for (size_t i = 0; i < records.count; i++) {
        struct strings record = records.items[i];
        size_t filled = count_filled(record), width = sheet->usual_width;
        bool before_gap = i + 1 < records.count && !count_filled(records.items[i + 1]);
        bool is_narrow =
            record.count < width && (filled <= width / 2 || before_gap || **record.items == '#');
        bool is_lone_cell = filled == 1 && *record.items[0] && width > 1 && i + 1 < records.count &&
                            !holds_values(records.items[i + 1]);
        bool is_title = is_narrow || is_lone_cell || spans_header(sheet, i) ||
                        strncasecmp(record.items[0], "sep=", 4) == 0;
        if (filled && !is_title)
            return i;
    }
    size_t first = 0;
    while (first < records.count && !count_filled(records.items[first]))
        first++;
    return first;
}

/* One column of decimal commas, or of text with a stray separator, is no reason to split. */
static bool is_plausible(const struct sheet *sheet)
{
    size_t first = find_first_row(sheet), filled = 0;
    EACH (record, sheet->records)
        filled += count_filled(*record) > 0;
    if (!sheet->usual_width || first == sheet->records.count)
        return false;
    bool skips_rows = false;
    for (size_t i = 0; i < first; i++)
        skips_rows |= count_filled(sheet->records.items[i]) > 0;
    return sheet->records.items[first].count > 1 &&
           (!skips_rows ||
            (2 * sheet->agreeing >= filled - first && !holds_values(sheet->records.items[first])));
}

static struct sheet choose_separator(struct arena *arena, const struct delimited_clues *clues,
                                     const char *head)
{
    const char *given = options_text(clues->settings, "format_csv_delimiter", NULL);
    bool says_tabs = toupper((unsigned char)*clues->format) == 'T';
    if (given || (says_tabs && clues->format_is_given))
        return read_sheet(arena, head, *(given ? given : "\t"));
    struct sheet best = {0};
    const char *candidates = says_tabs ? "\t,;|" : ",;\t|";
    for (const char *separator = candidates; *separator; separator++) {
        struct sheet sheet = read_sheet(arena, head, *separator);
        if (is_plausible(&sheet) &&
            (sheet.agreeing > best.agreeing ||
             (sheet.agreeing == best.agreeing && sheet.usual_width > best.usual_width)))
            best = sheet;
    }
    return best.separator ? best : read_sheet(arena, head, NO_SEPARATOR);
}

static bool names_known_column(const struct delimited_clues *clues, struct strings record)
{
    EACH (cell, record)
        EACH (name, clues->known_names)
            if (string_equal_nocase(*cell, *name))
                return true;
    return false;
}

/* With nothing but text, a lone first cell may be a title, or the name of the only column, whose
 * values hold the separator. */
static enum status settle_lone_first_cell(struct arena *arena, const struct delimited_clues *clues,
                                          const char *head, struct sheet *sheet, struct error *err)
{
    struct rows records = sheet->records;
    if (sheet->separator == '\t' || records.count < 2 || records.items[0].count != 1 ||
        find_first_row(sheet) != 1 || strpbrk(*records.items[0].items, "#=:") ||
        !count_filled(records.items[0]) || names_known_column(clues, records.items[1]))
        return ST_OK;
    EACH (record, records)
        if (holds_values(*record))
            return ST_OK;
    if (!names_known_column(clues, records.items[0]) && !strcasestr(clues->format, "WithNames") &&
        toupper((unsigned char)*clues->format) != 'T')
        return error_set(
            err, CH_INCORRECT_DATA,
            "starts with a line that may be a title, or the name of its only column. Give "
            "SETTINGS input_format_csv_skip_first_lines = 1 for a title, or else format = "
            "'CSVWithNames'");
    *sheet = read_sheet(arena, head, NO_SEPARATOR);
    return ST_OK;
}

static enum status decide_header(const struct delimited_clues *clues, const struct sheet *sheet,
                                 size_t first, bool *has_header, struct error *err)
{
    struct strings record = sheet->records.items[first];
    bool values_follow = false, differs_from_data = false;
    for (size_t row = first + 1; row < sheet->records.count; row++) {
        struct strings data = sheet->records.items[row];
        for (size_t i = 0; i < record.count && i < data.count; i++) {
            values_follow |= looks_like_value(data.items[i]);
            differs_from_data |= looks_like_value(data.items[i]) && *record.items[i] &&
                                 !looks_like_value(record.items[i]);
        }
    }
    *has_header = strcasestr(clues->format, "WithNames") || names_known_column(clues, record);
    if (*has_header || clues->declared.count)
        return ST_OK;
    if (clues->format_is_given) {
        *has_header = values_follow && !holds_values(record);
        return ST_OK;
    }
    *has_header = true;
    if (!holds_values(record) || differs_from_data)
        return ST_OK;
    return error_set(
        err, CH_INCORRECT_DATA,
        "starts with a row that looks like data, not like names. Give schema = 'name Type, ...' "
        "or format = 'CSV' if it has no header, or format = 'CSVWithNames' if that is one");
}

static const char *unique_name(struct arena *arena, const struct layout *layout, const char *wanted)
{
    const char *name = wanted;
    for (size_t i = 0, copy = 2; i < layout->columns.count; i++) {
        if (string_equal(layout->columns.items[i].name, name)) {
            name = arena_printf(arena, "%s_%zu", wanted, copy++);
            i = SIZE_MAX;
        }
    }
    return name;
}

/* ClickHouse and databases write \t and \\ in TSV; spreadsheets quote cells and escape nothing. */
static bool uses_escapes(const char *head)
{
    for (const char *at = head; (at = strchr(at, '\\')); at += 2)
        if (!at[1] || !strchr("\\tnrbf0'N\n", at[1]))
            return false;
    return true;
}

/* The server would take any backslash for an escape, also the ones in C:\xyz. So unless told that
 * they are escapes, we decode the usual ones and refuse the others. */
static bool decodes_escapes(const struct delimited_clues *clues)
{
    return !clues->format_is_given && uses_escapes(clues->head) && !strstr(clues->head, "\\\n");
}

static const char *decoded(struct arena *arena, const char *cell)
{
    const char *part = "part";
    for (const char *letter = "tnrbf0"; *letter; letter++)
        part = arena_printf(arena, "replaceAll(%s, '\\\\%c', '\\%c')", part, *letter, *letter);
    return sql_fill(
        arena,
        arena_printf(arena,
                     "if(position($x, '\\\\') > 0, arrayStringConcat(arrayMap(part -> "
                     "replaceAll(%s, '\\\\\\'', "
                     "'\\''), splitByString('\\\\\\\\', assumeNotNull($x))), '\\\\'), $x)",
                     part),
        cell);
}

static void decode_escapes(struct arena *arena, struct layout *layout)
{
    EACH (column, layout->columns) {
        const char *stray =
            sql_fill(arena,
                     "ifNull(position($x, '\\\\') > 0 AND match(replaceAll($x, '\\\\\\\\', ''), "
                     "'\\\\\\\\([^tnrbf0\\']|$)'), 0)",
                     column->sql);
        PUSH(arena, layout->checks,
             (struct check){stray, FLAW_INVALID, column->name, column->sql,
                            "has a backslash that is no escape. If the file has no escapes, give "
                            "format = 'TSVRawWithNames'"});
        column->sql = decoded(arena, column->sql);
    }
}

/* Writers quote only the cells that need it, so the first may come after the head. */
static void decode_late_quotes(struct arena *arena, struct layout *layout)
{
    EACH (column, layout->columns)
        column->sql =
            sql_fill(arena,
                     "if(startsWith($x, '\"') AND match($x, '^\"[^\"]*(\"\"[^\"]*)+\"$'), "
                     "replaceAll(substring($x, 2, -1), '\"\"', '\"'), $x)",
                     column->sql);
}

static void choose_reader(struct arena *arena, const struct delimited_clues *clues,
                          const struct sheet *sheet, struct layout *layout)
{
    bool says_tabs = clues->format_is_given && toupper((unsigned char)*clues->format) == 'T';
    bool is_tsv = says_tabs || (sheet->separator == '\t' && !sheet->has_quotes &&
                                !clues->format_is_given && !strchr(clues->head, '\r'));
    if (is_tsv) {
        bool raw = says_tabs ? strcasestr(clues->format, "Raw") != NULL
                             : !uses_escapes(clues->head) || decodes_escapes(clues);
        layout->format = raw ? "TSVRaw" : "TSV";
        layout->settings = settings_of(
            arena, "input_format_tsv_detect_header=0 input_format_tsv_empty_as_default=0 "
                   "input_format_tsv_allow_variable_number_of_columns=1");
        if (strstr(clues->head, "\r\n"))
            layout->settings =
                options_with(arena, layout->settings, "input_format_tsv_crlf_end_of_line", "1");
        return;
    }
    layout->format = "CSV";
    layout->is_delimited = true;
    layout->settings = settings_of(
        arena,
        arena_printf(
            arena,
            "input_format_csv_detect_header=0 input_format_csv_empty_as_default=0 "
            "format_csv_null_representation= input_format_csv_allow_variable_number_of_columns=1 "
            "input_format_csv_allow_whitespace_or_tab_as_delimiter=%d "
            "input_format_csv_allow_cr_end_of_line=1 input_format_csv_skip_first_lines=0 "
            "input_format_csv_trim_whitespaces=%d",
            isblank((unsigned char)sheet->separator) || !sheet->is_padded, sheet->is_padded));
    layout->settings = options_with(arena, layout->settings, "format_csv_delimiter",
                                    arena_copy(arena, &sheet->separator, 1));
}

/* Readers leave '' behind a NULL, and ifNull would copy the column. */
static const char *cell_text(struct arena *arena, size_t number)
{
    return arena_printf(arena, "assumeNotNull(c%zu)", number);
}

/* Two cells more than the header has are read, to see whether a row runs over. */
static void describe_rows(struct arena *arena, size_t header_rows, struct layout *layout)
{
    size_t width = layout->columns.count;
    struct text structure = text_new(arena), blank = text_new(arena), cells = text_new(arena);
    for (size_t i = 1; i <= width + 2; i++) {
        bool tells_length = (i == width && i > 1) || i == width + 2;
        text_item(&structure, ", ", "c%zu Nullable(String)%s", i,
                  tells_length ? " DEFAULT " MISSING : "");
        text_item(&cells, ", ", tells_length ? "nullIf(c%zu, " MISSING ")" : "c%zu", i);
        const char *text = cell_text(arena, i);
        if (i == 1 && width > 1) /* Spaces alone make a blank line too. */
            text_printf(&blank, "%s < '!' AND empty(trim(%s))", text, text);
        else
            text_item(&blank, " AND ", "%s",
                      sql_fill(arena,
                               tells_length ? "(empty($x) OR $x = " MISSING ")" : "empty($x)",
                               text));
    }
    layout->structure = structure.data;
    /* A quoted empty string in a file of one column is a value. */
    layout->filter = arena_printf(arena,
                                  "_row_number >= %zu + throwIf(isNull(_row_number), 'The server "
                                  "does not number rows') AND NOT (%s%s)",
                                  header_rows, blank.data,
                                  width == 1 && layout->is_delimited ? " AND isNull(c1)" : "");
    const char *row = arena_printf(arena, "arrayStringConcat([%s], ', ')", cells.data);
    if (width > 1)
        PUSH(arena, layout->checks,
             (struct check){arena_printf(arena, "ifNull(c%zu = " MISSING ", 0)", width),
                            FLAW_INVALID, "", row,
                            arena_printf(arena, "has fewer than the file's %zu fields", width)});
    PUSH(arena, layout->checks,
         (struct check){arena_printf(arena,
                                     "ifNull(notEmpty(c%zu), 0) OR ifNull(c%zu != " MISSING ", 1)",
                                     width + 1, width + 2),
                        FLAW_INVALID, "", row,
                        arena_printf(arena, "has more than the file's %zu fields", width)});
}

/* Files that were joined end to end repeat it. Only where the rows hold numbers or dates is it
 * certain that such a row is no data. */
static void skip_repeated_header(struct arena *arena, const struct sheet *sheet, size_t first,
                                 struct layout *layout)
{
    struct strings header = sheet->records.items[first];
    bool values_follow = false;
    for (size_t row = first + 1; row < sheet->records.count; row++)
        values_follow |= holds_values(sheet->records.items[row]);
    if (!values_follow || holds_values(header))
        return;
    struct text repeats = text_new(arena);
    const char *marked = arena_printf(arena, BYTE_ORDER_MARK "%s", header.items[0]);
    text_printf(&repeats, "(%1$s = %2$s OR %1$s = %3$s)", cell_text(arena, 1),
                sql_string(arena, header.items[0]), sql_string(arena, marked));
    for (size_t i = 1; i < layout->columns.count && i < COMPARED_NAMES; i++)
        text_printf(&repeats, " AND %s = %s", cell_text(arena, i + 1),
                    sql_string(arena, header.items[i]));
    layout->filter = arena_printf(arena, "%s AND NOT (%s)", layout->filter, repeats.data);
}

static size_t count_columns(const struct delimited_clues *clues, const struct sheet *sheet,
                            size_t first, bool has_header)
{
    struct strings record = sheet->records.items[first];
    if (!has_header)
        return clues->declared.count ? clues->declared.count : record.count;
    size_t width = width_without_blank_end(record);
    /* A last column may lack a name. */
    for (size_t row = first + 1; row < sheet->records.count; row++) {
        size_t used = width_without_blank_end(sheet->records.items[row]);
        width = used > width && used <= record.count ? used : width;
    }
    return width;
}

enum status layout_of_delimited(struct arena *arena, const struct delimited_clues *clues,
                                struct layout *layout, struct error *err)
{
    bool marked = string_starts_with(clues->head, BYTE_ORDER_MARK), has_header;
    const char *head = clues->head + (marked ? 3 : 0);
    struct sheet sheet = choose_separator(arena, clues, head);
    size_t skipped =
        (size_t)(options_count(clues->settings, "input_format_csv_skip_first_lines", 0) +
                 options_count(clues->settings, "input_format_tsv_skip_first_lines", 0));
    if (!skipped && !options_find(clues->settings, "format_csv_delimiter"))
        TRY(settle_lone_first_cell(arena, clues, head, &sheet, err));
    size_t first = skipped ? skipped : find_first_row(&sheet);
    *layout = (struct layout){0};
    if (first >= sheet.records.count)
        return ST_OK;
    TRY(decide_header(clues, &sheet, first, &has_header, err));
    /* Without a header, a short first row is a bad row and no title. */
    if (!has_header && !skipped)
        for (first = 0; !count_filled(sheet.records.items[first]);)
            first++;
    size_t width = count_columns(clues, &sheet, first, has_header);
    if (width > MAX_COLUMNS)
        return error_set(err, CH_LIMIT_EXCEEDED, "has more than %d columns", MAX_COLUMNS);

    choose_reader(arena, clues, &sheet, layout);
    layout->settings =
        options_with(arena, layout->settings, "input_format_tsv_skip_first_lines", "0");
    for (size_t i = 0; i < width; i++) {
        const char *cell = arena_printf(arena, "c%zu", i + 1);
        const char *name = has_header              ? sheet.records.items[first].items[i]
                           : clues->declared.count ? clues->declared.items[i].name
                                                   : "";
        struct raw_column column = {unique_name(arena, layout, *name ? name : cell), cell,
                                    layout_text_type(arena, TEXT_ANY)};
        if (marked && !has_header && i == 0)
            column.sql = "if(_row_number = 0, trimBoth(substring(c1, 4), '\"'), c1)";
        PUSH(arena, layout->columns, column);
    }
    describe_rows(arena, first + has_header + (strcasestr(clues->format, "AndTypes") != NULL),
                  layout);
    if (has_header)
        skip_repeated_header(arena, &sheet, first, layout);
    if (!layout->is_delimited && decodes_escapes(clues))
        decode_escapes(arena, layout);
    if (!layout->is_delimited && !clues->format_is_given && !strchr(clues->head, '\\'))
        decode_late_quotes(arena, layout);
    const char *null_text = options_text(clues->settings, "format_csv_null_representation", NULL);
    EACH (column, layout->columns)
        if (null_text)
            column->sql =
                arena_printf(arena, "nullIf(%s, %s)", column->sql, sql_string(arena, null_text));
    if (layout->is_delimited && !options_find(clues->settings, "format_csv_allow_double_quotes"))
        open_quote_watch(arena, sheet.separator, sheet.is_padded, layout);
    for (size_t i = 0; i < first; i++)
        if (count_filled(sheet.records.items[i]))
            layout->remark = "text above the header was skipped";
    return ST_OK;
}
