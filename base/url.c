#include "base/url.h"

#include "base/text.h"

#include <ctype.h>

#define MIN_TOKEN_SIZE 16

const char *url_encode(struct arena *arena, const char *string, const char *keep)
{
    struct text out = text_new(arena);
    for (const char *at = string; *at; at++) {
        if (isalnum((unsigned char)*at) || strchr("-._~", *at) || strchr(keep, *at))
            text_append(&out, at, 1);
        else
            text_printf(&out, "%%%02X", (unsigned char)*at);
    }
    return out.data;
}

size_t url_decode_into(char *out, struct span encoded, bool form)
{
    size_t size = 0;
    for (size_t i = 0; i < encoded.size; i++) {
        char c = encoded.data[i];
        if (c == '+' && form) {
            c = ' ';
        } else if (c == '%' && i + 2 < encoded.size) {
            int high = hex_digit_value(encoded.data[i + 1]);
            int low = hex_digit_value(encoded.data[i + 2]);
            if (high >= 0 && low >= 0) {
                c = (char)(high * 16 + low);
                i += 2;
            }
        }
        out[size++] = c;
    }
    return size;
}

const char *url_decode(struct arena *arena, struct span encoded, bool form)
{
    char *decoded = arena_alloc(arena, encoded.size + 1);
    url_decode_into(decoded, encoded, form);
    return decoded;
}

/* Returns what precedes the first separator, and leaves what follows it in rest. */
static struct span take_until(struct span *rest, char separator)
{
    const char *found = memchr(rest->data, separator, rest->size);
    struct span taken = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
    *rest = span_after(*rest, taken.size + (found != NULL));
    return taken;
}

bool url_next_parameter(struct span *query, struct span *name, struct span *value)
{
    if (!query->size)
        return false;
    *value = take_until(query, '&');
    *name = take_until(value, '=');
    return true;
}

bool url_split(struct arena *arena, const char *url, struct url_parts *parts)
{
    const char *mark = strstr(url, "://");
    if (!mark)
        return false;
    const char *authority = mark + 3;
    size_t size = strcspn(authority, "/?#");
    const char *at = memrchr(authority, '@', size);
    const char *host = at ? at + 1 : authority;
    *parts = (struct url_parts){
        .scheme = string_lower(arena, arena_copy(arena, url, (size_t)(mark - url))),
        .userinfo = at ? arena_copy(arena, authority, (size_t)(at - authority)) : NULL,
        .host = arena_copy(arena, host, (size_t)(authority + size - host)),
        .path = authority + size,
    };
    return true;
}

bool host_port_parse(const char *text, struct host_port *parsed)
{
    bool is_bracketed = *text == '[';
    const char *host = text + is_bracketed, *end = host;
    while (isalnum((unsigned char)*end) || (*end && strchr(is_bracketed ? ".:%" : ".-_", *end)))
        end++;
    *parsed = (struct host_port){{host, (size_t)(end - host)}, -1};
    if (end == host || (is_bracketed && *end++ != ']'))
        return false;
    int64_t port;
    if (*end != ':' || !string_to_count(end + 1, &port) || port > UINT16_MAX)
        return !*end;
    parsed->port = (int)port;
    return true;
}

static bool names_secret(const char *parameter, const char *public_names)
{
    static const char *const hints[] = {"sig",  "token", "key",       "secret",
                                        "pass", "auth",  "credential"};
    if (string_in(parameter, public_names))
        return false;
    for (size_t i = 0; i < COUNT_OF(hints); i++)
        if (strcasestr(parameter, hints[i]))
            return true;
    return false;
}

static void hide(struct text *out, struct span secret, struct strings *secrets)
{
    text_add(out, "[HIDDEN]");
    if (!secrets)
        return;
    PUSH(out->arena, *secrets, arena_copy(out->arena, secret.data, secret.size));
    PUSH(out->arena, *secrets, url_decode(out->arena, secret, false));
}

static const char *mask(struct arena *arena, const char *url, size_t token_size,
                        const char *public_names, struct strings *secrets)
{
    struct url_parts parts;
    if (!url_split(arena, url, &parts))
        return url;
    struct text out = text_new(arena);
    text_printf(&out, "%s://", parts.scheme);
    if (parts.userinfo) {
        struct span password = span_of(parts.userinfo);
        struct span user = take_until(&password, ':');
        if (!password.size && user.size >= token_size)
            hide(&out, user, secrets);
        else
            text_append(&out, user.data, user.size);
        if (password.size) {
            text_add(&out, ":");
            hide(&out, password, secrets);
        }
        text_add(&out, "@");
    }
    text_add(&out, parts.host);
    const char *query = strchrnul(parts.path, '?');
    text_append(&out, parts.path, (size_t)(query - parts.path));
    if (!strchr(query, '=')) { /* A '?' without parameters is a glob. */
        text_add(&out, query);
        return out.data;
    }
    struct span rest = span_of(query + 1), name, value;
    for (char separator = '?'; url_next_parameter(&rest, &name, &value); separator = '&') {
        const char *parameter = arena_copy(arena, name.data, name.size);
        text_printf(&out, "%c%s=", separator, parameter);
        if (names_secret(parameter, public_names) ||
            (value.size >= token_size && !memchr(value.data, '{', value.size)))
            hide(&out, value, secrets);
        else
            text_append(&out, value.data, value.size);
    }
    return out.data;
}

const char *url_mask(struct arena *arena, const char *url, struct strings *secrets)
{
    return mask(arena, url, SIZE_MAX, "", secrets);
}

const char *url_mask_except(struct arena *arena, const char *url, const char *public_names,
                            struct strings *secrets)
{
    return mask(arena, url, SIZE_MAX, public_names, secrets);
}

const char *url_mask_tokens(struct arena *arena, const char *url, struct strings *secrets)
{
    return mask(arena, url, MIN_TOKEN_SIZE, "", secrets);
}
