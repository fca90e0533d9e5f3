#include "connectors/clickhouse/answer.h"

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "connectors/clickhouse/exception.h"

#define MAX_ERROR_BODY (64 * KIB)
#define MAX_ROW_SIZE (256 * MIB)
#define MAX_COLLECTED_SIZE (1024 * MIB)

enum part { PART_NAMES, PART_TYPES, PART_ROWS, PART_IGNORED };

struct answer_reader {
    struct arena *arena, *row_arena;
    struct clickhouse_query *query;
    struct buffer *pending; /* An unfinished line, or the text of an error. */
    bool failed;
    bool has_exception;
    bool has_format;
    int64_t promised_rows; /* -1 without a summary. */
    enum part next;
    size_t columns;
    bool *is_nullable;
    int64_t rows;
};

struct answer_reader *answer_reader_new(struct arena *arena, struct clickhouse_query *query)
{
    struct answer_reader *reader = ARENA_NEW(arena, struct answer_reader);
    *reader = (struct answer_reader){.arena = arena,
                                     .row_arena = arena_child(arena),
                                     .query = query,
                                     .pending = buffer_in_arena(arena),
                                     .promised_rows = -1};
    return reader;
}

static enum status damaged(struct error *err, const char *how)
{
    error_fill(err, CH_NETWORK_ERROR, "The answer %s. The server's disk may be full", how);
    return error_classify(err, ST_RETRY, ORIGIN_CLICKHOUSE, CAUSE_UNAVAILABLE);
}

enum status answer_is_implausible(struct error *err)
{
    return damaged(err, "has a value that its query cannot give");
}

static void read_counters(struct answer_reader *reader, struct span text, bool is_summary)
{
    struct clickhouse_query *query = reader->query;
    json_t *json = json_loadb(text.data, text.size, 0, NULL);
    struct clickhouse_progress progress = {integer_of(json_text_at(json, "read_rows")),
                                           integer_of(json_text_at(json, "read_bytes")),
                                           integer_of(json_text_at(json, "written_rows")),
                                           integer_of(json_text_at(json, "written_bytes"))};
    if (is_summary && json) {
        query->summary = progress;
        reader->promised_rows = integer_of(json_text_at(json, "result_rows"));
    } else if (query->on_progress) {
        query->on_progress(query->context, &progress);
    }
    json_decref(json);
}

void answer_read_header(struct answer_reader *reader, struct span name, struct span value)
{
    if (span_is_nocase(name, "X-ClickHouse-Exception-Code")) {
        /* After progress headers, the status is 200 all the same. */
        reader->failed = reader->has_exception = true;
    } else if (span_is_nocase(name, "X-ClickHouse-Format")) {
        reader->has_format = true;
        if (!span_is_nocase(value, ANSWER_FORMAT) && !reader->query->on_row)
            reader->next = PART_IGNORED;
    } else if (span_is_nocase(name, "X-ClickHouse-Summary")) {
        read_counters(reader, value, true);
    } else if (span_is_nocase(name, "X-ClickHouse-Progress")) {
        read_counters(reader, value, false);
    }
}

/* A NUL inside a cell becomes the two characters \0. */
static const char *unescape_cell(struct arena *arena, const char *cell)
{
    if (string_equal(cell, "\\N"))
        return NULL;
    static const char letters[] = "bfnrt", meanings[] = "\b\f\n\r\t";
    char *plain = arena_alloc(arena, strlen(cell) + 1), *out = plain;
    for (; *cell; cell++) {
        bool escaped = *cell == '\\' && cell[1] && cell[1] != '0';
        const char *letter = escaped ? strchr(letters, *++cell) : NULL;
        *out++ = *(letter ? &meanings[letter - letters] : cell);
    }
    return plain;
}

static enum status read_row(struct answer_reader *reader, struct strings row, struct error *err)
{
    for (size_t i = 0; i < row.count; i++) {
        row.items[i] = unescape_cell(reader->row_arena, row.items[i]);
        if (!row.items[i] && !reader->is_nullable[i])
            return damaged(err, "has a NULL in a column that cannot hold one");
    }
    reader->rows++;
    struct clickhouse_query *query = reader->query;
    return query->on_row ? query->on_row(query->context, row, err) : ST_OK;
}

