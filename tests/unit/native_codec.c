#include "tests/unit/unit.h"

#include "proxy/native/codec.h"

#include <lz4.h>

#define NEWER_REVISION 54488

/* What one side sends before the other answers. */
struct turn {
    bool from_client;
    struct buffer *bytes;
};

struct conversation {
    struct arena *arena;
    bool compressed;
    struct turn *items;
    size_t count;
};

static struct buffer *says(struct conversation *conversation, bool from_client)
{
    struct turn turn = {from_client, buffer_in_arena(conversation->arena)};
    PUSH(conversation->arena, *conversation, turn);
    return turn.bytes;
}

/* s takes a string and v an int; a digit writes that many zeros. */
static void put(struct buffer *out, const char *fields, ...)
{
    va_list args;
    va_start(args, fields);
    for (; *fields; fields++) {
        if (*fields == 's')
            write_string(out, span_of(va_arg(args, const char *)));
        else if (*fields == 'v')
            write_number(out, (uint64_t)va_arg(args, int));
        else
            buffer_append(out, (char[9]){0}, (size_t)(*fields - '0'));
    }
    va_end(args);
}

static void put_query(struct buffer *out, bool compressed, const char *text)
{
    put(out, "vsvsss8vsssvvvsvv1vvv", CLIENT_QUERY, "id", 1, "", "", "[::]:0", 1, "me", "host",
        "test", 1, 2, NEWER_REVISION, "", 0, 3, 0, 0, 0);
    put(out,
        "svss"
        "svvs"
        "svss",
        "max_threads", 0, "1", "", "", 2, compressed, text, "x", 2, "'y'", "");
}

/* Of one String column, or of none if value is NULL. An empty value makes it a header. */
static void put_block(struct buffer *out, int type, bool compressed, const struct span *value)
{
    struct buffer block = {0};
    put(&block, "v1v4v", 1, 2, 0);
    put(&block, "vv", value != NULL, value && value->size);
    if (value)
        put(&block, "ss1", "s", "String");
    if (value && value->size)
        write_string(&block, *value);
    put(out, "vs", type, "");
    if (compressed) {
        char packed[1024];
        int size = LZ4_compress_default(block.data, packed, (int)block.size, sizeof packed);
        put(out, "88");
        buffer_append(out, "\x82", 1);
        buffer_append(out, (uint32_t[]){(uint32_t)size + 9, (uint32_t)block.size}, 8);
        buffer_append(out, packed, (size_t)size);
    } else {
        buffer_append(out, block.data, block.size);
    }
    buffer_free(&block);
}

static void ask(struct conversation *conversation, const char *text)
{
    struct buffer *out = says(conversation, true);
    put_query(out, conversation->compressed, text);
    put_block(out, CLIENT_DATA, conversation->compressed, NULL);
}

/* An insert whose data is a whole Query of ours, between two real ones. */
static struct conversation script(struct arena *arena, bool compressed)
{
    struct conversation c = {arena, compressed, NULL, 0};
    struct buffer *hidden = buffer_in_arena(arena), *out;
    const struct span header = span_of("");
    put_query(hidden, compressed, "DROP SOURCE hidden");
    const struct span data = buffer_span(hidden);

    put(says(&c, true), "vsvvvsss", CLIENT_HELLO, "test", 1, 2, NEWER_REVISION, "db", "ann",
        "secret");
    put(says(&c, false), "vsvvvssv", SERVER_HELLO, "ClickHouse", 26, 7, NEWER_REVISION, "UTC",
        "host", 1);
    put(says(&c, true), "sv", "quota", CLIENT_PING);
    put(says(&c, false), "v", SERVER_PONG);
    ask(&c, "INSERT INTO t VALUES");
    out = says(&c, false);
    put(out, "vss", SERVER_TABLE_COLUMNS, "", "columns");
    put_block(out, SERVER_DATA, compressed, &header);
    out = says(&c, true);
    put_block(out, CLIENT_DATA, compressed, &data);
    buffer_append(out, data.data, data.size);
    out = says(&c, false);
    put_block(out, SERVER_LOG, false, &data);
    put(out, "vvvvvvvvv", SERVER_PROGRESS, 1, 2, 3, 4, 5, 6, 7, SERVER_END);
    put(says(&c, false), "v", SERVER_PONG);
    ask(&c, "SELECT 1");
    put_block(says(&c, false), SERVER_DATA, compressed, &data);
    ask(&c, "SHOW JOBS");
    return c;
}

/* Feeds each turn as a first piece and then pieces of `step` bytes, and lists what was not passed.
 */
