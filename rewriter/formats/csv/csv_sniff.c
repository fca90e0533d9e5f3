#include "rewriter/formats/csv/csv_sniff.h"

#include "base/error.h"
#include "base/text.h"
#include "parser/options.h"

#include <ctype.h>

#define MAX_SKIPPED_LINES 100000 /* More than a head's bytes can hold. */
#define NO_SEPARATOR '\x1F'      /* For a single column. */

static const char *read_cell(struct arena *arena, const char **at, struct csv_sniff *sniffed)
{
    struct text cell = text_new(arena);
    const char *start = *at;
    *at += strspn(*at, " ");
    if (**at == '"') {
        sniffed->is_padded |= *at > start;
        for (++*at; **at && (**at != '"' || *++*at == '"'); ++*at)
            text_append(&cell, *at, 1);
        bool is_whole_cell = !**at || strchr("\t\r\n", **at);
        sniffed->has_quotes |= is_whole_cell && (!sniffed->records.count || !cell.size ||
                                                 strpbrk(cell.data, "\",\t\n"));
    }
    size_t size = strcspn(*at, (char[]){sniffed->separator, '\n', '\r', '\0'});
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

static struct csv_sniff sniff_csv(struct arena *arena, const char *at, char separator)
{
    struct csv_sniff sniffed = {.separator = separator};
    while (*at) {
        struct strings record = {0};
        bool all_padded = true;
        do {
            all_padded &= !record.count || *at == ' ';
            const char *cell = read_cell(arena, &at, &sniffed);
            PUSH(arena, record, cell);
        } while (*at == separator && at++);
        if (record.count > 1 && !sniffed.records.count)
            sniffed.is_padded |= all_padded && separator != '\t';
        PUSH(arena, sniffed.records, record);
        at += *at == '\r';
        at += *at == '\n';
    }
    EACH (record, sniffed.records) {
        size_t agreeing = 0;
        EACH (other, sniffed.records)
            agreeing += other->count == record->count && count_filled(*other);
        if (record->count > 1 && count_filled(*record) &&
            (agreeing > sniffed.agreeing ||
             (agreeing == sniffed.agreeing && record->count > sniffed.usual_width))) {
            sniffed.agreeing = agreeing;
            sniffed.usual_width = record->count;
        }
    }
    return sniffed;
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
static bool spans_header(const struct csv_sniff *sniffed, size_t index)
{
    const struct strings *record = &sniffed->records.items[index];
    return index + 2 < sniffed->records.count &&
           (3 * count_filled(record[0]) <= 2 * sniffed->usual_width ||
            string_starts_with(*record[0].items, "# ")) &&
           count_filled(record[1]) == sniffed->usual_width && !holds_values(record[0]) &&
           !holds_values(record[1]) && holds_values(record[2]);
}

/* The first record that is not blank or part of a title. */
static size_t find_first_row(const struct csv_sniff *sniffed)
{
    struct rows records = sniffed->records;
    for (size_t i = 0; i < records.count; i++) {
        struct strings record = records.items[i];
        size_t filled = count_filled(record), width = sniffed->usual_width;
        bool before_gap = i + 1 < records.count && !count_filled(records.items[i + 1]);
        bool is_narrow =
            record.count < width && (filled <= width / 2 || before_gap || **record.items == '#');
        bool is_lone_cell = filled == 1 && *record.items[0] && width > 1 && i + 1 < records.count &&
                            !holds_values(records.items[i + 1]);
        bool is_title = is_narrow || is_lone_cell || spans_header(sniffed, i) ||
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
static bool is_plausible(const struct csv_sniff *sniffed)
{
    size_t first = find_first_row(sniffed), filled = 0;
    EACH (record, sniffed->records)
        filled += count_filled(*record) > 0;
    if (!sniffed->usual_width || first == sniffed->records.count)
        return false;
    bool skips_rows = false;
    for (size_t i = 0; i < first; i++)
        skips_rows |= count_filled(sniffed->records.items[i]) > 0;
    return sniffed->records.items[first].count > 1 &&
           (!skips_rows || (2 * sniffed->agreeing >= filled - first &&
                            !holds_values(sniffed->records.items[first])));
}

static struct csv_sniff choose_separator(struct arena *arena, const struct delimited_clues *clues,
                                         const char *head)
{
    const char *given = options_text(clues->settings, "format_csv_delimiter", NULL);
    bool says_tabs = toupper((unsigned char)*clues->format) == 'T';
    if (given || (says_tabs && clues->format_is_given))
        return sniff_csv(arena, head, *(given ? given : "\t"));
    struct csv_sniff best = {0};
    const char *candidates = says_tabs ? "\t,;|" : ",;\t|";
    for (const char *separator = candidates; *separator; separator++) {
        struct csv_sniff sniffed = sniff_csv(arena, head, *separator);
        if (is_plausible(&sniffed) &&
            (sniffed.agreeing > best.agreeing ||
             (sniffed.agreeing == best.agreeing && sniffed.usual_width > best.usual_width)))
            best = sniffed;
    }
    return best.separator ? best : sniff_csv(arena, head, NO_SEPARATOR);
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
                                          const char *head, struct csv_sniff *sniffed,
                                          struct error *err)
{
    struct rows records = sniffed->records;
    if (sniffed->separator == '\t' || records.count < 2 || records.items[0].count != 1 ||
        find_first_row(sniffed) != 1 || strpbrk(*records.items[0].items, "#=:") ||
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
    *sniffed = sniff_csv(arena, head, NO_SEPARATOR);
    return ST_OK;
}

/* A first row that is taken for data is checked against the schema, but any text is a String. */
static bool schema_takes_any_text(const struct delimited_clues *clues)
{
    EACH (field, clues->declared)
        if (!type_is_string(field->type))
            return false;
    return clues->declared.count > 0;
}

static enum status decide_header(const struct delimited_clues *clues,
                                 const struct csv_sniff *sniffed, size_t first, bool *has_header,
                                 struct error *err)
{
    struct strings record = sniffed->records.items[first];
    bool values_follow = false, differs_from_data = false;
    for (size_t row = first + 1; row < sniffed->records.count; row++) {
        struct strings data = sniffed->records.items[row];
        for (size_t i = 0; i < record.count && i < data.count; i++) {
            values_follow |= looks_like_value(data.items[i]);
            differs_from_data |= looks_like_value(data.items[i]) && *record.items[i] &&
                                 !looks_like_value(record.items[i]);
        }
    }
    *has_header = strcasestr(clues->format, "WithNames") || names_known_column(clues, record);
    if (!*has_header && schema_takes_any_text(clues) && !holds_values(record) &&
        !clues->format_is_given && !csv_skipped_lines(clues->settings))
        return error_set(err, CH_INCORRECT_DATA,
                         "starts with a row of text that has none of the schema's names, and may "
                         "be a header or data. Give SETTINGS input_format_csv_skip_first_lines = 1 "
                         "if it is a header, or else format = '%s'",
                         sniffed->separator == '\t' ? "TSV" : "CSV");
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

size_t csv_skipped_lines(struct options settings)
{
    int64_t csv = options_count(settings, "input_format_csv_skip_first_lines", 0),
            tsv = options_count(settings, "input_format_tsv_skip_first_lines", 0);
    int64_t lines = csv > tsv ? csv : tsv;
    return lines < MAX_SKIPPED_LINES ? (size_t)lines : MAX_SKIPPED_LINES;
}

enum status csv_sniff(struct arena *arena, const struct delimited_clues *clues,
                      struct csv_sniff *sniffed, struct error *err)
{
    bool is_marked = string_starts_with(clues->head, BYTE_ORDER_MARK), has_header;
    const char *head = clues->head + (is_marked ? 3 : 0);
    size_t skipped = csv_skipped_lines(clues->settings);
    *sniffed = choose_separator(arena, clues, head);
    if (!skipped && !options_find(clues->settings, "format_csv_delimiter"))
        TRY(settle_lone_first_cell(arena, clues, head, sniffed, err));
    struct rows records = sniffed->records;
    size_t first = skipped ? skipped : find_first_row(sniffed);
    if (first >= records.count &&
        (records.count + 1 >= HEAD_LINES || strlen(clues->head) >= HEAD_BYTES))
        return error_set(err, CH_INCORRECT_DATA,
                         "has no row in its first %zu lines. Say how many to skip, with SETTINGS "
                         "input_format_csv_skip_first_lines",
                         records.count + 1);
    if (first >= records.count)
        return ST_OK;
    TRY(decide_header(clues, sniffed, first, &has_header, err));
    /* Without a header, a short first row is a bad row and no title. */
    if (!has_header && !skipped)
        for (first = 0; !count_filled(records.items[first]);)
            first++;
    for (size_t i = 0; i < records.count; i++) {
        sniffed->has_title |= i < first && count_filled(records.items[i]);
        sniffed->header_is_no_data |= i > first && holds_values(records.items[i]);
    }
    sniffed->header_is_no_data &= has_header && !holds_values(records.items[first]);
    sniffed->is_marked = is_marked;
    sniffed->has_header = has_header;
    sniffed->first = first;
    struct strings record = records.items[first];
    sniffed->width = !has_header && clues->declared.count ? clues->declared.count : record.count;
    sniffed->named_width = has_header ? width_without_blank_end(record) : sniffed->width;
    if (!sniffed->named_width)
        sniffed->width = 0;
    return ST_OK;
}
