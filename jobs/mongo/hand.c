#include "jobs/mongo/hand.h"

#include "base/error.h"
#include "base/text.h"
#include "parser/options.h"
#include "rewriter/sql/pinned.h"

#include <pthread.h>

#define BOUNDARY_BYTES 16

struct hand *hand_new(struct arena *parent, const struct source *source,
                      const struct clickhouse *clickhouse, const struct stop *stop)
{
    struct arena *arena = arena_child(parent);
    struct hand *hand = ARENA_NEW(arena, struct hand);
    hand->arena = arena;
    hand->mongo = mongo_new(arena, source, stop);
    hand->clickhouse = clickhouse_clone(arena, clickhouse);
    hand->clickhouse->stop = stop;
    hand->block = block_new(arena);
    hand->store = buffer_in_arena(arena);
    hand->tallies = json_owned(arena, json_object());
    hand->scratch = arena_child(arena); /* Last, so that its cursors close before mongo does. */
    return hand;
}

static void add_tally(json_t *tallies, const char *what, int64_t count)
{
    if (count)
        json_object_set_new(tallies, what, json_integer(json_integer_at(tallies, what) + count));
}

void hand_tally(struct hand *hand, const char *what, int64_t count)
{
    add_tally(hand->tallies, what, count);
}

void hand_in_tallies(struct hand *hand, json_t *total)
{
    const char *what;
    json_t *count;
    json_object_foreach (hand->tallies, what, count)
        add_tally(total, what, json_integer_value(count));
    json_object_clear(hand->tallies);
}

enum status hand_query_data(struct hand *hand, const char *sql, struct fields columns,
                            struct span native, struct rows *rows, struct error *err)
{
    struct arena *arena = hand->scratch;
    const char *boundary = random_hex(arena, BOUNDARY_BYTES);
    struct buffer body = {0};
    buffer_printf(&body,
                  "--%s\r\nContent-Disposition: form-data; name=\"" DATA_TABLE
                  "\"; filename=\"data\"\r\n\r\n",
                  boundary);
    buffer_append(&body, native.data, native.size);
    buffer_printf(&body, "\r\n--%s--\r\n", boundary);

    struct clickhouse form = *hand->clickhouse;
    form.login.headers = (struct strings){0};
    EACH (header, hand->clickhouse->login.headers)
        PUSH(arena, form.login.headers, *header);
    PUSH(arena, form.login.headers,
         arena_printf(arena, "Content-Type: multipart/form-data; boundary=%s", boundary));
    /* An encoding, even the empty one, leaves the whole body to the data. */
    struct clickhouse_query query = {
        .sql = sql, .id = hand->query_id, .data = buffer_span(&body), .encoding = ""};
    PUSH(arena, query.settings, option_of(DATA_TABLE "_format", "Native"));
    PUSH(arena, query.settings, option_of(DATA_TABLE "_structure", fields_print(arena, columns)));
    enum status st = clickhouse_collect(&form, arena, query, rows ? rows : &(struct rows){0}, err);
    buffer_free(&body);
    return st;
}

enum status hand_run_script(struct hand *hand, struct strings script, struct error *err)
{
    EACH (sql, script) {
        struct clickhouse_query query = {
            .sql = *sql,
            .id = hand->query_id,
            .once = true,
            .settings = settings_of(hand->scratch, "max_table_size_to_drop=0")};
        TRY(clickhouse_run(hand->clickhouse, &query, err));
    }
    return ST_OK;
}

struct share {
    share_fn *work;
    void *context;
    size_t index;
    pthread_t thread;
    bool has_thread;
    enum status status;
    struct error err;
};

static void *run_share(void *argument)
{
    struct share *share = argument;
    share->status = share->work(share->context, share->index, &share->err);
    return NULL;
}

enum status run_shares(size_t count, share_fn *work, void *context, struct error *err)
{
    struct share *shares = memory_alloc(count * sizeof *shares);
    for (size_t i = count; i-- > 0;) {
        shares[i] = (struct share){.work = work, .context = context, .index = i};
        shares[i].has_thread =
            i > 0 && pthread_create(&shares[i].thread, NULL, run_share, &shares[i]) == 0;
        if (!shares[i].has_thread)
            run_share(&shares[i]);
    }
    enum status st = ST_OK;
    for (size_t i = 0; i < count; i++) {
        if (shares[i].has_thread)
            pthread_join(shares[i].thread, NULL);
        if (shares[i].status != ST_OK && (st == ST_OK || shares[i].status < st)) {
            st = shares[i].status;
            *err = shares[i].err;
        }
    }
    free(shares);
    return st;
}