static const char *relay(struct arena *arena, bool compressed, size_t first, size_t step,
                         size_t *passed)
{
    struct conversation conversation = script(arena, compressed);
    struct native_codec codec = {0};
    struct text events = text_new(arena);
    *passed = 0;
    EACH (turn, conversation) {
        size_t used = 0, total = turn->bytes->size;
        for (size_t arrived = first < total ? first : total; used < total;) {
            struct native_step s = {.action = NATIVE_WAIT};
            if (used < arrived)
                s = (turn->from_client ? native_from_client : native_from_server)(
                    &codec, turn->bytes->data + used, arrived - used);
            assert_int_not_equal(s.action, NATIVE_REFUSE);
            assert_false(s.action == NATIVE_WAIT && arrived == total);
            if (s.action == NATIVE_WAIT)
                arrived = arrived + step < total ? arrived + step : total;
            else if (s.action == NATIVE_LOGIN)
                text_printf(&events, "[%.*s]", (int)s.user.size, s.user.data);
            else if (s.action == NATIVE_STATEMENT)
                text_printf(&events, "[%.*s]", (int)s.text.size, s.text.data);
            else if (s.action != NATIVE_PASS)
                text_add(&events, s.action == NATIVE_HOLD ? "[hold]" : "[release]");
            used += s.size;
            *passed += s.action == NATIVE_PASS ? s.size : 0;
        }
        assert_null(memmem(turn->bytes->data, turn - conversation.items < 2 ? total : 0,
                           "\xD8\xA9\x03", 3));
    }
    assert_int_equal(codec.revision, MAX_REVISION);
    assert_int_equal(codec.mode, NATIVE_EXACT);
    return events.data;
}

static void a_stream_split_anywhere_reads_the_same(void **state)
{
    static const size_t steps[] = {1, 2, 3, 7, 64, 100000};
    for (int compressed = 0; compressed < 2; compressed++) {
        size_t whole, passed;
        relay(*state, compressed, 100000, 1, &whole);
        for (size_t first = 1; first < 400; first++) {
            for (size_t i = 0; i < COUNT_OF(steps); i++) {
                assert_string_equal(relay(*state, compressed, first, steps[i], &passed),
                                    "[ann][hold][release][SHOW JOBS]");
                assert_int_equal(passed, whole);
                arena_reset(*state);
            }
        }
    }
}

static void old_clients_settings_are_skipped(void **state)
{
    struct buffer *packet = buffer_in_arena(*state);
    struct native_codec codec = {.mode = NATIVE_EXACT, .revision = 54412};
    put(packet, "vs1", CLIENT_QUERY, "");
    put(packet, "svsssssvsvvs", "max_threads", 8, "totals_mode", "before_having",
        "format_csv_delimiter", ";", "max_memory_usage", 1000000, "", 2, 0, "SHOW JOBS");
    for (size_t size = 1; size < packet->size; size++)
        assert_int_equal(native_from_client(&codec, packet->data, size).action, NATIVE_WAIT);
    assert_int_equal(native_from_client(&codec, packet->data, packet->size).action,
                     NATIVE_STATEMENT);
}

static void what_cannot_be_followed_does_not_leak_a_statement(void **state)
{
    struct buffer *packet = buffer_in_arena(*state);
    struct native_codec codec = {.mode = NATIVE_EXACT, .revision = MAX_REVISION};
    char unknown = 13;
    assert_int_equal(native_from_client(&codec, &unknown, 1).action, NATIVE_PASS);
    put_query(packet, false, "SELECT 1");
    assert_int_equal(native_from_client(&codec, packet->data, packet->size).action, NATIVE_PASS);
    packet->size = 0;
    put_query(packet, false, "SELECT * FROM chgate('IMPORT ...')");
    assert_int_equal(native_from_client(&codec, packet->data, packet->size).action, NATIVE_REFUSE);
    native_codec_free(&codec);
}

/* What reaches the server of a Query that arrives in pieces, on a connection that is only relayed.
 */
static struct span relayed(struct buffer *packet, size_t piece)
{
    struct native_codec codec = {.mode = NATIVE_OPAQUE};
    size_t passed = 0;
    for (size_t size; passed < packet->size; passed += size) {
        size = piece < packet->size - passed ? piece : packet->size - passed;
        if (native_from_client(&codec, packet->data + passed, size).action != NATIVE_PASS)
            break;
    }
    native_codec_free(&codec);
    return (struct span){packet->data, passed};
}

static void a_relayed_connection_forwards_no_secret(void **state)
{
    const char *ours[] = {
        "SYNC TABLE t FROM x 'p.d.t' WITH (credentials = 'SECRET')",
        "/* note */ link\ttable t FROM url 'https://me:SECRET@host/a.csv'",
        "EXPORT TABLE t TO x $$SECRET$$",
        "ALTER JOB j SET (session_token = 'SECRET')",
        "create or replace\nsource s TYPE x WITH (uri = 'SECRET')",
        arena_printf(*state, "SELECT %100000s * FROM chgate ('SECRET')", ""),
    };
    const char *others[] = {"SYSTEM SYNC REPLICA ON CLUSTER 'c' t", "SELECT 'IMPORT FROM mongo'"};
    for (size_t piece = 1; piece < 200000; piece *= 3) {
        for (size_t i = 0; i < COUNT_OF(ours) - (piece < 1000); i++) {
            struct buffer *packet = buffer_in_arena(*state);
            put_query(packet, i % 2, ours[i]);
            struct span passed = relayed(packet, piece);
            assert_null(memmem(passed.data, passed.size, "SECR", 4));
        }
        for (size_t i = 0; i < COUNT_OF(others); i++) {
            struct buffer *packet = buffer_in_arena(*state);
            put_query(packet, false, others[i]);
            assert_int_equal(relayed(packet, piece).size, packet->size);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {UNIT(a_stream_split_anywhere_reads_the_same),
                                       UNIT(old_clients_settings_are_skipped),
                                       UNIT(a_relayed_connection_forwards_no_secret),
                                       UNIT(what_cannot_be_followed_does_not_leak_a_statement)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
