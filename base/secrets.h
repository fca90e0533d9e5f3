/* base/secrets.h: hides known secrets in text that people will see. */
#ifndef BASE_SECRETS_H
#define BASE_SECRETS_H
#include "base/arena.h"

#define HIDDEN_SECRET "[HIDDEN]"

/* Hides each secret: plain, escaped for SQL, percent-encoded, or cut off by ERROR_CUT_MARK.
 * Secrets of fewer than 4 bytes are left, since they would match ordinary words. */
const char *secrets_hide(struct arena *arena, const char *text, struct strings secrets);
void secrets_hide_in_error(struct arena *arena, struct error *err, struct strings secrets);
#endif
