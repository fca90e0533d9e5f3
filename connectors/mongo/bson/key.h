/* connectors/mongo/bson/key.h: a document's _id as a table's key. Two ids get the same key exactly
 * when MongoDB holds them equal, and a key leads back to its id. */
#ifndef CONNECTORS_MONGO_BSON_KEY_H
#define CONNECTORS_MONGO_BSON_KEY_H
#include "base/buffer.h"
#include "connectors/mongo/bson/element.h"

/* A set of these bits. In a text key, the types named are written bare, and so is a string that
 * could not be taken for anything else. Any other id is written as Extended JSON. */
enum key_form {
    KEY_NONE = 0, /* _id is a field like any other. */
    KEY_INT64 = 1,
    KEY_TEXT = 2,
    KEY_BARE_INTEGER = 4,
    KEY_BARE_OBJECT_ID = 8,
    KEY_BARE_UUID = 16,
    KEY_TEXT_OF_ANY = KEY_TEXT | KEY_BARE_INTEGER | KEY_BARE_OBJECT_ID | KEY_BARE_UUID,
};

/* The form that suits these documents. If it is optional, ids such as dates get KEY_NONE. */
unsigned key_choose(struct documents sample, bool optional);
/* The text form in which KEY_INT64's keys stay as they are. */
unsigned key_as_text(unsigned form);

/* False if the form has no key for that id. For KEY_INT64 the text is digits. */
MUST_CHECK bool key_write(struct buffer *out, unsigned form, const struct element *id);
/* The document {_id: id}, or an empty span if text is no key of that form. */
struct span key_parse(struct arena *arena, unsigned form, const char *text);

/* Whether the two documents have equal ids. */
bool key_is_shared(struct span a, struct span b);
#endif
