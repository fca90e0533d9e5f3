#include "connectors/clickhouse/client.h"

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "base/url.h"
#include "connectors/clickhouse/exception.h"
#include "connectors/http.h"
#include "parser/options.h"

#define MAX_ERROR_BODY (64 * KIB)

struct reader {
    struct clickhouse_query *query;
    struct arena *row_arena;
    struct buffer *pending; /* An unfinished row, or the text of an error. */
    bool failed;
};

struct clickhouse *clickhouse_new(struct arena *arena, const char *url, struct login login,
                                  const struct stop *stop)
{
    struct clickhouse *ch = ARENA_NEW(arena, struct clickhouse);
    *ch = (struct clickhouse){url, login, {0}, stop, http_client_new(arena)};
    return ch;
}

struct clickhouse *clickhouse_clone(struct arena *arena, const struct clickhouse *ch)
{
    struct clickhouse *clone = clickhouse_new(arena, ch->url, ch->login, ch->stop);
    clone->settings = ch->settings;
    return clone;
}

static struct clickhouse_progress parse_progress(struct span text)
{
    json_t *json = json_loadb(text.data, text.size, 0, NULL);
    struct clickhouse_progress progress = {integer_of(json_text_at(json, "read_rows")),
                                           integer_of(json_text_at(json, "read_bytes")),
                                           integer_of(json_text_at(json, "written_rows")),
                                           integer_of(json_text_at(json, "written_bytes"))};
    json_decref(json);
    return progress;
}

static void on_header(void *context, struct span name, struct span value)
{
    struct reader *reader = context;
    struct clickhouse_query *query = reader->query;
    if (span_is_nocase(name, "X-ClickHouse-Exception-Code")) {
        reader->failed = true; /* After progress headers, the status is 200 all the same. */
    } else if (span_is_nocase(name, "X-ClickHouse-Summary")) {
        query->summary = parse_progress(value);
    } else if (span_is_nocase(name, "X-ClickHouse-Progress") && query->on_progress) {
        struct clickhouse_progress progress = parse_progress(value);
        query->on_progress(query->context, &progress);
    }
}

/* A TabSeparated cell. A NUL inside it becomes the two characters \0. */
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

static enum status on_body(void *context, long status, struct span data, struct error *err)
{
    struct reader *reader = context;
    struct buffer *pending = reader->pending;
    reader->failed |= status != 200;
    if (reader->failed ? pending->size < MAX_ERROR_BODY : reader->query->on_row != NULL)
        buffer_append(pending, data.data, data.size);
    if (reader->failed || !reader->query->on_row || !memchr(data.data, '\n', data.size))
        return ST_OK;

    size_t used = 0;
    for (char *end; (end = memchr(pending->data + used, '\n', pending->size - used));) {
        *end = '\0';
        struct strings row = string_split(reader->row_arena, pending->data + used, '\t');
        EACH (cell, row)
            *cell = unescape_cell(reader->row_arena, *cell);
        TRY(reader->query->on_row(reader->query->context, row, err));
        arena_reset(reader->row_arena);
        used = (size_t)(end - pending->data) + 1;
    }
    buffer_drop_front(pending, used);
    return ST_OK;
}

static enum status on_wait(void *context, struct error *err)
{
    struct clickhouse_query *query = ((struct reader *)context)->query;
    return query->on_wait ? query->on_wait(query->context, err) : ST_OK;
}

static const char *build_url(struct arena *arena, const struct clickhouse *ch,
                             const struct clickhouse_query *query)
{
    /* Buffered on the server, a late error is an ordinary one and not a cut in the rows. */
    struct text url = text_new(arena);
    text_printf(&url, "%s%s?default_format=TabSeparated&wait_end_of_query=1", ch->url,
                string_ends_with(ch->url, "/") ? "" : "/");
    EACH (parameter, ch->login.parameters)
        text_printf(&url, "&%s", *parameter);
    if (strlen(query->sql) >= DEFAULT_MAX_QUERY_SIZE)
        text_printf(&url, "&max_query_size=%zu", strlen(query->sql) + KIB);
    if (query->on_progress)
        text_add(&url, "&send_progress_in_http_headers=1");
    if (query->id)
        text_printf(&url, "&query_id=%s&replace_running_query=1", url_encode(arena, query->id, ""));
    struct options settings = options_merge(arena, ch->settings, query->settings);
    EACH (setting, settings)
        text_printf(&url, "&%s=%s", url_encode(arena, setting->name, ""),
                    url_encode(arena, setting->text ? setting->text : "", ""));
    if (query->encoding)
        text_printf(&url, "&query=%s", url_encode(arena, query->sql, ""));
    return url.data;
}

