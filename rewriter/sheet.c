#include "rewriter/sheet.h"

#include "base/error.h"
#include "base/text.h"
#include "parser/options.h"

#include <ctype.h>

#define MAX_SKIPPED_LINES 100000 /* More than a head's bytes can hold. */
#define NO_SEPARATOR '\x1F'      /* For a single column. */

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

size_t sheet_skipped_lines(struct options settings)
{
    int64_t csv = options_count(settings, "input_format_csv_skip_first_lines", 0),
            tsv = options_count(settings, "input_format_tsv_skip_first_lines", 0);
    int64_t lines = csv > tsv ? csv : tsv;
    return lines < MAX_SKIPPED_LINES ? (size_t)lines : MAX_SKIPPED_LINES;
}

enum status sheet_read(struct arena *arena, const struct delimited_clues *clues,
                       struct sheet *sheet, struct error *err)
{
    bool is_marked = string_starts_with(clues->head, BYTE_ORDER_MARK), has_header;
    const char *head = clues->head + (is_marked ? 3 : 0);
    size_t skipped = sheet_skipped_lines(clues->settings);
    *sheet = choose_separator(arena, clues, head);
    if (!skipped && !options_find(clues->settings, "format_csv_delimiter"))
        TRY(settle_lone_first_cell(arena, clues, head, sheet, err));
    struct rows records = sheet->records;
    size_t first = skipped ? skipped : find_first_row(sheet);
    if (first >= records.count &&
        (records.count + 1 >= HEAD_LINES || strlen(clues->head) >= HEAD_BYTES))
        return error_set(err, CH_INCORRECT_DATA,
                         "has no row in its first %zu lines. Say how many to skip, with SETTINGS "
                         "input_format_csv_skip_first_lines",
                         records.count + 1);
    if (first >= records.count)
        return ST_OK;
    TRY(decide_header(clues, sheet, first, &has_header, err));
    /* Without a header, a short first row is a bad row and no title. */
    if (!has_header && !skipped)
        for (first = 0; !count_filled(records.items[first]);)
            first++;
    for (size_t i = 0; i < records.count; i++) {
        sheet->has_title |= i < first && count_filled(records.items[i]);
        sheet->header_is_no_data |= i > first && holds_values(records.items[i]);
    }
    sheet->header_is_no_data &= has_header && !holds_values(records.items[first]);
    sheet->is_marked = is_marked;
    sheet->has_header = has_header;
    sheet->first = first;
    sheet->width = count_columns(clues, sheet, first, has_header);
    return ST_OK;
}