static enum status read_line(struct answer_reader *reader, const char *line, struct error *err)
{
    if (reader->next == PART_ROWS && reader->rows >= reader->promised_rows) {
        reader->next = PART_IGNORED; /* Totals and extremes follow an empty line. */
        return *line ? damaged(err, "has more rows than the server counted") : ST_OK;
    }
    struct strings cells = string_split(reader->row_arena, line, '\t');
    if (reader->next == PART_NAMES)
        reader->columns = reader->query->columns ? reader->query->columns : cells.count;
    if (cells.count != reader->columns)
        return damaged(err, "has the wrong number of columns");
    if (reader->next == PART_ROWS)
        return read_row(reader, cells, err);
    if (reader->next++ == PART_TYPES) {
        reader->is_nullable = ARENA_ARRAY(reader->arena, bool, cells.count);
        for (size_t i = 0; i < cells.count; i++)
            reader->is_nullable[i] = strstr(cells.items[i], "Nullable(") ||
                                     strstr(cells.items[i], "Dynamic") ||
                                     strstr(cells.items[i], "Variant(");
    }
    return ST_OK;
}

enum status answer_read_body(struct answer_reader *reader, long http_status, struct span data,
                             struct error *err)
{
    struct buffer *pending = reader->pending;
    reader->failed |= http_status != 200;
    if (reader->failed ? pending->size >= MAX_ERROR_BODY : reader->next == PART_IGNORED)
        return ST_OK;
    if (pending->size > MAX_ROW_SIZE)
        return error_set(err, CH_LIMIT_EXCEEDED, "A row of the answer is longer than %zu bytes",
                         MAX_ROW_SIZE);
    buffer_append(pending, data.data, data.size);
    if (reader->failed || !memchr(data.data, '\n', data.size))
        return ST_OK;

    size_t used = 0;
    for (char *end; reader->next != PART_IGNORED &&
                    (end = memchr(pending->data + used, '\n', pending->size - used));) {
        char *line = pending->data + used;
        used = (size_t)(end - pending->data) + 1;
        end -= end > line && end[-1] == '\r'; /* A profile can ask for CRLF. */
        *end = '\0';
        TRY(read_line(reader, line, err));
        arena_reset(reader->row_arena);
    }
    buffer_drop_front(pending, used);
    return ST_OK;
}

static enum status check_complete(const struct answer_reader *reader, struct error *err)
{
    if (reader->promised_rows < 0)
        return damaged(err, "lacks the server's summary");
    if (reader->next == PART_IGNORED)
        return ST_OK;
    if (reader->pending->size)
        return damaged(err, "is cut short");
    /* A statement that gives no rows names no format. An INSERT counts what it wrote as result. */
    if (!reader->has_format && reader->next == PART_NAMES && !reader->query->columns &&
        (!reader->promised_rows || !reader->query->on_row || reader->query->summary.written_rows))
        return ST_OK;
    if (reader->next != PART_ROWS || reader->rows != reader->promised_rows)
        return damaged(err, "has fewer rows than the server counted");
    return ST_OK;
}

enum status answer_finish(struct answer_reader *reader, enum status transfer, long http_status,
                          struct error *err)
{
    if (transfer != ST_STOPPED && reader->has_exception && !reader->pending->size)
        return damaged(err, "is an error whose text was lost");
    if (transfer != ST_STOPPED && (reader->failed || (transfer == ST_OK && http_status != 200)))
        return exception_parse(
            arena_copy(reader->arena, buffer_span(reader->pending).data, reader->pending->size),
            http_status, err);
    return transfer == ST_OK ? check_complete(reader, err) : transfer;
}

struct collector {
    struct arena *arena;
    struct rows *rows;
    size_t size;
};

static enum status keep_row(void *context, struct strings row, struct error *err)
{
    struct collector *collector = context;
    struct strings kept = {0};
    EACH (cell, row) {
        PUSH(collector->arena, kept, arena_strdup(collector->arena, *cell));
        collector->size += sizeof(struct strings) + (*cell ? strlen(*cell) : 0);
    }
    if (collector->size > MAX_COLLECTED_SIZE)
        return error_set(err, CH_LIMIT_EXCEEDED, "An answer is longer than %zu bytes",
                         MAX_COLLECTED_SIZE);
    PUSH(collector->arena, *collector->rows, kept);
    return ST_OK;
}

void answer_collect(struct clickhouse_query *query, struct arena *arena, struct rows *rows)
{
    struct collector *collector = ARENA_NEW(arena, struct collector);
    *collector = (struct collector){arena, rows, 0};
    *rows = (struct rows){0};
    query->on_row = keep_row;
    query->context = collector;
}
