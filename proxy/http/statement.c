/* One of our statements over HTTP: from the request to a task, and from its reply to a request
 * that has the server render it. */
#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "parser/quote.h"
#include "proxy/http/multipart.h"
#include "proxy/http/session.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <sys/socket.h>

/* Node overflows at 16 KB of headers, and Python's http.client at 100 lines. */
#define MAX_PROGRESS_LINES 70
#define MAX_PROGRESS_LINES_OF_CLICKHOUSE_CONNECT 9000
#define LONGEST_PROGRESS_GAP 25.0 /* Under the 30 s for which the Node client waits. */

static const char *copy_span(struct arena *arena, struct span span)
{
    return span.size ? arena_copy(arena, span.data, span.size) : NULL;
}

static void read_headers(struct arena *arena, const struct request_head *head,
                         struct caller *caller)
{
    struct header header;
    for (struct span lines = head->fields; header_next(&lines, &header);) {
        const char *value = copy_span(arena, header.value);
        if (!value)
            continue;
        if (word_in(header.name,
                    "Authorization X-ClickHouse-User X-ClickHouse-Key X-ClickHouse-Quota"))
            PUSH(arena, caller->login.headers, copy_span(arena, span_trim(header.line)));
        else if (span_is_nocase(header.name, "X-ClickHouse-Database"))
            PUSH(arena, caller->session,
                 arena_printf(arena, "database=%s", url_encode(arena, value, "")));
        else if (span_is_nocase(header.name, "X-ClickHouse-Query-Id"))
            caller->query_id = value;
    }
}

static void read_query_parameter(struct arena *arena, struct span key, struct span encoded,
                                 struct caller *caller)
{
    struct span name = query_parameter_name(span_of(url_decode(arena, key, true)));
    if (!name.size)
        return;
    char *value = arena_alloc(arena, encoded.size + 1);
    caller_add_parameter(arena, caller, name,
                         (struct span){value, url_decode_into(value, encoded, true)});
}

/* Headers go first: where a parameter repeats, the server takes the first. */
static void read_caller(struct http_session *session, struct statement_task *task)
{
    struct arena *arena = task->arena;
    struct caller *caller = &task->caller;
    const struct request_head *head = &session->exchange->head;
    caller->read_only = !span_is_nocase(head->method, "POST");
    read_headers(arena, head, caller);
    PUSH(arena, caller->login.headers, arena_printf(arena, "X-Forwarded-For: %s", session->peer));
    for (struct span rest = head->query, name, value; url_next_parameter(&rest, &name, &value);) {
        const char *plain = url_decode(arena, value, true);
        const char *pair = arena_printf(arena, "%s=%s", url_decode(arena, name, true),
                                        url_encode(arena, plain, ""));
        if (parameter_is_named(name, "user password quota_key"))
            PUSH(arena, caller->login.parameters, pair);
        else if (parameter_is_named(name, "database role readonly profile session_id "
                                          "session_timeout session_check"))
            PUSH(arena, caller->session, pair);
        else if (parameter_is_named(name, "query_id") && !caller->query_id && *plain)
            caller->query_id = plain;
        else
            read_query_parameter(arena, name, value, caller);
    }
    struct span boundary = multipart_boundary(head->content_type);
    for (struct span body = buffer_span(&session->exchange->body), name, value;
         boundary.size && multipart_next_parameter(&body, boundary, &name, &value);)
        caller_add_parameter(arena, caller, name, value);
}

static void write_counts(struct buffer *out, const char *header, const struct progress *progress)
{
    int64_t total = progress_total_rows(progress);
    buffer_printf(out,
                  "X-ClickHouse-%s: {\"read_rows\":\"%" PRId64 "\",\"read_bytes\":\"%" PRId64
                  "\",\"written_rows\":\"%" PRId64 "\",\"written_bytes\":\"%" PRId64
                  "\",\"total_rows_to_read\":\"%" PRId64 "\",\"elapsed_ns\":\"%.0f\"}\r\n",
                  header, progress->rows, progress->bytes, progress->rows, progress->bytes, total,
                  progress->elapsed_seconds * 1e9);
}

/* The gaps grow, so that a few lines span a long job. */
static void on_progress(void *owner, const struct progress *progress)
{
    struct http_session *session = owner;
    struct exchange *exchange = session->exchange;
    struct span agent = head_header(&exchange->head, "User-Agent");
    bool takes_many = agent.size && memmem(agent.data, agent.size, "clickhouse-connect", 18);
    int most = takes_many ? MAX_PROGRESS_LINES_OF_CLICKHOUSE_CONNECT : MAX_PROGRESS_LINES;
    if (!exchange->request_complete || exchange->progress_lines >= most ||
        progress->elapsed_seconds < exchange->next_progress)
        return;
    double gap = 0.1 * pow(1.3, exchange->progress_lines++);
    exchange->next_progress = progress->elapsed_seconds + fmin(gap, LONGEST_PROGRESS_GAP);
    if (!exchange->response.started)
        buffer_append_string(&exchange->down.prefix, "HTTP/1.1 200 OK\r\n");
    exchange->response.started = true;
    write_counts(&exchange->down.prefix, "Progress", progress);
    http_session_advance(session);
}

static void write_request_line(const struct request_head *head, const struct reply *reply,
                               struct buffer *out)
{
    buffer_printf(out, "%.*s /?", (int)head->method.size, head->method.data);
    for (struct span rest = head->query, name, value; url_next_parameter(&rest, &name, &value);)
        if (name.size && !parameter_is_named(name, "query decompress") &&
            (reply->needs_parameters || !query_parameter_name(name).size))
            buffer_printf(out, "%.*s=%.*s&", (int)name.size, name.data, (int)value.size,
                          value.data);
    if (reply->sql.size >= DEFAULT_MAX_QUERY_SIZE)
        buffer_printf(out, "max_query_size=%zu&", reply->sql.size + KIB);
    out->size--;
    if (out->data[out->size] == '?') /* A GET of a bare "/" is only a ping. */
        buffer_append_string(out, "?query=");
    buffer_printf(out, " %.*s\r\n", (int)head->version.size, head->version.data);
}

