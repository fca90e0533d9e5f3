/* The paths under /chgate/: health, metrics and the page. */
#include "base/error.h"
#include "base/text.h"
#include "base/version.h"
#include "proxy/http_session.h"

#include <inttypes.h>

#define PREFIX "/chgate"
#define PLAIN_TEXT "Content-Type: text/plain; charset=UTF-8\r\nCache-Control: no-store\r\n"
#define PAGE_HEADERS                                                                      \
    "Content-Type: text/html; charset=UTF-8\r\nCache-Control: no-cache\r\n"               \
    "Content-Security-Policy: default-src 'none'; script-src 'unsafe-inline'; style-src " \
    "'unsafe-inline'; connect-src 'self'; form-action 'none'; frame-ancestors 'none'\r\n"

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

static uint64_t total(const struct proxy *proxy, size_t which)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < proxy->loop_count; i++)
        sum += atomic_load(&proxy->loops[i].tallies.counts[which]);
    return sum;
}

static void write_latency(const struct proxy *proxy, struct text *out)
{
    uint64_t below = 0;
    text_add(out, "# HELP chgate_forwarded_seconds Forwarded HTTP requests, from headers to the "
                  "answer's end.\n"
                  "# TYPE chgate_forwarded_seconds histogram\n");
    for (size_t i = 0; i <= COUNT_OF(latency_bounds); i++) {
        below += total(proxy, TALLY_FIRST_BUCKET + i);
        text_printf(out, "chgate_forwarded_seconds_bucket{le=\"%s\"} %" PRIu64 "\n",
                    i < COUNT_OF(latency_bounds) ? arena_printf(out->arena, "%g", latency_bounds[i])
                                                 : "+Inf",
                    below);
    }
    text_printf(out,
                "chgate_forwarded_seconds_sum %.6f\nchgate_forwarded_seconds_count %" PRIu64 "\n",
                (double)total(proxy, TALLY_LATENCY_MICROSECONDS) / 1e6, below);
}

static void write_traffic(struct proxy *proxy, struct text *out)
{
    text_add(out,
             "# TYPE chgate_build_info gauge\nchgate_build_info{version=\"" CHGATE_VERSION "\"} 1\n"
             "# TYPE chgate_requests_total counter\n");
    for (size_t which = TALLY_HTTP_FORWARDED; which <= TALLY_NATIVE_STATEMENTS; which++)
        text_printf(out, "chgate_requests_total{protocol=\"%s\",route=\"%s\"} %" PRIu64 "\n",
                    which < TALLY_NATIVE_FORWARDED ? "http" : "native",
                    which % 2 ? "chgate" : "forwarded", total(proxy, which));
    text_printf(out,
                "# TYPE chgate_http_errors_total counter\nchgate_http_errors_total %" PRIu64 "\n"
                "# TYPE chgate_upstream_errors_total counter\nchgate_upstream_errors_total %" PRIu64
                "\n"
                "# TYPE chgate_connections gauge\nchgate_connections %" PRId64
                "\n# TYPE chgate_upstream_up gauge\n",
                total(proxy, TALLY_HTTP_ERRORS), total(proxy, TALLY_UPSTREAM_ERRORS),
                atomic_load(&proxy->connections));
    struct network *network = atomic_load(&proxy->network);
    EACH (upstream, network->upstreams)
        text_printf(out, "chgate_upstream_up{upstream=\"%s\"} %d\n", upstream->http.name,
                    atomic_load(&upstream->healthy));
    write_latency(proxy, out);
}

/* On an errand's thread, since the store may have to wait for the disk. */
static enum status gather_metrics(struct errand *errand, struct arena *arena)
{
    struct text out = text_new(arena);
    bool has_login = errand->text.size > 0;
    write_traffic(errand->loop->proxy, &out);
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
