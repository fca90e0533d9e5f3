#include "proxy/native/codec.h"

#include "base/text.h"
#include "parser/lexer.h"
#include "parser/recognize.h"

#define MAX_HELLO (64 * KIB)
#define MAX_PACKET (4 * MAX_STATEMENT_SIZE)
#define MAX_SERVER_PACKET (32 * MIB)

static struct native_step pass(size_t size)
{
    return (struct native_step){.action = NATIVE_PASS, .size = size};
}

static struct native_step refuse(const char *problem)
{
    return (struct native_step){.action = NATIVE_REFUSE, .problem = problem};
}

static const struct native_step wait_for_more = {.action = NATIVE_WAIT};

static struct native_step client_hello(struct native_codec *codec, struct wire_cursor *cursor)
{
    struct wire_cursor first_look = *cursor;
    struct native_step step = {.action = NATIVE_LOGIN};
    cursor->lost = read_number(cursor) != CLIENT_HELLO;
    read_string(cursor);
    for (int i = 0; i < 3; i++)
        read_number(cursor);
    step.database = read_string(cursor);
    step.user = read_string(cursor);
    step.password = read_string(cursor);
    step.size = cursor->at;
    if (cursor->lost || (cursor->starved && cursor->size > MAX_HELLO))
        return refuse("This is the port of the native protocol, and that was not its Hello");
    if (cursor->starved)
        return wait_for_more;
    /* A login by SSH key or between servers signs bytes that we would change. */
    codec->mode = step.user.size && *step.user.data == ' ' ? NATIVE_OPAQUE : NATIVE_SERVER_HELLO;
    read_number(&first_look);
    if (codec->mode != NATIVE_OPAQUE)
        codec->revision = read_hello(&first_look);
    return step;
}

void native_codec_free(struct native_codec *codec)
{
    screen_reset(&codec->screen);
}

void native_expect_answer(struct native_codec *codec)
{
    codec->watching = codec->has_queried = true;
    codec->saw_header = codec->ended_early = false;
    codec->last_from_server = 0;
}

bool native_seems_answered(const struct native_codec *codec)
{
    bool at_end = codec->last_from_server == SERVER_END || codec->last_from_server == SERVER_PONG;
    return !codec->has_queried || codec->ended_early || (at_end && !codec->watching);
}

static struct native_step client_query(struct native_codec *codec, struct wire_cursor *cursor)
{
    struct native_step step = {.action = NATIVE_STATEMENT, .starts_query = true};
    read_query_start(cursor, codec->revision, &step.query);
    bool is_long = step.query.text_size > MAX_STATEMENT_SIZE;
    step.text = read_bytes(cursor, is_long ? MAX_STATEMENT_SIZE : step.query.text_size);
    if (!is_long)
        read_query_end(cursor, codec->revision);
    if (!cursor_is_fine(cursor))
        return wait_for_more;
    step.size = cursor->at;
    enum verdict verdict = recognize(step.text, !is_long);
    bool is_ours = verdict == VERDICT_STATEMENT || verdict == VERDICT_CALL;
    if (is_ours && is_long)
        return refuse("The statement is longer than 1 MiB");
    codec->compressed = step.query.compressed;
    codec->only_reads = is_ours || token_is_word(lexer_peek(step.text), "SELECT");
    if (is_ours)
        return step;
    native_expect_answer(codec);
    if (is_long) {
        codec->mode = NATIVE_LONG_TEXT;
        codec->text_left = step.query.text_size - MAX_STATEMENT_SIZE;
    }
    step.action = NATIVE_PASS;
    return step;
}

static struct native_step client_block(struct native_codec *codec, struct wire_cursor *cursor)
{
    bool is_marker = read_marker(cursor, codec->compressed);
    if (cursor->starved)
        return wait_for_more;
    if (is_marker) {
        codec->watching &= !codec->only_reads;
        return pass(cursor->at);
    }
    cursor->lost = false;
    if (codec->ended_early)
        return refuse(NULL);
    codec->mode = codec->watching ? NATIVE_BLIND : NATIVE_OPAQUE;
    return pass(cursor->size);
}

static struct native_step client_packet(struct native_codec *codec, struct wire_cursor *cursor)
{
    switch (read_number(cursor)) {
    case CLIENT_QUERY:
        return client_query(codec, cursor);
    case CLIENT_DATA:
    case CLIENT_SCALAR:
        return client_block(codec, cursor);
    case CLIENT_TABLES_STATUS:
        for (uint64_t tables = read_number(cursor); tables && cursor_is_fine(cursor); tables--) {
            read_string(cursor);
            read_string(cursor);
        }
        break;
    case CLIENT_CANCEL:
    case CLIENT_PING:
        break;
    default:
        cursor->lost |= !cursor->starved;
    }
    return cursor_is_fine(cursor) ? pass(cursor->at) : wait_for_more;
}

static struct native_step rest_of_long_query(struct native_codec *codec, struct wire_cursor *cursor)
{
    if (codec->text_left) {
        size_t size = codec->text_left < cursor->size ? codec->text_left : cursor->size;
        codec->text_left -= size;
        codec->mode =
            codec->text_left || codec->revision >= 54459 ? NATIVE_LONG_TEXT : NATIVE_EXACT;
        return pass(size);
    }
    read_query_end(cursor, codec->revision);
    if (!cursor_is_fine(cursor))
        return wait_for_more;
    codec->mode = NATIVE_EXACT;
    return pass(cursor->at);
}

static struct native_step opaque(struct native_codec *codec, const char *data, size_t size)
{
    if (screen_admits(&codec->screen, (struct span){data, size}))
        return pass(size);
    return refuse("chgate cannot run its statements on this connection. Connect again, with a "
                  "password");
}

