/* The paths under /chgate/: health, metrics and the page. */
#include "base/text.h"
#include "proxy/http_session.h"
#include "proxy/metrics.h"

#define PREFIX "/chgate"
#define PLAIN_TEXT "Content-Type: text/plain; charset=UTF-8\r\nCache-Control: no-store\r\n"
#define PAGE_HEADERS                                                                        \
    "Content-Type: text/html; charset=UTF-8\r\nCache-Control: no-cache\r\n"                 \
    "Content-Security-Policy: default-src 'none'; connect-src 'self'; form-action 'none'; " \
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'; frame-ancestors 'none'\r\n"

extern const char chgate_page[];
__asm__(".pushsection .rodata\n"
        "chgate_page:\n"
        ".incbin \"proxy/page/head.html\"\n"
        ".ascii \"<script type=module>\\n\"\n"
        ".incbin \"proxy/page/page.js\"\n"
        ".asciz \"</script>\\n\"\n"
        ".popsection");

bool http_is_own_path(const struct request_head *head)
{
    size_t size = strlen(PREFIX);
    return head->path.size >= size && memcmp(head->path.data, PREFIX, size) == 0 &&
           (head->path.size == size || head->path.data[size] == '/');
}

/* On an errand's thread, since the store may have to wait for the disk. */
static enum status gather_metrics(struct errand *errand, struct arena *arena)
{
    struct text out = text_new(arena);
    bool has_login = errand->text.size > 0;
    metrics_write_traffic(errand->loop->proxy, &out);
    TRY(gateway_metrics(errand->loop->proxy->gateway, &errand->caller, has_login, &out,
                        &errand->error));
    errand->reply.sql = (struct span){out.data, out.size};
    return ST_OK;
}

static void reply(struct http_session *session, int status, const char *headers, struct span body)
{
    session->exchange->keep_alive &= session->exchange->request_complete;
    response_write_own(session->exchange, status, headers, body);
    session->state = SESSION_REPLY;
}

static void on_metrics(void *owner, const struct errand *errand)
{
    struct http_session *session = owner;
    session->exchange->errand = NULL;
    if (errand->status == ST_OK)
        reply(session, 200, "Content-Type: text/plain; version=0.0.4; charset=UTF-8\r\n",
              errand->reply.sql);
    else
        http_session_fail(session, 0, &errand->error);
    http_session_advance(session);
}

void http_own_begin(struct http_session *session)
{
    struct exchange *exchange = session->exchange;
    struct span name = span_after(exchange->head.path, strlen(PREFIX));
    exchange->body_is_ours = true;
    if (span_is_nocase(name, "/metrics")) {
        struct errand *errand = http_errand_new(
            session, span_of(head_has_login(&exchange->head) ? "login" : ""), on_metrics);
        errand->work = gather_metrics;
        errand_start(errand);
    } else if (span_is_nocase(name, "/health")) {
        bool is_up = atomic_load(&exchange->upstream->healthy);
        reply(session, is_up ? 200 : 503, PLAIN_TEXT,
              span_of(is_up ? "Ok.\n" : "No upstream answers.\n"));
    } else if (name.size == 1) {
        reply(session, 200, PAGE_HEADERS, span_of(chgate_page));
    } else if (!name.size) {
        reply(session, 302, "Location: " PREFIX "/\r\n", span_of(""));
    } else {
        reply(session, 404, PLAIN_TEXT,
              span_of("There are /chgate/, /chgate/health and /chgate/metrics.\n"));
    }
}