static enum status run_in(struct arena *arena, struct clickhouse *ch,
                          struct clickhouse_query *query, struct error *err)
{
    struct reader reader = {query, arena_child(arena), buffer_in_arena(arena), false};
    struct http_request request = {.url = build_url(arena, ch, query),
                                   .body[1] = query->data,
                                   .body_file = query->file,
                                   .once = query->once,
                                   .to_upstream = true,
                                   .stop = ch->stop,
                                   .on_header = on_header,
                                   .on_body = on_body,
                                   .on_wait = on_wait,
                                   .context = &reader};
    EACH (header, ch->login.headers)
        PUSH(arena, request.headers, *header);
    if (query->encoding)
        PUSH(arena, request.headers, arena_printf(arena, "Content-Encoding: %s", query->encoding));
    else
        request.body[0] = span_of(arena_printf(arena, "%s\n", query->sql));

    struct http_response response;
    enum status st = http_send(ch->http, &request, &response, err);
    if (st != ST_STOPPED && (reader.failed || (st == ST_OK && response.status != 200)))
        return exception_parse(arena_copy(arena, reader.pending->data, reader.pending->size),
                               response.status, err);
    if (st == ST_RETRY && err->code == CH_NETWORK_ERROR) {
        error_prefix(err, "ClickHouse at %s: ", url_mask(arena, ch->url, NULL));
        err->origin = ORIGIN_CLICKHOUSE;
    }
    return st;
}

enum status clickhouse_run(struct clickhouse *ch, struct clickhouse_query *query, struct error *err)
{
    struct arena *arena = arena_new();
    enum status st = run_in(arena, ch, query, err);
    arena_free(arena);
    return st;
}

enum status clickhouse_execute(struct clickhouse *ch, const char *sql, struct error *err)
{
    return clickhouse_run(ch, &(struct clickhouse_query){.sql = sql}, err);
}

struct collector {
    struct arena *arena;
    struct rows *rows;
};

static enum status keep_row(void *context, struct strings row, struct error *err)
{
    (void)err;
    struct collector *collector = context;
    struct strings kept = {0};
    EACH (cell, row)
        PUSH(collector->arena, kept, arena_strdup(collector->arena, *cell));
    PUSH(collector->arena, *collector->rows, kept);
    return ST_OK;
}

enum status clickhouse_collect(struct clickhouse *ch, struct arena *arena,
                               struct clickhouse_query query, struct rows *rows, struct error *err)
{
    *rows = (struct rows){0};
    query.on_row = keep_row;
    query.context = &(struct collector){arena, rows};
    return clickhouse_run(ch, &query, err);
}

enum status clickhouse_select(struct clickhouse *ch, struct arena *arena, const char *sql,
                              struct rows *rows, struct error *err)
{
    return clickhouse_collect(ch, arena, (struct clickhouse_query){.sql = sql}, rows, err);
}

enum status clickhouse_value(struct clickhouse *ch, struct arena *arena, const char *sql,
                             const char **value, struct error *err)
{
    struct rows rows;
    TRY(clickhouse_select(ch, arena, sql, &rows, err));
    *value = rows.count ? rows.items[0].items[0] : NULL;
    return ST_OK;
}

enum status clickhouse_end(struct clickhouse *ch, const char *id, struct error *err)
{
    return clickhouse_run(ch, &(struct clickhouse_query){.sql = "SELECT 1", .id = id}, err);
}
