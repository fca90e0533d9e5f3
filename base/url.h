/* base/url.h: percent-encoding, query strings and the parts of a URL. */
#ifndef BASE_URL_H
#define BASE_URL_H
#include "base/arena.h"

/* Escapes every byte but letters, digits, "-._~" and those in keep. */
const char *url_encode(struct arena *arena, const char *string, const char *keep);
/* Writes at most encoded.size bytes and returns how many. In a form, '+' is a space. */
size_t url_decode_into(char *out, struct span encoded, bool form);
const char *url_decode(struct arena *arena, struct span encoded, bool form);

/* Takes the next name=value, still encoded, off the front of a query string. */
bool url_next_parameter(struct span *query, struct span *name, struct span *value);

/* Pieces of "scheme://userinfo@host/path", as written. path keeps its slash and any query. */
struct url_parts {
    const char *scheme;
    const char *userinfo; /* NULL if there is none. */
    const char *host;     /* With the port. */
    const char *path;
};
bool url_split(struct arena *arena, const char *url, struct url_parts *parts);

/* "host", "host:port" or "[v6]:port". False for anything else. */
struct host_port {
    struct span host; /* Without brackets. */
    int port;         /* -1 if there is none. */
};
bool host_port_parse(const char *text, struct host_port *parsed);

/* The URL with its password and the values of secret-looking parameters replaced. Those are
 * added to secrets, if given. Text that is no URL comes back as it is. */
const char *url_mask(struct arena *arena, const char *url, struct strings *secrets);
/* As url_mask, but shows the parameters in public_names, a list with spaces between. */
const char *url_mask_except(struct arena *arena, const char *url, const char *public_names,
                            struct strings *secrets);
/* As url_mask, and any value or lone user name that is long enough to be a token. */
const char *url_mask_tokens(struct arena *arena, const char *url, struct strings *secrets);
#endif
