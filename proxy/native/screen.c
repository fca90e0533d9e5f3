/* At every revision, a Query packet has the stage (2), a flag for compression and the length of the
 * text just before the text. A client sends one only after an answer. */
#include "proxy/native/screen.h"

#include "parser/recognize.h"
#include "proxy/native/wire.h"

#define COMPLETE_STAGE 2
#define MAX_TEXT_OFFSET (64 * KIB) /* The client's description and settings come first. */
#define MAX_CANDIDATES 64          /* Bounds the work on bytes that are no query. */

/* A secret stands in quotes. 0xE2 starts the typographic ones. */
static bool has_quote(struct span text)
{
    for (const char *quote = "'\"`$\xE2"; *quote; quote++)
        if (memchr(text.data, *quote, text.size))
            return true;
    return false;
}

bool screen_admits(struct screen *screen, struct span data)
{
    if (screen->is_cleared)
        return true;
    struct buffer *sent = &screen->sent;
    buffer_append(sent, data.data, data.size);
    bool is_unfinished = sent->size < MAX_TEXT_OFFSET;
    for (size_t at = 0, found = 0; at + 3 < sent->size && at < MAX_TEXT_OFFSET; at++) {
        if (sent->data[at] != COMPLETE_STAGE || (unsigned char)sent->data[at + 1] > 1)
            continue;
        struct wire_cursor cursor = {.start = sent->data + at + 2, .size = sent->size - at - 2};
        uint64_t size = read_number(&cursor), arrived = cursor.size - cursor.at;
        if (!cursor_is_fine(&cursor) || size < strlen("SYNC''") || !arrived ||
            (unsigned char)cursor.start[cursor.at] < '\t')
            continue;
        struct span text = {cursor.start + cursor.at, size < arrived ? size : arrived};
        if (recognize(text, true) != VERDICT_FORWARD && has_quote(text))
            return false;
        is_unfinished |= arrived < size && arrived < MAX_STATEMENT_SIZE;
        if (++found == MAX_CANDIDATES)
            break;
    }
    if (!is_unfinished)
        screen_reset(screen);
    screen->is_cleared = !is_unfinished;
    return true;
}

void screen_reset(struct screen *screen)
{
    buffer_free(&screen->sent);
    screen->is_cleared = false;
}