struct native_step native_from_client(struct native_codec *codec, char *data, size_t size)
{
    struct wire_cursor cursor = {.start = data, .size = size};
    struct native_step step = wait_for_more;
    switch (codec->mode) {
    case NATIVE_HELLO:
        return client_hello(codec, &cursor);
    case NATIVE_ADDENDUM:
        read_string(&cursor);
        if (cursor_is_fine(&cursor)) {
            codec->mode = NATIVE_EXACT;
            step = pass(cursor.at);
        }
        break;
    case NATIVE_EXACT:
        step = client_packet(codec, &cursor);
        break;
    case NATIVE_LONG_TEXT:
        step = rest_of_long_query(codec, &cursor);
        break;
    case NATIVE_BLIND:
        return pass(size);
    case NATIVE_OPAQUE:
        return opaque(codec, data, size);
    case NATIVE_SERVER_HELLO:
    case NATIVE_PROBING:
        break;
    }
    if (step.action != NATIVE_WAIT || (!cursor.lost && size <= MAX_PACKET))
        return step;
    if (codec->mode != NATIVE_EXACT || *data == CLIENT_QUERY)
        return refuse(
            "chgate cannot read this packet, or it is longer than 4 MiB without its data");
    codec->mode = NATIVE_OPAQUE;
    codec->watching = false;
    return opaque(codec, data, size);
}

static struct native_step server_hello(struct native_codec *codec, struct wire_cursor *cursor)
{
    cursor->lost = read_number(cursor) != SERVER_HELLO;
    uint64_t revision = read_hello(cursor);
    if (cursor->starved && cursor->size <= MAX_HELLO)
        return wait_for_more;
    codec->revision = revision < codec->revision ? revision : codec->revision;
    codec->mode = !cursor_is_fine(cursor)                     ? NATIVE_OPAQUE
                  : codec->revision >= REVISION_WITH_ADDENDUM ? NATIVE_ADDENDUM
                                                              : NATIVE_EXACT;
    return pass(cursor->size);
}

/* The packets that may come before any rows. False for the others. */
static bool read_simple_packet(const struct native_codec *codec, struct wire_cursor *cursor,
                               uint64_t type)
{
    switch (type) {
    case SERVER_PROGRESS:
        read_progress(cursor, codec->revision);
        return true;
    case SERVER_LOG:
    case SERVER_PROFILE_EVENTS:
        read_block(cursor, codec->revision, false, NULL);
        return true;
    case SERVER_TABLE_COLUMNS:
        read_string(cursor);
        read_string(cursor);
        return true;
    case SERVER_TIMEZONE:
        read_string(cursor);
        return true;
    case SERVER_EXCEPTION:
        read_exception(cursor);
        return true;
    default:
        return type == SERVER_PONG || type == SERVER_END;
    }
}

static struct native_step watched_packet(struct native_codec *codec, struct wire_cursor *cursor)
{
    uint64_t type = read_number(cursor);
    bool is_header = type == SERVER_DATA && !codec->saw_header;
    bool is_result = !is_header && (type == SERVER_DATA ||
                                    (type >= SERVER_PROFILE_INFO && type <= SERVER_EXTREMES));
    if (is_header)
        read_block(cursor, codec->revision, codec->compressed, NULL);
    else if (!is_result && !read_simple_packet(codec, cursor, type))
        cursor->lost |= !cursor->starved;
    if (cursor->starved && !cursor->lost && cursor->size <= MAX_SERVER_PACKET)
        return wait_for_more;

    bool is_blind = codec->mode == NATIVE_BLIND;
    if (is_result || !cursor_is_fine(cursor)) {
        /* The server runs a SELECT only after the client's last block. */
        codec->mode = !is_blind ? codec->mode : is_result ? NATIVE_EXACT : NATIVE_OPAQUE;
        codec->watching = false;
        return pass(cursor->size);
    }
    codec->saw_header |= is_header;
    if (type != SERVER_END && type != SERVER_EXCEPTION)
        return pass(cursor->at);
    codec->watching = false;
    codec->ended_early = true;
    if (!is_blind)
        return pass(cursor->at);
    codec->mode = NATIVE_PROBING;
    return (struct native_step){.action = NATIVE_HOLD, .size = cursor->at};
}

struct native_step native_from_server(struct native_codec *codec, char *data, size_t size)
{
    struct wire_cursor cursor = {.start = data, .size = size};
    codec->last_from_server = data[size - 1];
    if (codec->mode == NATIVE_OPAQUE)
        screen_reset(&codec->screen);
    if (codec->mode == NATIVE_SERVER_HELLO)
        return server_hello(codec, &cursor);
    if (codec->mode != NATIVE_PROBING)
        return codec->watching ? watched_packet(codec, &cursor) : pass(size);
    if (*data != SERVER_PONG)
        return refuse(NULL);
    codec->mode = NATIVE_EXACT;
    return (struct native_step){.action = NATIVE_RELEASE, .size = 1};
}

enum server_packet native_read_own_answer(const struct native_codec *codec,
                                          struct wire_cursor *cursor, struct span *value)
{
    uint64_t type = read_number(cursor);
    if (type == SERVER_DATA || type == SERVER_TOTALS || type == SERVER_EXTREMES) {
        read_block(cursor, codec->revision, false, value);
    } else if (type == SERVER_PROFILE_INFO) {
        /* Rows, blocks, bytes, a flag, rows before the limit, a flag; later a flag and a number. */
        for (int field = 0; field < (codec->revision >= 54469 ? 8 : 6); field++)
            read_number(cursor);
    } else if (!read_simple_packet(codec, cursor, type)) {
        cursor->lost |= !cursor->starved;
    }
    return (enum server_packet)type;
}
