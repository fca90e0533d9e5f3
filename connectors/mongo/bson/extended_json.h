/* connectors/mongo/bson/extended_json.h: BSON values as text. libbson writes only the rare types,
 * since it is ten times slower and refuses a string that is not UTF-8. */
#ifndef CONNECTORS_MONGO_BSON_EXTENDED_JSON_H
#define CONNECTORS_MONGO_BSON_EXTENDED_JSON_H
#include "base/buffer.h"
#include "connectors/mongo/bson/element.h"

#define FIRST_MILLISECOND (-62135596800000) /* Of the year 1. */
#define LAST_MILLISECOND 253402300799999    /* Of the year 9999. */

enum json_style {
    JSON_CANONICAL,
    JSON_PLAIN, /* Bare numbers and ISO dates, wherever they read back as the same type. */
    JSON_KEY,   /* Canonical, with equal numbers spelled alike whatever their type. */
};

/* These return false if the value is damaged. */
MUST_CHECK bool json_write(struct buffer *out, const struct element *value, enum json_style style);
/* Strings and bytes as they are, other scalars as people write them, and the rest as JSON. */
MUST_CHECK bool text_write(struct buffer *out, const struct element *value);

void json_write_string(struct buffer *out, struct span string);
void integer_write(struct buffer *out, int64_t number);
void hex_write(struct buffer *out, struct span bytes);

/* Whether the value is a number of any type that an Int64 holds exactly. */
bool element_whole_number(const struct element *value, int64_t *number);

/* For messages: cut short if it is long. */
const char *element_describe(struct arena *arena, const struct element *value);
#endif
