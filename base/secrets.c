#include "base/secrets.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"

#define MIN_HIDDEN_SIZE 4

/* An error's buffer may end in the middle of a secret. Marks the part that is left. */
static void mark_cut_secret(const char *text, const char *secret, bool *hidden)
{
    for (const char *cut = text; (cut = strstr(cut, ERROR_CUT_MARK)); cut++) {
        size_t before = (size_t)(cut - text), size = strnlen(secret, before);
        while (size && memcmp(cut - size, secret, size) != 0)
            size--;
        memset(hidden + before - size, true, size);
    }
}

static void mark_secret(const char *text, const char *secret, bool *hidden)
{
    for (const char *at = text; (at = strstr(at, secret)); at++)
        memset(hidden + (at - text), true, strlen(secret));
    mark_cut_secret(text, secret, hidden);
}

static const char *escaped_for_sql(struct arena *arena, const char *secret)
{
    secret = string_replace(arena, string_replace(arena, secret, "\\", "\\\\"), "'", "\\'");
    return string_replace(arena, secret, "\n", "\\n");
}

/* Marks all secrets before replacing any, since one secret may contain another. */
const char *secrets_hide(struct arena *arena, const char *text, struct strings secrets)
{
    bool *hidden = ARENA_ARRAY(arena, bool, strlen(text) + 1);
    EACH (secret, secrets) {
        if (!*secret || strlen(*secret) < MIN_HIDDEN_SIZE)
            continue;
        mark_secret(text, *secret, hidden);
        mark_secret(text, escaped_for_sql(arena, *secret), hidden);
        mark_secret(text, url_encode(arena, *secret, ""), hidden);
    }
    struct text shown = text_new(arena);
    for (size_t i = 0; text[i]; i++) {
        if (!hidden[i])
            text_append(&shown, text + i, 1);
        else if (!hidden[i + 1])
            text_add(&shown, HIDDEN_SECRET);
    }
    return shown.data;
}

void secrets_hide_in_error(struct arena *arena, struct error *err, struct strings secrets)
{
    const char *shown = secrets_hide(arena, err->message, secrets);
    err->message[0] = '\0';
    error_append(err, "%s", shown);
}