/* The client's own request, with the reply as its query. */
static void relay_sql(struct http_session *session, const struct reply *reply, bool was_upload)
{
    struct span sql = reply->sql;
    struct exchange *exchange = session->exchange;
    const struct request_head *head = &exchange->head;
    struct span boundary = was_upload ? (struct span){0} : multipart_boundary(head->content_type);
    struct buffer form = {0}, *out = &exchange->up.prefix;
    if (boundary.size)
        multipart_replace_query(buffer_span(&exchange->body), boundary, sql,
                                reply->needs_parameters, &form);
    struct span body = boundary.size ? buffer_span(&form) : sql;
    const char *about_old_body =
        "Content-Type Content-Length Transfer-Encoding Content-Encoding Expect";

    write_request_line(head, reply, out);
    head_write_fields(head, boundary.size ? strchr(about_old_body, ' ') + 1 : about_old_body,
                      session->peer, out);
    buffer_printf(out, "Content-Length: %zu\r\n\r\n", body.size);
    buffer_append(out, body.data, body.size);
    buffer_free(&form);
    relay_begin(session);
}

static void on_statement_done(void *owner, const struct statement_task *task)
{
    struct http_session *session = owner;
    struct exchange *exchange = session->exchange;
    struct response *response = &exchange->response;
    struct arena *arena = task->arena;
    bool was_upload = task->caller.upload != NULL;
    exchange->task = NULL;
    channel_close(&exchange->upload);
    if (task->status == ST_OK) {
        if (task->reply.written.rows)
            write_counts(&response->extra_headers, "Summary", &task->reply.written);
        relay_sql(session, &task->reply, was_upload);
    } else if (head_parameter_is_on(&exchange->head, "compress")) {
        /* Such a client expects even an error in the server's checksummed frames. */
        const char *text = arena_printf(arena, "%s\n", error_render(arena, &task->error));
        response->status_override = error_http_status(&task->error);
        buffer_printf(&response->extra_headers, "X-ClickHouse-Exception-Code: %d\r\n",
                      task->error.code);
        relay_sql(session,
                  &(struct reply){.sql = span_of(arena_printf(arena, "SELECT %s FORMAT RawBLOB",
                                                              sql_string(arena, text)))},
                  was_upload);
    } else {
        http_session_fail(session, 0, &task->error);
    }
    http_session_advance(session);
}

static enum status open_upload(struct http_session *session, struct error *err)
{
    struct exchange *exchange = session->exchange;
    struct statement_task *task = exchange->task;
    if (multipart_boundary(exchange->head.content_type).size ||
        head_parameter_is_on(&exchange->head, "decompress"))
        return error_set(err, CH_BAD_ARGUMENTS,
                         "Send the file as the request's whole body, as curl's --data-binary does");
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_set(err, CH_SYSTEM_ERROR, "Cannot take the upload: %s", strerror(errno));
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    channel_open(&exchange->upload, session->loop, ends[0], http_session_advance, session);
    task->caller.upload = ARENA_NEW(task->arena, struct upload);
    task->caller.upload->fd = ends[1];
    task->caller.upload->encoding = copy_span(task->arena, exchange->head.content_encoding);
    request_send_continue(session);
    return ST_OK;
}

struct statement_task *http_task_new(struct http_session *session, struct span text,
                                     void (*on_done)(void *owner,
                                                     const struct statement_task *task))
{
    struct exchange *exchange = session->exchange;
    buffer_append(&exchange->own_head, exchange->up.input.data, exchange->head_size);
    head_parse(buffer_span(&exchange->own_head), &exchange->head);
    flow_skip(&exchange->up, 0);
    exchange->body_is_ours = true;
    struct statement_task *task = exchange->task =
        statement_task_new(session->loop, exchange->upstream, text);
    read_caller(session, task);
    task->on_done = on_done;
    task->owner = session;
    session->state = SESSION_WORK;
    return task;
}

void http_statement_begin(struct http_session *session, struct span text, bool is_upload)
{
    struct exchange *exchange = session->exchange;
    struct statement_task *task = http_task_new(session, text, on_statement_done);
    struct error err;
    if (is_upload && open_upload(session, &err) != ST_OK) {
        arena_free(task->arena);
        exchange->task = NULL;
        http_session_fail(session, 0, &err);
        return;
    }
    if (head_parameter_is_on(&exchange->head, "send_progress_in_http_headers"))
        task->on_progress = on_progress;
    statement_task_start(task);
}

static enum step feed_upload(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    if (exchange->body.size) {
        size_t written;
        enum io io = channel_write(&exchange->upload, buffer_span(&exchange->body),
                                   (struct span){0}, &written);
        buffer_drop_front(&exchange->body, written);
        return io == IO_MOVED ? STEP_AGAIN : STEP_WAIT; /* If broken, the task is ending. */
    }
    if (!exchange->request_complete) {
        enum step step = request_read_body(session);
        flow_skip(&exchange->up, 0);
        return step;
    }
    atomic_store(&exchange->task->caller.upload->complete, true);
    channel_close(&exchange->upload);
    return STEP_AGAIN;
}

enum step http_statement_step(struct http_session *session)
{
    if (channel_is_open(&session->exchange->upload))
        return feed_upload(session);
    return session->client.hung_up ? STEP_CLOSE : STEP_WAIT;
}
